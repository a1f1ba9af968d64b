/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/poster.h"

#include "private/stats.h"

struct _GstDaqiriRdmaCompletionQueue {
  GObject parent;
  DqRings *rings;
};
G_DEFINE_TYPE(GstDaqiriRdmaCompletionQueue, gst_daqiri_rdma_completion_queue, G_TYPE_OBJECT)

struct _GstDaqiriRdmaPoster {
  GObject parent;
  DqPoster *core;
};
G_DEFINE_TYPE(GstDaqiriRdmaPoster, gst_daqiri_rdma_poster, G_TYPE_OBJECT)

static gboolean translate_error(gboolean done, GError **error) {
  if (error)
    gst_daqiri_translate_error(*error);
  return done;
}

static void finalize_queue(GObject *object) {
  g_clear_pointer(&GST_DAQIRI_RDMA_COMPLETION_QUEUE(object)->rings, dq_rings_unref);
  G_OBJECT_CLASS(gst_daqiri_rdma_completion_queue_parent_class)->finalize(object);
}

static void gst_daqiri_rdma_completion_queue_class_init(GstDaqiriRdmaCompletionQueueClass *klass) {
  G_OBJECT_CLASS(klass)->finalize = finalize_queue;
}

static void gst_daqiri_rdma_completion_queue_init(GstDaqiriRdmaCompletionQueue *self) {
}

GstDaqiriRdmaCompletionQueue *gst_daqiri_rdma_completion_queue_new(int gpu, guint depth,
                                                                   GError **error) {
  DqGpu *device = gpu < 0 ? NULL : dq_gpu_get(gpu, error);
  if (gpu >= 0 && !device)
    g_prefix_error(error, "Kernels cannot post from GPU %d (give -1 for host code alone): ", gpu);
  DqRings *rings = gpu < 0 || device ? dq_rings_new_completions(device, depth, error) : NULL;
  if (!translate_error(rings != NULL, error))
    return NULL;
  GstDaqiriRdmaCompletionQueue *self = g_object_new(GST_TYPE_DAQIRI_RDMA_COMPLETION_QUEUE, NULL);
  self->rings = rings;
  return self;
}

static void finalize_poster(GObject *object) {
  dq_poster_free(GST_DAQIRI_RDMA_POSTER(object)->core);
  G_OBJECT_CLASS(gst_daqiri_rdma_poster_parent_class)->finalize(object);
}

static void gst_daqiri_rdma_poster_class_init(GstDaqiriRdmaPosterClass *klass) {
  G_OBJECT_CLASS(klass)->finalize = finalize_poster;
}

static void gst_daqiri_rdma_poster_init(GstDaqiriRdmaPoster *self) {
  self->core = dq_poster_new();
}

DqPoster *gst_daqiri_poster_core(GstDaqiriRdmaPoster *self) {
  return self->core;
}

gboolean gst_daqiri_rdma_poster_configure(GstDaqiriRdmaPoster *self,
                                          GstDaqiriRdmaCompletionQueue *completions, guint depth,
                                          gsize memory_size, gboolean on_device, GError **error) {
  g_return_val_if_fail(GST_IS_DAQIRI_RDMA_POSTER(self), FALSE);
  g_return_val_if_fail(GST_IS_DAQIRI_RDMA_COMPLETION_QUEUE(completions) && completions->rings,
                       FALSE);
  return translate_error(
      dq_poster_configure(self->core, completions->rings, depth, memory_size, on_device, error),
      error);
}

gboolean gst_daqiri_rdma_poster_start(GstDaqiriRdmaPoster *self, GError **error) {
  g_return_val_if_fail(GST_IS_DAQIRI_RDMA_POSTER(self), FALSE);
  return translate_error(dq_poster_start(self->core, error), error);
}

gboolean gst_daqiri_rdma_poster_get_handle(GstDaqiriRdmaPoster *self, guint layout,
                                           GstDaqiriRdmaHandle *handle, GError **error) {
  g_return_val_if_fail(GST_IS_DAQIRI_RDMA_POSTER(self) && handle, FALSE);
  return translate_error(layout == GST_DAQIRI_RDMA_LAYOUT
                             ? dq_poster_get_handle(self->core, handle, error)
                             : dq_refuse(error,
                                         "This library has no handle of layout %u. Pass "
                                         "GST_DAQIRI_RDMA_LAYOUT, or update gst-daqiri.",
                                         layout),
                         error);
}

gboolean gst_daqiri_rdma_poster_stop(GstDaqiriRdmaPoster *self, GError **error) {
  g_return_val_if_fail(GST_IS_DAQIRI_RDMA_POSTER(self), FALSE);
  return translate_error(dq_poster_stop(self->core, error), error);
}
