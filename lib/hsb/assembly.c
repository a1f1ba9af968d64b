/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "hsb/assembly.h"

/* A packet up to so many behind is late. One further back is of a sender that has restarted. */
#define MOST_DISORDER 256

typedef struct {
  guint64 start, end;
} Extent;

typedef struct {
  DqRdmaBuffer buffer;
  guint page;
  GArray *extents;
  guint32 first_psn;
  gboolean follows_loss;
} Frame;

struct DqAssembly {
  const DqRing *ring;
  DqReport *report;
  DqAllocator allocator;
  DqFrameNumbering numbering;
  Frame **by_page;
  GQueue open, ready;

  gboolean has_sender, has_loss;
  DqTuple sender;
  guint32 next_psn;
  guint64 next_offset; /* In the ring, after the last packet. */
  guint32 left;        /* The bytes that the current write still lacks. */
  guint64 unseen;      /* Packets lost between frames, since the last that got a number. */
  guint64 unnumbered;  /* Frames dropped since then, because their number is not known. */
  guint32 largest;     /* The largest payload so far. */
};

DqAssembly *dq_assembly_new(const DqRing *ring, DqMemory memory, guint64 pool_size,
                            DqReport *report) {
  DqAssembly *self = g_new(DqAssembly, 1);
  *self = (DqAssembly){ring, report, .numbering = {ring, report}, g_new0(Frame *, ring->count)};
  dq_allocator_init(&self->allocator, memory, pool_size, report);
  return self;
}

static void free_frame(gpointer data) {
  Frame *frame = data;
  dq_rdma_buffer_clear(&frame->buffer);
  g_array_unref(frame->extents);
  g_free(frame);
}

void dq_assembly_free(DqAssembly *self) {
  g_queue_clear_full(&self->open, free_frame);
  g_queue_clear_full(&self->ready, free_frame);
  dq_allocator_clear(&self->allocator);
  g_free(self->by_page);
  g_free(self);
}

static int compare_extents(gconstpointer a, gconstpointer b) {
  const guint64 first = ((const Extent *)a)->start, second = ((const Extent *)b)->start;
  return (first > second) - (first < second);
}

static void merge_extents(GArray *array) {
  g_array_sort(array, compare_extents);
  Extent *extents = (Extent *)array->data;
  guint count = MIN(array->len, 1);
  for (guint i = 1; i < array->len; i++) {
    if (extents[i].start <= extents[count - 1].end)
      extents[count - 1].end = MAX(extents[count - 1].end, extents[i].end);
    else
      extents[count++] = extents[i];
  }
  g_array_set_size(array, count);
}

static DqFrameInfo *make_mask(const GArray *extents, gsize size) {
  DqFrameInfo *info = dq_frame_info_new(dq_ring_slots(size));
  for (guint i = 0; i < extents->len; i++) {
    const Extent extent = g_array_index(extents, Extent, i);
    const guint end = extent.end >= size ? info->slots : extent.end / DQ_RING_UNIT;
    for (guint slot = dq_ring_slots(extent.start); slot < end; slot++)
      dq_frame_info_set(info, slot);
  }
  return info;
}

/* Counts the frames that were dropped without a number, where no gap in the numbers will. */
static void count_unnumbered(DqAssembly *self) {
  if (self->unnumbered)
    dq_report_loss(self->report, DQ_RDMA_LOST_FRAMES, self->unnumbered,
                   "%lu frames lost their last packet, and with it their number. Check the link.",
                   self->unnumbered);
  self->unnumbered = 0;
}

/* Returns FALSE if the frame must be dropped, because its number is uncertain or already used. */
static gboolean give_number(DqAssembly *self, const Frame *frame, const DqTrailer *trailer,
                            gboolean is_closed) {
  DqFrameNumbering *numbering = &self->numbering;
  const gboolean is_first = !numbering->has_begun;
  if (!is_closed && !dq_frame_numbering_can_guess(numbering, frame->page, self->unseen)) {
    self->unnumbered++;
    self->has_loss = TRUE;
    return FALSE;
  }
  if (trailer && dq_frame_numbering_is_past(numbering, trailer)) {
    dq_report_loss(self->report, DQ_RDMA_DROPPED_LATE, 1,
                   "The rest of a frame came after a loss had made it leave. Check the link.");
    self->unnumbered = 0;
    return FALSE;
  }
  if (!dq_frame_numbering_step(numbering, frame->page, trailer, !frame->follows_loss) || is_first)
    count_unnumbered(self);
  self->unseen = self->unnumbered = 0;
  return TRUE;
}

/* @immediate is NULL where its last packet has not come. */
static void close_frame(DqAssembly *self, Frame *frame, const guint32 *immediate) {
  const DqRing *ring = self->ring;
  DqRdmaBuffer *buffer = &frame->buffer;
  merge_extents(frame->extents);
  const Extent last = frame->extents->len
                          ? g_array_index(frame->extents, Extent, frame->extents->len - 1)
                          : (Extent){0};
  const gboolean has_trailer = immediate && last.start <= ring->trailer && last.end == ring->stride;
  const DqTrailer read =
      has_trailer ? dq_trailer_read(buffer->frame.data + ring->trailer) : (DqTrailer){0};
  const gboolean fits = has_trailer ? dq_frame_numbering_check(&self->numbering, &read, *immediate)
                                    : last.end <= ring->trailer;
  const DqTrailer *trailer = has_trailer && fits ? &read : NULL;
  self->by_page[frame->page] = NULL;
  g_queue_remove(&self->open, frame);
  if (!give_number(self, frame, trailer, immediate != NULL)) {
    free_frame(frame);
    return;
  }
  buffer->frame.size = trailer ? trailer->written : ring->frame_size;
  buffer->frame.info = make_mask(frame->extents, buffer->frame.size);
  if (!fits)
    dq_frame_numbering_drop(&self->numbering,
                            "What lies where its trailer belongs is none. " DQ_OTHER_RING);
  if (fits &&
      dq_frame_numbering_finish(&self->numbering, buffer, trailer, immediate ? *immediate : 0))
    g_queue_push_tail(&self->ready, frame);
  else
    free_frame(frame);
}

static void close_all(DqAssembly *self) {
  while (self->open.length)
    close_frame(self, g_queue_peek_head(&self->open), NULL);
}

void dq_assembly_flush(DqAssembly *self) {
  close_all(self);
  count_unnumbered(self);
}

gboolean dq_assembly_take(DqAssembly *self, DqRdmaBuffer *buffer) {
  Frame *frame = g_queue_pop_head(&self->ready);
  if (!frame)
    return FALSE;
  *buffer = dq_rdma_buffer_steal(&frame->buffer);
  free_frame(frame);
  return TRUE;
}

static DqStatus open_frame(DqAssembly *self, guint page, guint32 psn, gint64 time, GError **error) {
  DqBlock *block;
  guint8 *to;
  if (self->by_page[page])
    return DQ_OK;
  self->numbering.is_disorderly |= self->open.length > 0;
  /* Frames that are never closed must not hold the whole pool. */
  if (self->open.length * self->ring->stride > self->allocator.budget / 4)
    close_frame(self, g_queue_peek_head(&self->open), NULL);
  const DqStatus status =
      dq_allocator_place(&self->allocator, self->ring->stride, &block, &to, error);
  if (status == DQ_AGAIN && self->open.length)
    close_frame(self, g_queue_peek_head(&self->open), NULL);
  if (status != DQ_OK)
    return status;
  Frame *frame = self->by_page[page] = g_new(Frame, 1);
  *frame = (Frame){DQ_RDMA_BUFFER_INIT, page, g_array_new(FALSE, FALSE, sizeof(Extent)), psn,
                   self->has_loss};
  dq_frame_set_block(&frame->buffer.frame, block, to);
  frame->buffer.arrival = time;
  g_queue_push_tail(&self->open, frame);
  self->has_loss = FALSE;
  return DQ_OK;
}

static void copy_payload(DqAssembly *self, Frame *frame, guint64 start,
                         const DqRocePacket *packet) {
  GArray *extents = frame->extents;
  Extent *last = extents->len ? &g_array_index(extents, Extent, extents->len - 1) : NULL;
  memcpy(frame->buffer.frame.data + start, packet->data, packet->length);
  if (last && last->end == start)
    last->end += packet->length;
  else
    g_array_append_val(extents, ((Extent){start, start + packet->length}));
  if (extents->len < self->ring->stride / 16 + 1024)
    return;
  /* The list of extents is bounded. Bytes whose extent is cut off count as a hole. */
  merge_extents(extents);
  g_array_set_size(extents, MIN(extents->len, self->ring->stride / 32));
}

/* Whether the @lost packets can all have lain between the last one and @offset, in one page.
 * Otherwise an immediate may be among them, and the sender may have come round the ring. */
static gboolean stays_in_frame(const DqAssembly *self, const DqRocePacket *packet, guint64 offset,
                               guint32 lost) {
  const DqRing *ring = self->ring;
  const guint64 start = offset / ring->stride * ring->stride;
  if (self->next_offset <= start || offset < self->next_offset || !self->largest)
    return FALSE;
  /* A frame can end early, and its last word can come alone. */
  const gboolean is_trailer = offset - start == ring->trailer && packet->length == DQ_RING_UNIT;
  const guint64 end =
      is_trailer ? start + MIN(dq_trailer_read(packet->data).written, ring->trailer) : offset;
  const guint64 missing = end - MIN(end, self->next_offset);
  return lost <= (missing + self->largest - 1) / self->largest + (missing % 8 != 0);
}

/* A late packet is only sure to belong to an open frame if it is no older than that frame's first
 * packet. */
static void add_late(DqAssembly *self, const DqRocePacket *packet, guint64 offset) {
  const DqRing *ring = self->ring;
  Frame *frame = packet->starts && packet->ends && !packet->has_immediate && packet->length
                     ? self->by_page[offset / ring->stride]
                     : NULL;
  if (frame && ((packet->psn - frame->first_psn) & DQ_PSN_MASK) < DQ_PSN_MASK / 2)
    copy_payload(self, frame, offset % ring->stride, packet);
  else
    dq_report_loss(self->report, DQ_RDMA_DROPPED_LATE, 1,
                   "A packet came twice, after its frame had left, or without the start of its "
                   "write. Check the link.");
}

static gboolean is_in_ring(const DqRing *ring, const DqRocePacket *packet, guint64 offset) {
  const guint page = dq_ring_page(ring, packet->immediate);
  if (packet->starts && packet->total &&
      (offset >= ring->size || offset % ring->stride + packet->total > ring->stride))
    return FALSE;
  return !packet->has_immediate || page < ring->count;
}

static DqStatus add_next(DqAssembly *self, const DqRocePacket *packet, guint64 offset, gint64 time,
                         GError **error) {
  const DqRing *ring = self->ring;
  const guint page = offset / ring->stride, closed = dq_ring_page(ring, packet->immediate);
  DqStatus status = packet->length ? open_frame(self, page, packet->psn, time, error) : DQ_OK;
  if (status != DQ_OK)
    return status;
  if (packet->length)
    copy_payload(self, self->by_page[page], offset % ring->stride, packet);
  if (packet->has_immediate && self->by_page[closed])
    close_frame(self, self->by_page[closed], &packet->immediate);
  else if (packet->has_immediate)
    dq_report_loss(self->report, DQ_RDMA_DROPPED_MALFORMED, 1,
                   "An immediate closes page %u, into which nothing came. " DQ_OTHER_RING, closed);
  self->left = (packet->starts ? packet->total : self->left) - packet->length;
  self->next_offset = packet->has_immediate ? 0 : offset + packet->length;
  self->largest = MAX(self->largest, packet->length);
  self->next_psn = packet->psn + 1;
  return DQ_OK;
}

DqStatus dq_assembly_add(DqAssembly *self, const DqRocePacket *packet, const DqTuple *tuple,
                         gint64 time, GError **error) {
  const guint64 offset = packet->starts ? packet->address - self->ring->base : self->next_offset;
  const gboolean same_sender =
      self->has_sender && tuple->source_port == self->sender.source_port &&
      memcmp(&tuple->source, &self->sender.source, sizeof tuple->source) == 0;
  const guint32 lost = (packet->psn - self->next_psn) & DQ_PSN_MASK;
  if (!is_in_ring(self->ring, packet, offset)) {
    dq_report_loss(self->report, DQ_RDMA_DROPPED_MALFORMED, 1,
                   "A write of %u bytes to address %lu lies in no page. " DQ_OTHER_RING,
                   packet->total, packet->address);
    return DQ_OK;
  }
  if ((same_sender && lost > DQ_PSN_MASK - MOST_DISORDER && packet->psn != 0) ||
      (!packet->starts && (!same_sender || lost || packet->length > self->left ||
                           packet->ends != (packet->length == self->left) || !self->left))) {
    add_late(self, packet, offset);
    return DQ_OK;
  }
  if (!same_sender || (lost && !stays_in_frame(self, packet, offset, lost))) {
    close_all(self);
    self->unseen += same_sender ? lost : self->ring->count;
    self->has_loss = self->has_sender = TRUE;
    self->sender = *tuple;
    self->next_psn = packet->psn;
  }
  return add_next(self, packet, offset, time, error);
}
