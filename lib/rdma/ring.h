/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A ring of pages, each a frame and a trailer, as the Holoscan Sensor Bridge writes them. */
#pragma once

#include "rdma/settings.h"

/* Frames are padded to this, and it is the size of the trailer, and of a slot in the mask. */
#define DQ_RING_UNIT 128
/* In mode=post on a connection, so many bytes that are no frame follow the pages. */
#define DQ_RING_SCRATCH 4096

typedef struct {
  guint64 base, frame_size;
  guint64 trailer; /* Its offset in a page. */
  guint64 stride, size;
  guint count, bits;
} DqRing;

gboolean dq_ring_init(DqRing *ring, const DqRdmaSettings *settings, GError **error);

/* Of the mask of a frame of @size bytes. */
static inline guint dq_ring_slots(gsize size) {
  return (size + DQ_RING_UNIT - 1) / DQ_RING_UNIT;
}

/* An immediate is a page in its low bits, and above them a packet's sequence number. */
static inline guint32 dq_ring_immediate(const DqRing *ring, guint page, guint32 psn) {
  return psn << ring->bits | page;
}

static inline guint dq_ring_page(const DqRing *ring, guint32 immediate) {
  return immediate & ((1U << ring->bits) - 1);
}

typedef struct {
  guint32 psn;
  gint64 time;
  guint64 written;
  guint16 number;
} DqTrailer;

void dq_trailer_write(const DqTrailer *trailer, guint8 *to);
DqTrailer dq_trailer_read(const guint8 *from);
