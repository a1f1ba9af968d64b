/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a frame holds: the kind of its samples, their shape, and where its slots lie. */
#pragma once

#include "base/report.h"
#include "base/status.h"

#define DQ_MAX_AXES 8

typedef struct {
  guint axes;
  guint64 lengths[DQ_MAX_AXES]; /* Slowest first. */
} DqShape;

/* As the property is written: "512x1024". */
gboolean dq_shape_parse(DqShape *shape, const char *text, GError **error);
char *dq_shape_to_text(const DqShape *shape);
/* 0 where that passes 64 bits. */
guint64 dq_shape_samples(const DqShape *shape);

/* The values are the letters that begin a format's name. */
typedef enum {
  DQ_SAMPLE_SIGNED = 's',
  DQ_SAMPLE_UNSIGNED = 'u',
  DQ_SAMPLE_FLOAT = 'f',
  DQ_SAMPLE_BRAIN_FLOAT = 'b',
} DqSampleKind;

typedef struct {
  char
      format[8]; /* "f32", "s12be", or "bytes", which count as u8. The next three follow from it. */
  DqSampleKind kind;
  guint bits;
  gboolean big_endian;

  gboolean is_complex;
  gboolean has_spectra; /* Its last axis is frequency, and @rate is the width of that band. */
  DqShape shape;
  guint channels;         /* Of audio: they alternate sample by sample. Otherwise 1. */
  double rate, frequency; /* Of a lane or channel. 0: unknown. */
  /* Of power spectra, whose last axis is frequency. The first bin lies half of @bandwidth below
   * @frequency, and each further one @bin_width above that. They are in Hz, and are negative if the
   * highest bin comes first. @spectrum_period is in seconds. 0: unknown. */
  double bin_width, bandwidth, spectrum_period;

  guint slots, slot_size; /* 0: unknown. */
  guint first_size;       /* Of each lane's first slot, or 0 where that is full. */
  guint lanes;
  gboolean planar;
  guint
      run_size; /* The bytes after which interleaved lanes take turns, or 0 where that is a slot. */
} DqFrameType;

/* One lane and one channel, without a shape. FALSE if @format is no format. */
gboolean dq_frame_type_init(DqFrameType *type, const char *format);
/* The same from the parts of a name. */
gboolean dq_frame_type_init_as(DqFrameType *type, DqSampleKind kind, guint bits,
                               gboolean big_endian);

gboolean dq_frame_type_equal(const DqFrameType *one, const DqFrameType *other);

/* Of a real sample or a complex pair. */
static inline guint dq_frame_type_sample_bits(const DqFrameType *type) {
  return type->bits * (type->is_complex ? 2 : 1);
}

/* Whether each number is one of C's little-endian types, or a 16-bit float. */
static inline gboolean dq_frame_type_is_native(const DqFrameType *type) {
  return type->bits >= 8 && (type->bits & (type->bits - 1)) == 0 && !type->big_endian;
}

/* For what reads a frame as one signal: warns where its last axis looks like channels. */
void dq_frame_type_check_channels(const DqFrameType *type, DqReport *report);

/* In bytes. 0 where the shape is no whole number of them, or too large. */
guint64 dq_frame_type_size(const DqFrameType *type);
/* In seconds, or 0. */
double dq_frame_type_duration(const DqFrameType *type);

/* Whether dq_frame_type_find_slot() works for a mask of @slots. */
gboolean dq_frame_type_has_slots(const DqFrameType *type, guint slots);
/* The bytes of @slot: from the value returned up to @end. */
guint64 dq_frame_type_find_slot(const DqFrameType *type, guint slot, guint64 *end);

/* Reads GStreamer's @caps for a frame of @size bytes, or with 0 of the size that they give. */
typedef gboolean (*DqTypeReader)(const char *caps, gsize size, DqFrameType *type, GError **error);
/* Gives the caps of @type as text, which the caller frees. */
typedef char *(*DqTypeWriter)(const DqFrameType *type);
