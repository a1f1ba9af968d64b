/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What is known of one frame beside its samples: its place in the stream, its times, and which of
 * its slots are valid. DqFrameType says which bytes each slot covers. */
#pragma once

#include <glib.h>

/* An atomic GRcBox. It is read-only once its frame has been passed on. */
typedef struct {
  guint64 index;
  gint64 time;          /* When its first packet arrived, in nanoseconds since 1970. 0: unknown. */
  gint64 sensor_time;   /* The same by the sensor's own clock. 0: unknown. */
  guint slots, missing; /* With 0 slots it has no mask, and its holes are unknown. */
  gboolean discont;     /* It does not follow on from the frame before. */
  gboolean is_renumbered; /* Its index does not tell its place in the sender's stream. */
  guint64 mask[];         /* Bit i % 64 of word i / 64 is set if slot i is valid. */
} DqFrameInfo;

static inline gsize dq_frame_info_size(guint slots) {
  return sizeof(DqFrameInfo) + (slots + 63) / 64 * sizeof(guint64);
}

/* With every slot missing. */
static inline DqFrameInfo *dq_frame_info_new(guint slots) {
  DqFrameInfo *info = g_atomic_rc_box_alloc0(dq_frame_info_size(slots));
  info->slots = info->missing = slots;
  return info;
}

static inline DqFrameInfo *dq_frame_info_copy(const DqFrameInfo *info) {
  return (DqFrameInfo *)g_atomic_rc_box_dup(dq_frame_info_size(info->slots), info);
}

static inline gboolean dq_frame_info_has(const DqFrameInfo *info, guint slot) {
  return (info->mask[slot / 64] >> (slot % 64) & 1) != 0;
}

static inline void dq_frame_info_set(DqFrameInfo *info, guint slot) {
  info->missing -= !dq_frame_info_has(info, slot);
  info->mask[slot / 64] |= (guint64)1 << (slot % 64);
}

static inline void dq_frame_info_unset(DqFrameInfo *info, guint slot) {
  info->missing += dq_frame_info_has(info, slot);
  info->mask[slot / 64] &= ~((guint64)1 << (slot % 64));
}

static inline void dq_frame_info_set_all(DqFrameInfo *info) {
  memset(info->mask, 0xFF, info->slots / 64 * sizeof(guint64));
  if (info->slots % 64)
    info->mask[info->slots / 64] = ((guint64)1 << (info->slots % 64)) - 1;
  info->missing = 0;
}

static inline DqFrameInfo *dq_frame_info_new_whole(guint slots) {
  DqFrameInfo *info = dq_frame_info_new(slots);
  dq_frame_info_set_all(info);
  return info;
}

/* The first slot from @slot on that has @arrived, or has not; or the number of slots. */
static inline guint dq_frame_info_find(const DqFrameInfo *info, guint slot, gboolean arrived) {
  for (; slot < info->slots; slot += 64 - slot % 64) {
    const guint64 bits = (arrived ? info->mask[slot / 64] : ~info->mask[slot / 64]) >> slot % 64;
    if (bits)
      return MIN(slot + __builtin_ctzl(bits), info->slots);
  }
  return info->slots;
}

/* Finds the first run of missing slots from @first on, and returns its length, or 0. */
static inline guint dq_frame_info_next_hole(const DqFrameInfo *info, guint *first) {
  *first = dq_frame_info_find(info, *first, FALSE);
  return dq_frame_info_find(info, *first, TRUE) - *first;
}
