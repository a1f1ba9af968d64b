/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing into a ring of pages as an FPGA does: bytes, and then a trailer that closes the page. */
#pragma once

#include "rdma/connection.h"
#include "rdma/ring.h"

/* So many closed pages can be on their way. */
#define DQ_PAGE_WRITER_DEPTH 256

typedef struct {
  DqConnection *connection;
  DqRing ring;
  /* The rest is private. */
  guint write_size;
  guint32 psn;
  guint64 closed, sent_by[DQ_PAGE_WRITER_DEPTH];
  DqMr *extras; /* For each of those pages, its trailer and its last word. */
} DqPageWriter;

/* Sets up @connection, which the caller clears in any case. */
gboolean dq_page_writer_init(DqPageWriter *page_writer, DqConnection *connection,
                             const DqRdmaSettings *settings, DqReport *report, GError **error);

/* @offset is in the ring. */
void dq_page_writer_write(DqPageWriter *page_writer, const guint8 *data, const DqMr *mr,
                          guint64 offset, gsize size);

/* These two may only be called while it can close. */
gboolean dq_page_writer_can_close(const DqPageWriter *page_writer);
/* Room for a word, to be written with the key @extras before the next page is closed. */
guint8 *dq_page_writer_spare_word(const DqPageWriter *page_writer);
void dq_page_writer_close(DqPageWriter *page_writer, guint page, guint64 written, gint64 time);
