/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties of cudareorder, as the user gave them. docs/reference/cudareorder.md says what
 * they mean. The element has checked that each number is within the range of its property. */
#pragma once

#include <glib.h>

#define DQ_MAX_WINDOW (1 << 16)
#define DQ_MAX_GAP (1 << 24)
#define DQ_MAX_RESYNC_AFTER (1 << 20)
/* Sums and products of such numbers are never NaN, whose bits differ between processors. */
#define DQ_MAX_REAL 1e30

typedef enum { DQ_ORIGIN_ZERO, DQ_ORIGIN_FIRST } DqOrigin;
typedef enum { DQ_LANES_INTERLEAVED, DQ_LANES_PLANAR } DqLaneLayout;
typedef enum { DQ_OFFSETS_PAYLOAD, DQ_OFFSETS_LINK } DqOffsetBase;
typedef enum { DQ_INCOMPLETE_FILL, DQ_INCOMPLETE_DROP } DqIncomplete;
typedef enum { DQ_SHORT_MALFORMED, DQ_SHORT_KEEP } DqShortPackets;
typedef enum { DQ_TIME_UTC, DQ_TIME_TAI, DQ_TIME_GPS, DQ_TIME_ELAPSED } DqTimeScale;
typedef enum { DQ_BACKEND_AUTO, DQ_BACKEND_CUDA, DQ_BACKEND_CPU } DqBackendChoice;

typedef struct {
  char *match, *sequence, *sequence_step, *frame, *frame_step, *byte_offset, *lane, *lanes,
      *header_length, *shard, *packet_count;
  guint64 sequence_modulus, sequence_base, frame_modulus, frame_base;
  DqOrigin origin;
  DqLaneLayout lane_layout;
  DqOffsetBase offset_base;
  guint packets_per_frame, payload_offset, trailer_size, payload_size, first_size;
  guint64 frame_size, num_frames;
  DqShortPackets short_packets;

  char *time, *time_unit, *time_epoch, *keep, *context_match, *frequency_from, *sample_rate_from;
  DqTimeScale time_scale;

  char *input_format, *output_format, *levels, *shape;
  double bias, scale, sample_rate, frequency;
  gboolean complex_samples;
  guint channels;

  guint window, max_gap, resync_after, timeout_us; /* But for max_gap, 0 is automatic. */
  gboolean sparse;
  DqIncomplete incomplete;
  DqBackendChoice backend;
  guint gpu;
} DqReorderSettings;
