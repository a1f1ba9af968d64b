/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing into a ring of pages as an FPGA does: bytes, and then a trailer that closes the page. */
#pragma once

#include "rdma/connection.h"
#include "rdma/ring.h"

/* So many closed pages can be on their way. */
#define DQ_SCRIBE_DEPTH 256

typedef struct {
  DqChannel *channel;
  DqRing ring;
  /* The rest is its own. */
  guint write_size;
  guint32 psn;
  guint64 closed, sent_by[DQ_SCRIBE_DEPTH];
  DqKey *extras; /* For each of those pages, its trailer and its last word. */
} DqScribe;

/* Sets up @channel, which the caller clears in any case. */
gboolean dq_scribe_init(DqScribe *scribe, DqChannel *channel, const DqRdmaSettings *settings,
                        DqReport *report, GError **error);

/* @offset is in the ring. */
void dq_scribe_write(DqScribe *scribe, const guint8 *data, const DqKey *key, guint64 offset,
                     gsize size);

/* These two may only be called while it can close. */
gboolean dq_scribe_can_close(const DqScribe *scribe);
/* Room for a word, to be written with the key @extras before the next page is closed. */
guint8 *dq_scribe_spare_word(const DqScribe *scribe);
void dq_scribe_close(DqScribe *scribe, guint page, guint64 written, gint64 time);
