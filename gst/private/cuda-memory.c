/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/cuda-memory.h"

#include "base/lock.h"
#include "data/tensor.h"
#include "private/buffer.h"
#include "private/frame-cache.h"

#include <dlpack/dlpack.h>
#include <gmodule.h>
#include <gst/video/video.h>

/* A texture's address must be a multiple of this, and so then is that of each plane. */
#define ALIGNMENT 512
#define ORIGINAL_QUARK g_quark_from_static_string("daqiri-original-memory")

/* From <gst/cuda/gstcuda.h>. The last is new in GStreamer 1.24. */
static struct {
  gboolean (*gst_cuda_load_library)(void);
  void (*gst_cuda_memory_init_once)(void);
  GstObject *(*gst_cuda_context_new_wrapped)(gpointer context, int device);
  gboolean (*gst_cuda_handle_context_query)(GstElement *element, GstQuery *query,
                                            GstObject *context);
  GstMemory *(*gst_cuda_allocator_alloc_wrapped)(gpointer allocator, GstObject *context,
                                                 gpointer stream, const GstVideoInfo *info,
                                                 guintptr address, gpointer user_data,
                                                 GDestroyNotify notify);
} library;

static gboolean load_library(void) {
  static gsize result;
  if (g_once_init_enter(&result)) {
    GModule *module = g_module_open("libgstcuda-1.0.so.0", G_MODULE_BIND_LOCAL);
#define FIND(name) g_module_symbol(module, #name, (gpointer *)&library.name)
    const gboolean is_found =
        module && FIND(gst_cuda_load_library) && FIND(gst_cuda_memory_init_once) &&
        FIND(gst_cuda_context_new_wrapped) && FIND(gst_cuda_handle_context_query) &&
        FIND(gst_cuda_allocator_alloc_wrapped);
    if (module)
      g_module_make_resident(module);
    g_once_init_leave(&result, 1 + is_found);
  }
  return result == 2;
}

/* Borrowed: the GstCudaContext of @gpu, which lasts as long as the process. NULL if there is none.
 */
static GstObject *get_context(DqGpu *gpu) {
  static GMutex lock;
  static GHashTable *contexts;
  DQ_LOCK(&lock);
  contexts = contexts ? contexts : g_hash_table_new(NULL, NULL);
  GstObject *context = g_hash_table_lookup(contexts, gpu);
  if (context || !load_library() || !library.gst_cuda_load_library())
    return context;
  library.gst_cuda_memory_init_once();
  context = library.gst_cuda_context_new_wrapped(gpu->context, (int)gpu->ordinal);
  if (context) {
    GST_OBJECT_FLAG_SET(context, GST_OBJECT_FLAG_MAY_BE_LEAKED);
    g_hash_table_insert(contexts, gpu, context);
  }
  return context;
}

gboolean gst_daqiri_caps_are_cuda_memory(const GstCaps *caps) {
  const GstCapsFeatures *features = gst_caps_get_features(caps, 0);
  return !gst_caps_features_is_any(features) &&
         gst_caps_features_contains(features, "memory:CUDAMemory");
}

const char *gst_daqiri_cuda_memory_find_format(const DqFrameType *type, const char **why) {
  const guint64 colours = type->shape.axes == 3 ? type->shape.lengths[2] : type->shape.axes == 2;
  const char *format = NULL;
  if (type->kind == DQ_SAMPLE_UNSIGNED && !type->is_complex && type->bits == 8)
    format = colours == 1 ? "NV12" : colours == 3 ? "RGB" : colours == 4 ? "RGBA" : NULL;
  else if (type->kind == DQ_SAMPLE_UNSIGNED && !type->is_complex && type->bits == 16)
    format = colours == 1 && !type->big_endian ? "P016_LE" : NULL;
  *why = !format ? "CUDA video is u8 or little-endian u16 of HEIGHTxWIDTH, or u8 of HEIGHTxWIDTHx3 "
                   "or x4. Set shape and output-format"
         : !load_library() ? "memory:CUDAMemory needs GStreamer's CUDA library, 1.24 or newer"
                           : NULL;
  return *why ? NULL : format;
}

/* Gives @frame the samples of @buffer in device memory. */
static gboolean get_on_gpu(GstBuffer *buffer, DqFrame *frame, GError **error) {
  const DqFrame *device = gst_daqiri_memory_peek_frame(buffer);
  g_auto(DqFrame) host = {0};
  if (device) {
    *frame = dq_frame_share(device);
    return TRUE;
  }
  DqGpu *gpu = dq_gpu_require(0, error);
  DqStream *stream = gpu ? gst_daqiri_frame_cache_get_stream(gpu, error) : NULL;
  if (!stream || !gst_daqiri_buffer_keep_mapped(buffer, &host, error) ||
      !gst_daqiri_frame_cache_allocate(frame, gpu, host.size, error))
    return FALSE;
  dq_stream_copy(stream, frame->data, host.data, host.size);
  return dq_stream_finish(stream, error);
}

/* It waits for the copy, because GStreamer's elements cannot wait for our events. */
static gboolean copy_picture(const DqFrame *from, guint8 *to, const GstVideoInfo *info,
                             GError **error) {
  DqGpu *gpu = from->gpu;
  DqStream *stream = gst_daqiri_frame_cache_get_stream(gpu, error);
  const gsize luma_size = (gsize)info->stride[0] * info->height;
  const guint16 neutral = GST_VIDEO_INFO_COMP_DEPTH(info, 0) == 8 ? 0x8080 : 0x8000;
  if (!stream || !dq_fence_wait_in_stream(from->ready, dq_stream_queue(stream), error))
    return FALSE;
  int result = gpu->ops->copy_rows(gpu, dq_stream_queue(stream), to, info->stride[0], from->data,
                                   from->size / info->height, info->height);
  if (result == 0 && info->size > luma_size)
    result = gpu->ops->fill(gpu, dq_stream_queue(stream), to + luma_size, neutral,
                            (info->size - luma_size) / 2);
  return dq_stream_finish(stream, error) && dq_gpu_check(gpu, result, "copy a picture", error);
}

/* All planes have the same pitch, as in memory that GStreamer allocates itself. */
static void lay_out(GstVideoInfo *info) {
  const gsize pitch = dq_round_up(info->stride[0], ALIGNMENT);
  info->stride[0] = (int)pitch;
  info->size = pitch * info->height;
  if (GST_VIDEO_INFO_N_PLANES(info) == 2) {
    info->stride[1] = (int)pitch;
    info->offset[1] = info->size;
    info->size += pitch * GST_VIDEO_INFO_COMP_HEIGHT(info, 1);
  }
}

static void delete_tensor(gpointer tensor) {
  ((DLManagedTensor *)tensor)->deleter(tensor);
}

gboolean gst_daqiri_cuda_memory_convert(GstBuffer *buffer, const GstCaps *caps, GError **error) {
  g_auto(DqFrame) from = {0}, to = {0};
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps))
    return dq_refuse(error, "The picture is too large for video. Use smaller frames.");
  lay_out(&info);
  if (!get_on_gpu(buffer, &from, error) ||
      !gst_daqiri_frame_cache_allocate(&to, from.gpu, info.size + ALIGNMENT, error))
    return FALSE;
  GstObject *context = get_context(from.gpu);
  if (!context)
    return dq_refuse(error,
                     "GStreamer's CUDA library cannot use GPU %u. GST_DEBUG=cuda*:4 says why.",
                     from.gpu->ordinal);
  to.data += -(guintptr)to.data % ALIGNMENT;
  to.type = g_atomic_rc_box_new0(DqFrameType);
  dq_frame_type_init(to.type, "u8");
  to.type->shape = (DqShape){.axes = 1, .lengths = {info.size}};
  /* A CUDA element lets go of its input while its kernels are only queued, as a user of a tensor
   * does. A tensor's deleter waits for those. */
  gpointer tensor =
      copy_picture(&from, to.data, &info, error) ? dq_tensor_export(&to, NULL, error) : NULL;
  if (!tensor)
    return FALSE;
  GstMemory *memory = library.gst_cuda_allocator_alloc_wrapped(
      NULL, context, NULL, &info, (guintptr)to.data, tensor, delete_tensor);
  gst_mini_object_set_qdata(GST_MINI_OBJECT(memory), ORIGINAL_QUARK,
                            gst_buffer_get_all_memory(buffer), (GDestroyNotify)gst_memory_unref);
  gst_buffer_replace_all_memory(buffer, memory);
  gst_buffer_add_video_meta_full(buffer, 0, GST_VIDEO_INFO_FORMAT(&info), info.width, info.height,
                                 GST_VIDEO_INFO_N_PLANES(&info), info.offset, info.stride);
  return TRUE;
}

void gst_daqiri_cuda_memory_restore(GstBuffer *buffer) {
  GstMemory *memory = gst_buffer_n_memory(buffer) == 1 ? gst_buffer_peek_memory(buffer, 0) : NULL;
  GstMemory *original =
      memory ? gst_mini_object_get_qdata(GST_MINI_OBJECT(memory), ORIGINAL_QUARK) : NULL;
  if (original)
    gst_buffer_replace_all_memory(buffer, gst_memory_ref(original));
}

gboolean gst_daqiri_cuda_memory_answer_query(GstElement *element, GstQuery *query) {
  const char *type;
  guint ordinal;
  if (GST_QUERY_TYPE(query) != GST_QUERY_CONTEXT || !gst_query_parse_context_type(query, &type) ||
      !g_str_equal(type, "gst.cuda.context") ||
      !g_object_class_find_property(G_OBJECT_GET_CLASS(element), "gpu"))
    return FALSE;
  g_object_get(element, "gpu", &ordinal, NULL);
  DqGpu *gpu = dq_gpu_get(ordinal, NULL);
  GstObject *context = gpu ? get_context(gpu) : NULL;
  return context && library.gst_cuda_handle_context_query(element, query, context);
}
