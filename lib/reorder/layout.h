/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where each slot lies in a frame. Known once the size of a packet is. */
#pragma once

#include "memory/region.h"
#include "reorder/format.h"
#include "reorder/rules.h"

#define DQ_MAX_FRAME (16 * DQ_GIB)
#define DQ_MAX_PAYLOAD (2 * DQ_MIB)

/* The most entries that a mask gets where it is finer than the packets. */
#define DQ_MAX_FINE_SLOTS (1U << 26)

/* Each lane has @places slots. Only the last and the first of them can be short. */
typedef enum { DQ_SLOT_FULL, DQ_SLOT_SHORT, DQ_SLOT_FIRST, DQ_SLOT_KINDS } DqSlotKind;

typedef struct {
  guint places, lanes, slots;
  guint short_place, first_place; /* Of those kinds, or @places where there is none. */
  gboolean planar;
  /* With @by_bytes, a packet goes to any offset in its lane. The slots are then only a measure for
   * the sequencer, and each is about as large as the usual packet. */
  gboolean by_bytes, keeps_short;
  guint64 lane_size; /* Input bytes. */
  guint group,
      out_group; /* The fewest bytes that can be converted by themselves, and their output. */
  guint in_size[DQ_SLOT_KINDS], out_size[DQ_SLOT_KINDS];
  gsize frame_size; /* Output bytes. */
  DqShape shape;

  guint place_slots, lane_slots;
  gsize place_stride, lane_stride[DQ_SLOT_KINDS];
  gsize shift[DQ_SLOT_KINDS]; /* The bytes by which a short first slot moves the later ones. */
} DqLayout;

/* What can be refused before any packet has come. */
gboolean dq_layout_check(const DqReorderSettings *settings, const DqRules *rules,
                         const DqFormat *format, GError **error);

/* For packets of @size sample bytes. The error is DQ_ERROR_NO_SPACE for a frame past the limit. */
gboolean dq_layout_init(DqLayout *layout, const DqReorderSettings *settings, const DqRules *rules,
                        const DqFormat *format, guint size, GError **error);

DqFrameType dq_layout_type(const DqLayout *layout, const DqFormat *format);

/* The size of a full packet, estimated from one of @size bytes that may be a frame's short last
 * one. */
guint dq_layout_guess_size(const DqReorderSettings *settings, const DqRules *rules, guint size);

/* A position within a lane counts bytes with @by_bytes, and otherwise slots. This is a lane's
 * length. */
static inline guint64 dq_layout_extent(const DqLayout *layout) {
  return layout->by_bytes ? layout->lane_size : layout->places;
}

static inline guint dq_layout_place_of(const DqLayout *layout, guint64 within) {
  return layout->by_bytes ? within * layout->places / layout->lane_size : within;
}

static inline DqSlotKind dq_layout_kind(const DqLayout *layout, guint place) {
  return place == layout->short_place   ? DQ_SLOT_SHORT
         : place == layout->first_place ? DQ_SLOT_FIRST
                                        : DQ_SLOT_FULL;
}

/* Whether any slot is for a packet of @size sample bytes. */
static inline gboolean dq_layout_takes(const DqLayout *layout, guint size) {
  return size == layout->in_size[DQ_SLOT_FULL] || size == layout->in_size[DQ_SLOT_SHORT] ||
         size == layout->in_size[DQ_SLOT_FIRST] ||
         (layout->by_bytes ? size <= DQ_MAX_PAYLOAD
                           : layout->keeps_short && size < layout->in_size[DQ_SLOT_FULL]);
}

static inline guint dq_layout_slot(const DqLayout *layout, guint place, guint lane) {
  return place * layout->place_slots + lane * layout->lane_slots;
}

static inline gsize dq_layout_offset(const DqLayout *layout, guint place, guint lane) {
  const DqSlotKind kind = dq_layout_kind(layout, place);
  return place * layout->place_stride + lane * layout->lane_stride[kind] - layout->shift[kind];
}
