/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The addresses of the packets' senders, which a packet knows only by a hash. One thread at a time.
 */
#pragma once

#include "data/burst.h"

typedef struct {
  /* The packets that are being dealt with, and their input. The owner sets these, and resets @count
   * afterwards. */
  const DqBurst *burst;
  guint first, count;
  int input;           /* Its number, or -1 where there is only one. */
  gint64 clock_offset; /* From that input's times to the host's. */
  guint inputs;        /* How many there are. */

  GHashTable *names, *ends;
} DqSenders;

void dq_senders_init(DqSenders *senders);
void dq_senders_clear(DqSenders *senders);

/* What the sequencer knows a packet's sender by. One sender on two inputs counts as two. */
static inline guint32 dq_sender_on_input(guint32 sender, int input) {
  return sender ^ (guint32)MAX(input, 0) * 0x9E3779B1;
}

/* Learns the name of @sender, if it is new and has sent one of the current packets. */
void dq_senders_learn(DqSenders *senders, guint32 sender);
/* Such as "192.0.2.1:5004". It lives as long as @senders. */
const char *dq_senders_name(const DqSenders *senders, guint32 sender);

/* The addresses and ports of the current burst's packet @index, or NULL if it has none. They are
 * valid until the next call. */
const DqEnds *dq_senders_find_ends(DqSenders *senders, guint index);
