/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/tensor.h"

#include <dlpack/dlpack.h>

/* DLPack 0.8 added this code for booleans, which take a byte each. */
#define CODE_BOOL 6

typedef struct {
  DLManagedTensor managed;
  int64_t shape[DQ_MAX_AXES + 1], strides[DQ_MAX_AXES + 1];
  DqFrame frame;
} Tensor;

static void release(gpointer data, gpointer unused) {
  Tensor *self = data;
  if (self->frame.gpu)
    self->frame.gpu->ops->finish(self->frame.gpu);
  dq_frame_clear(&self->frame);
  g_free(self);
}

/* A consumer lets go while its kernels are only queued, on streams of which DLPack tells nothing.
 * So another thread waits for the whole context. */
static void delete_tensor(DLManagedTensor *managed) {
  static GThreadPool *waiter;
  Tensor *self = managed->manager_ctx;
  if (!self->frame.gpu) {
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

gpointer dq_tensor_export(const DqFrame *frame, gpointer queue, GError **error) {
  if (!check_type(frame->type, error) || !dq_fence_wait_in_stream(frame->ready, queue, error))
    return NULL;
  Tensor *self = g_new0(Tensor, 1);
  self->frame = dq_frame_share(frame);
  self->managed = (DLManagedTensor){
      .dl_tensor = {.data = frame->data,
                    .device = {.device_type = frame->gpu ? kDLCUDA : kDLCPU,
                               .device_id = frame->gpu ? (int)frame->gpu->ordinal : 0}},
      .manager_ctx = self,
      .deleter = delete_tensor};
  describe(self, frame->type);
  return &self->managed;
}

static gboolean read_type(const DLTensor *tensor, DqFrameType *type, GError **error) {
  static const char *const kinds[] = {[kDLInt] = "s",     [kDLUInt] = "u",    [kDLFloat] = "f",
                                      [kDLBfloat] = "bf", [kDLComplex] = "f", [CODE_BOOL] = "u"};
  const DLDataType given = tensor->dtype;
  const char *kind = given.code < G_N_ELEMENTS(kinds) ? kinds[given.code] : NULL;
  const guint bits = given.code == kDLComplex ? given.bits / 2 : given.bits;
  g_autofree char *format = g_strdup_printf("%s%u%s", kind ? kind : "", bits,
                                            given.code <= kDLUInt && bits > 8 ? "le" : "");
  if (!kind || given.lanes != 1 || !dq_frame_type_init(type, format) ||
      !dq_frame_type_is_native(type))
    return dq_refuse(error,
                     "A frame cannot hold DLPack's type %u of %u bits and %u lanes. Convert the "
                     "array to integers, floats or complex numbers.",
                     given.code, given.bits, given.lanes);
  if (tensor->ndim < 0 || tensor->ndim > DQ_MAX_AXES)
    return dq_refuse(error, "The array has %d axes, and a frame has at most %d.", tensor->ndim,
                     DQ_MAX_AXES);
  type->is_complex = given.code == kDLComplex;
  type->shape = (DqShape){.axes = MAX(tensor->ndim, 1), .lengths = {1}};
  for (int axis = 0; axis < tensor->ndim; axis++)
    type->shape.lengths[axis] = MAX(tensor->shape[axis], 0);
  return dq_frame_type_size(type) || dq_refuse(error, "An empty array is no frame.");
}

static gboolean find_gpu(DLDevice device, DqGpu **gpu, GError **error) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost)
    return TRUE;
  if (device.device_type != kDLCUDA && device.device_type != kDLCUDAManaged)
    return dq_refuse(error,
                     "The array is on DLPack's kind of device %d. Move it to the CPU or to CUDA.",
                     device.device_type);
  *gpu = dq_gpu_require(device.device_id, error);
  return *gpu != NULL;
}

static gboolean is_strided(const DLTensor *tensor) {
  int64_t stride = 1;
  for (int axis = tensor->ndim - 1; tensor->strides && axis >= 0; stride *= tensor->shape[axis--])
    if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
      return TRUE;
  return FALSE;
}

/* Copies the samples at @from along @axis and those after it, and returns where they end. */
/* NOLINTNEXTLINE(misc-no-recursion): It is as deep as the tensor has axes. */
static guint8 *gather(const DLTensor *tensor, int axis, const guint8 *from, guint8 *to) {
  const gssize size = tensor->dtype.bits / 8;
  if (axis == tensor->ndim)
    return mempcpy(to, from, size);
  if (axis == tensor->ndim - 1 && tensor->strides[axis] == 1)
    return mempcpy(to, from, size * tensor->shape[axis]);
  for (int64_t i = 0; i < tensor->shape[axis]; i++)
    to = gather(tensor, axis + 1, from + i * tensor->strides[axis] * size, to);
  return to;
}

static void call_deleter(gpointer box) {
  DLManagedTensor *managed = *(DLManagedTensor **)box;
  if (managed->deleter)
    managed->deleter(managed);
}

static void unref_box(gpointer box) {
  g_atomic_rc_box_release_full(box, call_deleter);
}

gboolean dq_tensor_import(gpointer managed, DqFrame *frame, gboolean *was_strided, GError **error) {
  static const DqOwnerOps box_ops = {.ref = g_atomic_rc_box_acquire, .unref = unref_box};
  const DLTensor *tensor = &((DLManagedTensor *)managed)->dl_tensor;
  g_auto(DqFrame) wrapped = {.type = g_atomic_rc_box_new0(DqFrameType),
                             .data = (guint8 *)tensor->data + tensor->byte_offset,
                             .owner = g_atomic_rc_box_dup(sizeof managed, &managed),
                             .owner_ops = &box_ops};
  if (!read_type(tensor, wrapped.type, error) || !find_gpu(tensor->device, &wrapped.gpu, error))
    return FALSE;
  wrapped.size = dq_frame_type_size(wrapped.type);
  *was_strided = is_strided(tensor);
  if (!*was_strided) {
    *frame = dq_frame_steal(&wrapped);
    return TRUE;
  }
  if (wrapped.gpu)
    return dq_refuse(error,
                     "The array's samples do not lie in order in GPU memory. Make it contiguous "
                     "first, and give it a mask of valid samples that has moved in the same way.");
  if (!dq_frame_allocate(frame, DQ_HOST_MEMORY, wrapped.size, error))
    return FALSE;
  gather(tensor, 0, wrapped.data, frame->data);
  frame->type = g_steal_pointer(&wrapped.type);
  return TRUE;
}
