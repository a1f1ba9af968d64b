/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cuFFT, loaded at run time. Its few calls have kept their form in every release, and are declared
 * here so that building needs no more of the toolkit than the kernels do. */
#include "dsp/spectrum/transform.h"
#include "gpu/launch.h"
#include "gpu/stream.h"
#include "memory/region.h"
#include "spectrum-fatbin.h"

#include "base/lock.h"

#include <gmodule.h>

#define CUFFT_C2C 0x29
#define CUFFT_FORWARD (-1)

static struct {
  int (*cufftPlan1d)(int *plan, int size, int type, int batch);
  int (*cufftSetStream)(int plan, gpointer stream);
  int (*cufftExecC2C)(int plan, gpointer from, gpointer to, int direction);
  int (*cufftDestroy)(int plan);
} cu;

typedef struct {
  DqTransform transform;
  DqGpu *gpu;
  DqStream *stream;
  int plan;
  gboolean has_plan;
  gpointer load_kernel, sum_kernel;
  DqRegion *window, *work, *usable, *power; /* The last is pinned. */
} Cuda;

gboolean dq_spectrum_load_cufft(GError **error) {
  static const char *const names[] = {"libcufft.so.12", "libcufft.so.11", "libcufft.so.10"};
  static GMutex lock;
  DQ_LOCK(&lock);
  GModule *library = NULL;
  for (guint i = 0; i < G_N_ELEMENTS(names) && !library; i++)
    library = g_module_open(names[i], G_MODULE_BIND_LOCAL);
#define FIND(name) (cu.name || g_module_symbol(library, #name, (gpointer *)&cu.name))
  if (!library || !FIND(cufftPlan1d) || !FIND(cufftSetStream) || !FIND(cufftExecC2C) ||
      !FIND(cufftDestroy))
    return dq_fail(error, DQ_ERROR_NOT_FOUND, "cuFFT is not installed (%s)", g_module_error());
  g_module_make_resident(library);
  return TRUE;
}

static guint count_blocks(gsize threads) {
  return (threads + DQ_BLOCK_THREADS - 1) / DQ_BLOCK_THREADS;
}

static gboolean load(DqTransform *transform, DqSpectrumLoad job, GError **error) {
  Cuda *self = (Cuda *)transform;
  job.window = (const float *)self->window->data;
  job.work = (DqComplex *)self->work->data;

  dq_stream_launch(self->stream, self->load_kernel, count_blocks(job.count), &job);
  return dq_stream_check(self->stream, error);
}

static gboolean check(const Cuda *self, int result, const char *action, GError **error) {
  return result == 0 ||
         dq_fail(error, DQ_ERROR_FAILED,
                 "cuFFT failed to %s on GPU %u, with error %d. Lower fft-size, or set backend=cpu.",
                 action, self->gpu->ordinal, result);
}

static const float *sum(DqTransform *transform, DqSpectrumSum job, GError **error) {
  Cuda *self = (Cuda *)transform;
  dq_stream_copy(self->stream, self->usable->data, job.usable, job.count);
  job.usable = self->usable->data;
  job.work = (const DqComplex *)self->work->data;
  job.power = (float *)self->power->data;
  self->gpu->ops->enter(self->gpu);
  const int result = cu.cufftExecC2C(self->plan, self->work->data, self->work->data, CUFFT_FORWARD);
  self->gpu->ops->leave(self->gpu);
  dq_stream_launch(self->stream, self->sum_kernel, count_blocks((gsize)job.sums * job.size), &job);
  return check(self, result, "transform", error) && dq_stream_finish(self->stream, error)
             ? job.power
             : NULL;
}

static void free_cuda(DqTransform *transform) {
  Cuda *self = (Cuda *)transform;
  DqRegion **regions[] = {&self->window, &self->work, &self->usable, &self->power};
  g_clear_pointer(&self->stream, dq_stream_free);
  self->gpu->ops->enter(self->gpu);
  if (self->has_plan)
    cu.cufftDestroy(self->plan);
  self->gpu->ops->leave(self->gpu);
  for (guint i = 0; i < G_N_ELEMENTS(regions); i++)
    g_clear_pointer(regions[i], dq_region_unref);
  g_free(self);
}

static gboolean allocate(Cuda *self, DqRegion **region, DqMemoryKind kind, gsize size,
                         GError **error) {
  *region = dq_region_new((DqMemory){.kind = kind, .node = -1, .gpu = self->gpu}, size, error);
  return *region != NULL;
}

static gboolean prepare(Cuda *self, const DqTransformPlan *plan, GError **error) {
  DqGpu *gpu = self->gpu;
  const gsize all = (gsize)plan->size * plan->batch;
  if (!allocate(self, &self->window, DQ_MEMORY_DEVICE, plan->size * sizeof(float), error) ||
      !allocate(self, &self->work, DQ_MEMORY_DEVICE, all * sizeof(DqComplex), error) ||
      !allocate(self, &self->usable, DQ_MEMORY_DEVICE, plan->batch, error) ||
      !allocate(self, &self->power, DQ_MEMORY_PINNED, all * sizeof(float), error) ||
      !dq_gpu_find_kernel(gpu, dq_spectrum_fatbin, "dq_load_signal", &self->load_kernel, error) ||
      !dq_gpu_find_kernel(gpu, dq_spectrum_fatbin, "dq_sum_power", &self->sum_kernel, error))
    return FALSE;
  dq_stream_copy(self->stream, self->window->data, plan->window, plan->size * sizeof(float));
  gpu->ops->enter(gpu);
  int result = cu.cufftPlan1d(&self->plan, (int)plan->size, CUFFT_C2C, (int)plan->batch);
  self->has_plan = result == 0;
  result = result ? result : cu.cufftSetStream(self->plan, dq_stream_queue(self->stream));
  gpu->ops->leave(gpu);
  return check(self, result, "make a plan", error) && dq_stream_finish(self->stream, error);
}

DqTransform *dq_cuda_transform_new(const DqTransformPlan *plan, DqSpectrumBackend backend,
                                   GError **error) {
  DqGpu *gpu = dq_gpu_require(backend.gpu, error);
  if (!gpu)
    return NULL;
  Cuda *self = g_new(Cuda, 1);
  *self = (Cuda){.transform = {.load = load, .sum = sum, .free = free_cuda},
                 .gpu = gpu,
                 .stream = dq_stream_new_borrowed(gpu, backend.stream)};
  if (prepare(self, plan, error))
    return &self->transform;
  free_cuda(&self->transform);
  return NULL;
}
