/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/stream-context.h"

#include "daqiri/transform.h"
#include "private/log.h"
#include "private/stats.h"

/* An atomic GRcBox, which the context's field "stream" holds. */
typedef struct {
  DqGpu *gpu;
  DqStream *stream;
} GstDaqiriSharedStream;

static void clear_shared(gpointer shared) {
  dq_stream_free(((GstDaqiriSharedStream *)shared)->stream);
}

static GstDaqiriSharedStream *ref_shared(GstDaqiriSharedStream *shared) {
  return g_atomic_rc_box_acquire(shared);
}

static void unref_shared(GstDaqiriSharedStream *shared) {
  g_atomic_rc_box_release_full(shared, clear_shared);
}

static GType gst_daqiri_shared_stream_get_type(void);
G_DEFINE_BOXED_TYPE(GstDaqiriSharedStream, gst_daqiri_shared_stream, ref_shared, unref_shared)

GstContext *gst_daqiri_stream_context_new(guint gpu, GError **error) {
  GstDaqiriSharedStream made = {.gpu = dq_gpu_require(gpu, error)};
  made.stream = made.gpu ? dq_stream_new(made.gpu, error) : NULL;
  if (!made.stream)
    return gst_daqiri_public_result(NULL, error);
  GstDaqiriSharedStream *shared = g_atomic_rc_box_dup(sizeof made, &made);
  GstContext *context = gst_context_new(GST_DAQIRI_STREAM_CONTEXT_TYPE, TRUE);
  gst_structure_set(gst_context_writable_structure(context), "gpu", G_TYPE_UINT, gpu, "stream",
                    gst_daqiri_shared_stream_get_type(), shared, NULL);
  unref_shared(shared);
  return context;
}

static const GstDaqiriSharedStream *peek_shared(GstContext *context) {
  const GValue *value =
      context ? gst_structure_get_value(gst_context_get_structure(context), "stream") : NULL;
  return value && G_VALUE_HOLDS(value, gst_daqiri_shared_stream_get_type())
             ? g_value_get_boxed(value)
             : NULL;
}

gpointer gst_daqiri_stream_context_get_stream(GstContext *context) {
  const GstDaqiriSharedStream *shared = peek_shared(context);
  g_return_val_if_fail(shared != NULL, NULL);
  return dq_stream_queue(shared->stream);
}

DqStream *gst_daqiri_stream_context_peek(GstContext *context, DqGpu *gpu) {
  const GstDaqiriSharedStream *shared = peek_shared(context);
  return shared && shared->gpu == gpu ? shared->stream : NULL;
}

static GstContext *get_own(GstElement *element, DqGpu *gpu) {
  g_autoptr(GstContext) context = gst_element_get_context(element, GST_DAQIRI_STREAM_CONTEXT_TYPE);
  return gst_daqiri_stream_context_peek(context, gpu) ? g_steal_pointer(&context) : NULL;
}

/* Returns whether to go on to the next pad. */
static gboolean ask_peer(GstElement *element, GstPad *pad, gpointer gpu) {
  g_autoptr(GstQuery) query = gst_query_new_context(GST_DAQIRI_STREAM_CONTEXT_TYPE);
  GstContext *context = NULL;
  if (gst_pad_peer_query(pad, query))
    gst_query_parse_context(query, &context);
  if (!gst_daqiri_stream_context_peek(context, gpu))
    return TRUE;
  gst_element_set_context(element, context);
  return FALSE;
}

GstContext *gst_daqiri_stream_context_find(GstElement *element, DqGpu *gpu, GError **error) {
  GstObject *object = GST_OBJECT(element);
  GstContext *context = get_own(element, gpu);
  if (!context && gst_element_foreach_pad(element, ask_peer, gpu))
    gst_element_post_message(element,
                             gst_message_new_need_context(object, GST_DAQIRI_STREAM_CONTEXT_TYPE));
  context = context ? context : get_own(element, gpu);
  GST_DAQIRI_INFO(element, "%s a CUDA stream on GPU %u", context ? "sharing" : "making",
                  gpu->ordinal);
  if (!context && (context = gst_daqiri_stream_context_new(gpu->ordinal, error))) {
    gst_element_set_context(element, context);
    gst_element_post_message(element,
                             gst_message_new_have_context(object, gst_context_ref(context)));
  }
  return context;
}

gboolean gst_daqiri_stream_context_answer(GstElement *element, GstQuery *query) {
  const char *type;
  if (GST_QUERY_TYPE(query) != GST_QUERY_CONTEXT || !gst_query_parse_context_type(query, &type) ||
      !g_str_equal(type, GST_DAQIRI_STREAM_CONTEXT_TYPE))
    return FALSE;
  g_autoptr(GstContext) context = gst_element_get_context(element, type);
  if (context)
    gst_query_set_context(query, context);
  return context != NULL;
}
