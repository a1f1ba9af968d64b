/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where the transforms of a spectrum are computed. One thread at a time. */
#pragma once

#include "base/report.h"
#include "data/bytes.h"
#include "dsp/spectrum/sample.h"
#include "memory/region.h"

typedef struct DqTransform DqTransform;
struct DqTransform {
  /* Each fills in the job's memory, but for the samples and @usable. */
  gboolean (*load)(DqTransform *transform, const DqBytes *frame, DqSpectrumLoad job,
                   GError **error);
  /* Transforms, and gives the sums, lent until the next call; or NULL. */
  const float *(*sum)(DqTransform *transform, DqSpectrumSum job, GError **error);
  void (*free)(DqTransform *transform);
};

/* For up to @batch transforms of @size samples, under @window. */
typedef struct {
  guint size, batch;
  const float *window;
} DqTransformPlan;

/* The CPU's FFT comes from outside the core. */
typedef struct {
  gpointer (*open)(guint size);
  /* From @size real samples to the first @size / 2 + 1 bins. */
  void (*run)(gpointer fft, const float *samples, DqComplex *bins);
  void (*close)(gpointer fft);
} DqRealFft;

DqTransform *dq_cpu_transform_new(const DqTransformPlan *plan, const DqRealFft *fft);

/* The text of an error is a lower-case clause. */
gboolean dq_cufft_load(GError **error);
DqTransform *dq_cuda_transform_new(const DqTransformPlan *plan, DqGpu *gpu, GError **error);
