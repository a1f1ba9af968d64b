/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of senders, for warnings. A packet carries only a hash of its addresses, so a sender's
 * name is looked up in the burst that brings its first packet. One thread at a time. */
#pragma once

#include "data/burst.h"

typedef struct {
  GHashTable *names;
  /* The packets that are being sequenced. The owner sets these, and resets @count afterwards. */
  const DqBurst *burst;
  guint first, count;
} DqSenders;

void dq_senders_init(DqSenders *senders);
void dq_senders_clear(DqSenders *senders);

/* Learns the name of @sender, if it is new and has sent one of the current packets. */
void dq_senders_learn(DqSenders *senders, guint32 sender);
/* Such as "192.0.2.1:5004". It is valid until the next call of dq_senders_learn(). */
const char *dq_senders_name(const DqSenders *senders, guint32 sender);
