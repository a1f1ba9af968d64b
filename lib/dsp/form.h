/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the operations are told of frames. Like the other headers that elements include, it has only
 * plain types, so an element needs nothing else of the core. */
#pragma once

#include <glib.h>

#define DQ_FORM_AXES 8

typedef struct {
  char format[8];
  gboolean is_complex;
  guint axes;
  guint64 shape[DQ_FORM_AXES];
} DqForm;

/* Consecutive samples of a frame. */
typedef struct {
  guint64 first, count;
} DqSpan;

/* A frame holds so many signals, each in the order of time, which take turns every @run samples. */
typedef struct {
  guint64 count, run;
} DqLanes;

/* Where the work is done, which is where the samples lie. */
typedef struct {
  int gpu;         /* The CUDA device, or -1 for the CPU. */
  gpointer stream; /* On a GPU: the CUstream to work on. */
} DqWorkplace;

static inline guint64 dq_form_samples(const DqForm *form) {
  guint64 samples = 1;
  for (guint i = 0; i < form->axes; i++)
    samples *= form->shape[i];
  return samples;
}

static inline gboolean dq_form_has_shape_of(const DqForm *form, const DqForm *other) {
  return form->axes == other->axes &&
         memcmp(form->shape, other->shape, form->axes * sizeof *form->shape) == 0;
}

/* Of a real sample or a complex pair. */
guint dq_form_sample_bits(const DqForm *form);
/* As in "512x1024". */
char *dq_form_name_shape(const DqForm *form);
/* From the property `shape`. */
gboolean dq_form_parse_shape(DqForm *form, const char *text, GError **error);
/* Refuses samples of no known format. */
gboolean dq_form_check_numbers(const DqForm *form, GError **error);
