/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "hsb/frame-numbering.h"

#include "base/log.h"
#include "rdma/packet.h"

guint64 dq_frame_numbering_step(DqFrameNumbering *self, guint page, const DqTrailer *trailer,
                                gboolean known_whole) {
  const guint count = self->ring->count, pages = (page + count - self->page) % count;
  const guint16 numbers = trailer && self->has_number ? trailer->number - self->number : 0;
  guint64 step = numbers ? numbers : known_whole || !pages ? 1 : pages;
  /* A board that does not count frames repeats the number too, so the page and the PSN must also
   * match. */
  const gboolean is_repeated = trailer && self->has_number && !numbers && !pages && !known_whole &&
                               trailer->psn == self->psn;
  if (!self->has_begun) {
    step = 1;
    self->index = trailer ? trailer->number : 0;
  } else if (is_repeated || numbers > G_MAXINT16 ||
             (numbers && numbers % count != pages && !known_whole)) {
    dq_log_info(self->report,
                "The sender has restarted: frame %u in page %u follows frame %u in page %u",
                trailer->number, page, self->number, self->page);
    step = 0;
    self->index = trailer->number;
    self->discont = TRUE;
    dq_report_loss(self->report, DQ_RDMA_RESYNCS, 1,
                   "The sender's frame number went from %u to %u, so it has restarted. What was "
                   "lost meanwhile is not known.",
                   self->number, trailer->number);
  } else {
    self->index = trailer && !self->has_number ? trailer->number : self->index + step;
    self->is_disorderly |= step % count != pages;
  }
  if (step > 1) {
    self->discont = TRUE;
    dq_report_loss(self->report, DQ_RDMA_LOST_FRAMES, step - 1,
                   "%lu frames never came, or lost their last packet. Check the link, and put a "
                   "queue after the source.",
                   step - 1);
  }
  self->has_begun = TRUE;
  self->is_guess = !trailer;
  self->has_number |= trailer != NULL;
  self->number = trailer ? trailer->number : self->number + step;
  self->psn = trailer ? trailer->psn : self->psn;
  self->page = page;
  return step;
}

/* A frame takes at least one packet, so fewer cannot have taken the sender round the ring. */
gboolean dq_frame_numbering_can_guess(const DqFrameNumbering *self, guint page, guint64 unseen) {
  return self->has_begun && (!self->has_number || (!self->is_disorderly && page != self->page &&
                                                   unseen < self->ring->count));
}

gboolean dq_frame_numbering_is_past(const DqFrameNumbering *self, const DqTrailer *trailer) {
  return self->has_number && self->is_guess && trailer->number == self->number;
}

void dq_frame_numbering_drop(DqFrameNumbering *self, const char *why) {
  self->discont = TRUE;
  dq_report_loss(self->report, DQ_RDMA_LOST_FRAMES, 1, "A frame was dropped. %s", why);
}

gboolean dq_frame_numbering_check(const DqFrameNumbering *self, const DqTrailer *trailer,
                                  guint32 immediate) {
  const DqRing *ring = self->ring;
  return trailer->written <= ring->frame_size &&
         dq_ring_immediate(ring, dq_ring_page(ring, immediate), trailer->psn & DQ_PSN_MASK) ==
             immediate;
}

gboolean dq_frame_numbering_finish(DqFrameNumbering *self, DqRdmaBuffer *buffer,
                                   const DqTrailer *trailer, guint32 immediate) {
  DqFrameInfo *info = buffer->frame.info;
  if (info->missing && !trailer && immediate >> self->ring->bits) {
    dq_frame_numbering_drop(self, "It has holes, and no trailer where one belongs. " DQ_OTHER_RING);
    return FALSE;
  }
  for (guint first = 0, count; (count = dq_frame_info_next_hole(info, &first)); first += count) {
    const gsize start = (gsize)first * DQ_RING_UNIT;
    memset(buffer->frame.data + start, 0,
           MIN((gsize)count * DQ_RING_UNIT, buffer->frame.size - start));
  }
  if (info->missing)
    dq_report_loss(self->report, DQ_RDMA_INCOMPLETE_FRAMES, 1,
                   "Packets of frame %lu never came. Their bytes are zero, and marked in the mask. "
                   "Check the link and the other counters.",
                   self->index);
  info->index = self->index;
  info->time = buffer->arrival;
  info->sensor_time = trailer && trailer->time > 0 ? trailer->time : DQ_NO_SENSOR_TIME;
  buffer->offset = self->index;
  buffer->offset_end = self->index + 1;

  buffer->discont = self->discont;
  self->discont = FALSE;
  return TRUE;
}
