/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga: from a page that is closed to a frame. Numbers frames, counts lost ones, and zeroes
 * holes. */
#pragma once

#include "rdma/buffer.h"
#include "rdma/ring.h"

typedef struct {
  const DqRing *ring;
  DqReport *report;
  gboolean is_disorderly; /* The sender does not fill one page after the other. */
  /* The rest is private. */
  gboolean has_begun, has_number, is_guess, discont;
  guint64 index;
  guint page;
  guint16 number;
  guint32 psn; /* In the last trailer. */
} DqFrameNumbering;

/* Moves on to the frame in @page, whose @trailer may be NULL. If packets are @known_whole since the
 * last, pages can come in any order. Returns how many frames on it is, or 0 after a restart. */
guint64 dq_frame_numbering_step(DqFrameNumbering *numbering, guint page, const DqTrailer *trailer,
                                gboolean known_whole);
/* Whether the number of a frame in @page that was never closed is certain, when @unseen packets
 * were lost since the last frame. */
gboolean dq_frame_numbering_can_guess(const DqFrameNumbering *numbering, guint page,
                                      guint64 unseen);
/* Whether @trailer closes the last frame, which has left without it. */
gboolean dq_frame_numbering_is_past(const DqFrameNumbering *numbering, const DqTrailer *trailer);
/* That frame cannot be trusted, for the reason in the sentence @why. */
void dq_frame_numbering_drop(DqFrameNumbering *numbering, const char *why);

/* Whether @trailer is the one that came with @immediate, and fits the ring. */
gboolean dq_frame_numbering_check(const DqFrameNumbering *numbering, const DqTrailer *trailer,
                                  guint32 immediate);

/* Completes that frame in @buffer, which has its bytes, its arrival and its mask. Returns FALSE if
 * it was dropped. A sender whose @immediate has a sequence number must have written a trailer. */
gboolean dq_frame_numbering_finish(DqFrameNumbering *numbering, DqRdmaBuffer *buffer,
                                   const DqTrailer *trailer, guint32 immediate);

#define DQ_OTHER_RING "Give both ends the same frame-size, page-count, page-bits and base-address."
