/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making a frame, and changing it. */
#include "private/frame.h"

#include "data/tensor.h"
#include "data/validity.h"
#include "private/buffer.h"
#include "private/frame-cache.h"
#include "private/frame-pool.h"
#include "private/media.h"
#include "private/stats.h"

#include <math.h>

static gboolean succeeds(gboolean result, GError **error) {
  gst_daqiri_translate_error(error ? *error : NULL);
  return result;
}

gboolean gst_daqiri_frame_type_init(DqFrameType *type, const GstDaqiriFrame *like,
                                    const char *format, gboolean is_complex, const guint64 *shape,
                                    guint n_axes, GError **error) {
  const DqFrameType *model = like ? like->core.type : NULL;
  const char *name = format ? format : model ? model->format : "";
  if (!dq_frame_type_init(type, name))
    return dq_refuse(error, "\"%s\" is no sample format. Write one like f32, u16 or s12be.", name);
  type->is_complex = model && !format ? model->is_complex : is_complex != FALSE;
  if (model && !shape)
    type->shape = model->shape;
  else if (!gst_daqiri_shape_init(&type->shape, shape, n_axes, error))
    return FALSE;
  if (dq_frame_type_size(type))
    return TRUE;
  g_autofree char *text = dq_shape_to_text(&type->shape);
  return dq_refuse(error,
                   "A frame of %s samples of %s would be empty, too large, or no whole number of "
                   "bytes.",
                   text, name);
}

/* Axes of length 1 say nothing about where a sample lies, so they are left out. */
static gboolean have_same_shape(const DqShape *one, const DqShape *other) {
  for (guint i = 0, k = 0;; i++, k++) {
    while (i < one->axes && one->lengths[i] == 1)
      i++;
    while (k < other->axes && other->lengths[k] == 1)
      k++;
    if (i == one->axes || k == other->axes)
      return i == one->axes && k == other->axes;
    if (one->lengths[i] != other->lengths[k])
      return FALSE;
  }
}

static GstDaqiriFrame *new_writable(DqFrame *core, const GstDaqiriFrame *like, gboolean has_moved) {
  GstDaqiriFrame frame = {.core = dq_frame_steal(core),
                          .pts = like ? like->pts : GST_CLOCK_TIME_NONE,
                          .is_writable = TRUE};
  GstDaqiriFrame *self = g_atomic_rc_box_dup(sizeof frame, &frame);
  dq_validity_inherit(&self->core, like ? &like->core : NULL,
                      like && !has_moved &&
                          have_same_shape(&self->core.type->shape, &like->core.type->shape));
  return self;
}

GstDaqiriFrame *gst_daqiri_frame_adopt(DqFrame *core, const DqFrameType *type,
                                       const GstDaqiriFrame *like) {
  core->type = (DqFrameType *)g_atomic_rc_box_dup(sizeof *type, type);
  return new_writable(core, like, FALSE);
}

static GstDaqiriFrame *allocate(const DqFrameType *type, const GstDaqiriFrame *like, int ordinal,
                                GError **error) {
  DqGpu *gpu = ordinal < 0 ? NULL : dq_gpu_require(ordinal, error);
  DqFrame core = {0};
  return (gpu || ordinal < 0) &&
                 gst_daqiri_frame_cache_allocate(&core, gpu, dq_frame_type_size(type), error)
             ? gst_daqiri_frame_adopt(&core, type, like)
             : NULL;
}

GstDaqiriFrame *gst_daqiri_frame_new(const char *format, gboolean is_complex, const guint64 *shape,
                                     guint n_axes, int gpu, GError **error) {
  DqFrameType type;
  const gboolean is_valid =
      gst_daqiri_frame_type_init(&type, NULL, format, is_complex, shape, n_axes, error);
  return gst_daqiri_public_result(is_valid ? allocate(&type, NULL, gpu, error) : NULL, error);
}

GstDaqiriFrame *gst_daqiri_frame_new_like(GstDaqiriFrame *like, const char *format,
                                          gboolean is_complex, const guint64 *shape, guint n_axes,
                                          GError **error) {
  g_return_val_if_fail(like != NULL, NULL);
  DqFrameType type;
  const gboolean is_valid =
      gst_daqiri_frame_type_init(&type, like, format, is_complex, shape, n_axes, error);
  return gst_daqiri_public_result(
      is_valid ? allocate(&type, like, gst_daqiri_frame_get_gpu(like), error) : NULL, error);
}

GstDaqiriFrame *gst_daqiri_frame_new_in_pool(GstBufferPool *pool, GstDaqiriFrame *like,
                                             const char *format, gboolean is_complex,
                                             const guint64 *shape, guint n_axes, GError **error) {
  DqFrameType type;
  DqFrame core = {0};
  if (gst_daqiri_frame_type_init(&type, like, format, is_complex, shape, n_axes, error) &&
      gst_daqiri_frame_pool_allocate(pool, &core, dq_frame_type_size(&type), NULL, error))
    return gst_daqiri_frame_adopt(&core, &type, like);
  return gst_daqiri_public_result(NULL, error);
}

/* Keeps the memory of @frame from being used again until @fence has passed on @gpu. */
static gboolean keep_until(const DqFrame *frame, DqGpu *gpu, DqFence *fence, GError **error) {
  DqStream *stream = gst_daqiri_frame_cache_get_stream(gpu, error);
  if (stream)
    dq_stream_release_after(stream, fence, frame->owner_ops->unref,
                            frame->owner_ops->ref(frame->owner));
  return stream != NULL;
}

static gboolean record_fence(DqFrame *frame, gpointer queue, GError **error) {
  g_autoptr(DqFence) fence = dq_fence_record(frame->gpu, queue);
  if (!dq_fence_check(fence, error) || !keep_until(frame, frame->gpu, fence, error))
    return FALSE;
  dq_fence_unref(frame->ready);
  frame->ready = g_steal_pointer(&fence);
  return TRUE;
}

/* An earlier fence, as that of a copy, may lie on another stream, and the new one must cover it. */
gboolean gst_daqiri_frame_record_ready_event(GstDaqiriFrame *frame, gpointer stream,
                                             GError **error) {
  g_return_val_if_fail(frame->is_writable, FALSE);
  DqFrame *core = &frame->core;
  if (core->gpu &&
      !(dq_fence_wait_in_stream(core->ready, stream, error) && record_fence(core, stream, error)))
    return succeeds(FALSE, error);
  frame->has_unfenced_writes = FALSE;
  return TRUE;
}

/* DLPack has complex types only for 32-bit and 64-bit floats. Other pairs get a last axis of 2. */
static void restore_complex(DqFrameType *type, const DqFrameType *like) {
  DqShape pairs = type->shape;
  const gboolean had_pairs = like->is_complex && (like->kind != DQ_SAMPLE_FLOAT || like->bits < 32);
  if (!had_pairs || type->is_complex || pairs.axes < 2 || pairs.lengths[--pairs.axes] != 2 ||
      !have_same_shape(&pairs, &like->shape))
    return;
  type->shape = pairs;
  type->is_complex = TRUE;
}

GstDaqiriFrame *gst_daqiri_frame_from_dlpack(gpointer tensor, gpointer stream, GstDaqiriFrame *like,
                                             GError **error) {
  g_return_val_if_fail(tensor != NULL, NULL);
  g_auto(DqFrame) core = {0};
  gboolean was_strided;
  if (!dq_tensor_import(tensor, &core, &was_strided, error) ||
      (core.gpu && !record_fence(&core, stream, error)))
    return gst_daqiri_public_result(NULL, error);
  if (like)
    restore_complex(core.type, like->core.type);
  return new_writable(&core, like, was_strided);
}

static gboolean queue_copy(DqFrame *to, const DqFrame *from, GError **error) {
  DqGpu *gpu = to->gpu;
  DqStream *stream = gst_daqiri_frame_cache_get_stream(gpu, error);
  gpointer queue = stream ? dq_stream_queue(stream) : NULL;
  /* These calls bypass the stream, in which one caller's failure would stick for all. */
  return stream && dq_fence_wait_in_stream(from->ready, queue, error) &&
         dq_gpu_check(gpu, gpu->ops->copy(gpu, queue, to->data, from->data, from->size),
                      "copy a frame", error) &&
         record_fence(to, queue, error) && keep_until(from, gpu, to->ready, error);
}

/* Nothing says which stream has the writes that no fence covers, so this waits for them all. */
static gboolean finish_writing(const GstDaqiriFrame *frame, GError **error) {
  DqGpu *gpu = frame->core.gpu;
  return !frame->is_writable || !gpu || !frame->has_unfenced_writes ||
         dq_gpu_check(gpu, gpu->ops->finish(gpu), "finish its work", error);
}

GstDaqiriFrame *gst_daqiri_frame_copy_to(GstDaqiriFrame *frame, int gpu, GError **error) {
  g_autoptr(GstDaqiriFrame) copy = allocate(frame->core.type, frame, gpu, error);
  if (copy && finish_writing(frame, error) &&
      (gpu < 0 ? dq_frame_download(&frame->core, copy->core.data, error)
               : queue_copy(&copy->core, &frame->core, error)))
    return g_steal_pointer(&copy);
  return gst_daqiri_public_result(NULL, error);
}

gboolean gst_daqiri_frame_is_writable(GstDaqiriFrame *frame) {
  return frame->is_writable;
}

gpointer gst_daqiri_frame_get_writable_address(GstDaqiriFrame *frame) {
  g_return_val_if_fail(frame->is_writable, NULL);
  frame->has_unfenced_writes = TRUE;

  return frame->core.data;
}

void gst_daqiri_frame_set_index(GstDaqiriFrame *frame, guint64 index) {
  g_return_if_fail(frame->is_writable);
  frame->core.info->index = index;
  frame->core.info->is_renumbered = FALSE;
}

void gst_daqiri_frame_set_time(GstDaqiriFrame *frame, gint64 time) {
  g_return_if_fail(frame->is_writable && time >= 0);
  frame->core.info->time = time;
}

void gst_daqiri_frame_set_sensor_time(GstDaqiriFrame *frame, gint64 time) {
  g_return_if_fail(frame->is_writable && time >= GST_DAQIRI_NO_SENSOR_TIME);
  frame->core.info->sensor_time = time;
}

void gst_daqiri_frame_set_pts(GstDaqiriFrame *frame, GstClockTime pts) {
  g_return_if_fail(frame->is_writable);
  frame->pts = pts;
}

void gst_daqiri_frame_set_discont(GstDaqiriFrame *frame, gboolean is_discont) {
  g_return_if_fail(frame->is_writable);
  frame->core.info->discont = is_discont != FALSE;
}

/* The retunes tell of the sensor's rate and frequency, so they go once a program sets others. */
static void set_tuning(GstDaqiriFrame *frame, double *member, double value) {
  if (*member != value && frame->core.info->retunes)
    frame->core.info = dq_frame_info_set_retunes(frame->core.info, NULL, 0);
  *member = value;
}

void gst_daqiri_frame_set_rate(GstDaqiriFrame *frame, double rate) {
  g_return_if_fail(frame->is_writable && rate >= 0 && isfinite(rate));
  set_tuning(frame, &frame->core.type->rate, rate);
}

void gst_daqiri_frame_set_frequency(GstDaqiriFrame *frame, double frequency) {
  g_return_if_fail(frame->is_writable && isfinite(frequency));
  set_tuning(frame, &frame->core.type->frequency, frequency);
}

gboolean gst_daqiri_frame_set_valid(GstDaqiriFrame *frame, const guint8 *mask, gsize size,
                                    const guint64 *shape, guint n_axes, GError **error) {
  g_return_val_if_fail(frame->is_writable, FALSE);
  DqShape checked;
  return succeeds(gst_daqiri_shape_init(&checked, shape, n_axes, error) &&
                      (dq_shape_samples(&checked) == size ||
                       dq_refuse(error, "The mask has %zu entries, and its shape has %lu.", size,
                                 dq_shape_samples(&checked))) &&
                      dq_validity_set_mask(&frame->core, mask, &checked, error),
                  error);
}

gboolean gst_daqiri_frame_set_holes(GstDaqiriFrame *frame, const guint64 *holes, gsize n_numbers,
                                    GError **error) {
  return gst_daqiri_frame_set_coarse_holes(frame, holes, n_numbers, 1, error);
}

gboolean gst_daqiri_frame_set_coarse_holes(GstDaqiriFrame *frame, const guint64 *holes,
                                           gsize n_numbers, guint64 slot_samples, GError **error) {
  g_return_val_if_fail(frame->is_writable && slot_samples > 0, FALSE);
  slot_samples = MIN(slot_samples, gst_daqiri_frame_get_n_samples(frame));
  return succeeds(n_numbers % 2
                      ? dq_refuse(error,
                                  "Each hole is an offset and a size, and %zu numbers were given.",
                                  n_numbers)
                      : dq_validity_set_holes(&frame->core, (const DqHole *)holes, n_numbers / 2,
                                              slot_samples, error),
                  error);
}

/* Gives it so many planar lanes, and one slot in each that is valid. */
static void set_lanes(GstDaqiriFrame *frame, guint lanes) {
  DqFrameType *type = frame->core.type;
  type->lanes = lanes;
  type->planar = lanes > 1;
  type->channels = 1;
  type->run_size = 0;
  dq_validity_set_holes(&frame->core, NULL, 0, dq_shape_samples(&type->shape), NULL);
}

void gst_daqiri_frame_set_moved(GstDaqiriFrame *frame, GstDaqiriFrame *like) {
  g_return_if_fail(frame->is_writable && like != NULL);
  DqFrame *core = &frame->core;
  core->type->rate = core->type->bin_width = core->type->bandwidth = core->type->spectrum_period =
      0;
  core->type->frequency = like->core.type->frequency;
  core->type->has_spectra = FALSE;
  core->info = dq_frame_info_set_retunes(core->info, NULL, 0);
  core->info->is_renumbered = like->core.info->is_renumbered;
  set_lanes(frame, 1);
}

/* Whether any spectra of @like are still rows of @type, and power spectra still lie by time. */
static gboolean keeps_spectra(const DqFrameType *type, const DqFrameType *like, guint64 run) {
  const DqShape *shape = &type->shape, *old = &like->shape;
  const guint64 bins = old->lengths[old->axes - 1];
  return (!like->has_spectra && !like->bin_width) ||
         (shape->lengths[shape->axes - 1] == bins && run % bins == 0 &&
          (!like->bin_width || shape->lengths[0] == old->lengths[0]));
}

void gst_daqiri_frame_set_signals(GstDaqiriFrame *frame, GstDaqiriFrame *like, guint lanes,
                                  guint64 run) {
  DqFrame *core = &frame->core;
  DqFrameType *type = core->type;
  const guint64 samples = dq_shape_samples(&type->shape),
                run_bits = run * dq_frame_type_sample_bits(type);
  g_return_if_fail(frame->is_writable && like != NULL && lanes && run && run <= samples / lanes &&
                   samples % (run * lanes) == 0);
  const DqFrameType *old = like->core.type;
  const gboolean is_interleaved = run > 1 && run < samples / lanes && lanes > 1;
  if (!keeps_spectra(type, old, run) ||
      (is_interleaved && (run_bits % 8 || run_bits / 8 > G_MAXINT)))
    return;
  set_lanes(frame, run > 1 ? lanes : 1);
  type->channels = run > 1 ? 1 : lanes;
  type->planar &= !is_interleaved;
  type->run_size = is_interleaved ? run_bits / 8 : 0;
  type->rate = old->rate;
  type->has_spectra = old->has_spectra;
  type->bin_width = old->bin_width;
  type->bandwidth = old->bandwidth;
  type->spectrum_period = old->spectrum_period;
  core->info = dq_frame_info_set_retunes(core->info, dq_frame_info_retunes(like->core.info),
                                         like->core.info->retunes);
}

void gst_daqiri_frame_set_spectra(GstDaqiriFrame *frame, guint lanes) {
  const DqShape *shape = &frame->core.type->shape;
  g_return_if_fail(frame->is_writable &&
                   (lanes == 1 || (shape->axes > 1 && lanes == shape->lengths[0])));
  frame->core.type->has_spectra = TRUE;
  set_lanes(frame, lanes);
}

void gst_daqiri_frame_set_holes_unknown(GstDaqiriFrame *frame) {
  g_return_if_fail(frame->is_writable);
  DqFrameInfo *info = dq_frame_info_new_like(frame->core.info, 0);
  g_atomic_rc_box_release(frame->core.info);
  frame->core.info = info;
}

GstBuffer *gst_daqiri_frame_to_buffer(GstDaqiriFrame *frame, GError **error) {
  if (!finish_writing(frame, error))
    return gst_daqiri_public_result(NULL, error);
  /* Other threads may read a frame that is read-only already. */
  if (frame->is_writable)
    frame->is_writable = FALSE;
  DqFrame shared = dq_frame_share(&frame->core);
  GstBuffer *buffer = gst_daqiri_buffer_new_frame(&shared);
  /* The frame still shows these samples, so an element that works in place must copy them. */
  GST_MINI_OBJECT_FLAG_SET(gst_buffer_peek_memory(buffer, 0), GST_MEMORY_FLAG_READONLY);
  GST_BUFFER_PTS(buffer) = GST_BUFFER_DTS(buffer) = frame->pts;
  return buffer;
}

GstSample *gst_daqiri_frame_to_sample(GstDaqiriFrame *frame, GstCaps *accepted, GError **error) {
  g_autoptr(GstCaps) caps = accepted ? gst_daqiri_media_fit(accepted, frame->core.type, error)
                                     : gst_daqiri_frame_get_caps(frame);
  g_autoptr(GstBuffer) buffer = caps ? gst_daqiri_frame_to_buffer(frame, error) : NULL;
  if (!buffer || !gst_daqiri_media_mark(buffer, caps, error))
    return gst_daqiri_public_result(NULL, error);
  return gst_sample_new(buffer, caps, NULL, NULL);
}
