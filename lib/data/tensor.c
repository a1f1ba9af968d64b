/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/tensor.h"

#include <dlpack/dlpack.h>

typedef struct {
  DLManagedTensor managed;
  int64_t shape[DQ_MAX_AXES + 1], strides[DQ_MAX_AXES + 1];
  DqBytes bytes;
} Tensor;

static void release(gpointer data, gpointer unused) {
  Tensor *self = data;
  if (self->bytes.gpu)
    self->bytes.gpu->ops->finish(self->bytes.gpu);
  self->bytes.unref(self->bytes.owner);
  g_free(self);
}

/* A consumer lets go while its kernels are only queued, on streams of which DLPack tells nothing.
 * So another thread waits for the whole context. */
static void delete_tensor(DLManagedTensor *managed) {
  static GThreadPool *waiter;
  Tensor *self = managed->manager_ctx;
  if (!self->bytes.gpu) {
    release(self, NULL);
    return;
  }
  if (g_once_init_enter(&waiter))
    g_once_init_leave(&waiter, g_thread_pool_new(release, NULL, 1, FALSE, NULL));
  g_thread_pool_push(waiter, self, NULL);
}

static DLDataTypeCode find_code(DqSampleKind kind) {
  switch (kind) {
  case DQ_SAMPLE_SIGNED: return kDLInt;
  case DQ_SAMPLE_UNSIGNED: return kDLUInt;
  case DQ_SAMPLE_FLOAT: return kDLFloat;
  default: return kDLBfloat;
  }
}

static void describe(Tensor *self, const DqFrameType *type) {
  DLTensor *tensor = &self->managed.dl_tensor;
  tensor->dtype = (DLDataType){find_code(type->kind), type->bits, 1};
  for (guint axis = 0; axis < type->shape.axes; axis++)
    self->shape[tensor->ndim++] = (int64_t)type->shape.lengths[axis];
  if (type->is_complex && type->kind == DQ_SAMPLE_FLOAT && type->bits >= 32)
    tensor->dtype = (DLDataType){kDLComplex, 2 * type->bits, 1};
  else if (type->is_complex)
    self->shape[tensor->ndim++] = 2;
  int64_t stride = 1;
  for (int axis = tensor->ndim - 1; axis >= 0; stride *= self->shape[axis--])
    self->strides[axis] = stride;
  tensor->shape = self->shape;
  tensor->strides = self->strides;
}

static gboolean check_type(const DqFrameType *type, GError **error) {
  return dq_frame_type_is_native(type) ||
         dq_refuse(error,
                   "A tensor cannot hold %s, which is packed or big-endian. Convert it with "
                   "cudareorder's output-format.",
                   type->format);
}

gpointer dq_tensor_export(const DqBytes *bytes, const DqFrameType *type, gpointer queue,
                          GError **error) {
  if (!check_type(type, error) || !dq_fence_wait_in_stream(bytes->ready, queue, error))
    return NULL;
  Tensor *self = g_new0(Tensor, 1);
  self->bytes = *bytes;
  self->bytes.owner = bytes->ref(bytes->owner);
  self->managed = (DLManagedTensor){
      {(gpointer)bytes->data,
       {bytes->gpu ? kDLCUDA : kDLCPU, bytes->gpu ? (int)bytes->gpu->ordinal : 0}},
      self,
      delete_tensor};
  describe(self, type);
  return &self->managed;
}
