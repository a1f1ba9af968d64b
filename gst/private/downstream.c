/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/downstream.h"

#include "private/cuda-memory.h"

#include "private/log.h"

#include <gst/base/gstbasetransform.h>

/* The caps may change again while a buffer is pushed again, but not this often in a row. */
#define MOST_RESENDS 8

/* A pad that has passed the refused buffer on, and drops it when it comes again. */
typedef struct {
  GstPad *pad;
  gulong probe;
} Bypass;

gboolean gst_daqiri_downstream_agrees(GstPad *srcpad) {
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(srcpad);
  g_autoptr(GstCaps) wanted = caps ? gst_pad_peer_query_caps(srcpad, NULL) : NULL;
  return caps && gst_caps_can_intersect(caps, wanted);
}

gboolean gst_daqiri_downstream_splits_lists(GstPad *srcpad) {
  g_autoptr(GstPad) peer = gst_pad_get_peer(srcpad);
  g_autoptr(GstElement) element = peer ? gst_pad_get_parent_element(peer) : NULL;
  return GST_IS_BASE_TRANSFORM(element);
}

static GstPadProbeReturn drop(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  return GST_PAD_PROBE_DROP;
}

static void add_bypass(GArray *bypasses, GstPad *pad) {
  const GstPadProbeType data = GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST;
  const Bypass bypass = {.pad = gst_object_ref(pad),
                         .probe = gst_pad_add_probe(pad, data, drop, NULL, NULL)};
  g_array_append_val(bypasses, bypass);
}

static void clear_bypass(gpointer data) {
  const Bypass *bypass = data;
  gst_pad_remove_probe(bypass->pad, bypass->probe);
  gst_object_unref(bypass->pad);
}

/* Whether a buffer may go through @element twice. A resampler or a depayloader remembers what it
 * has seen, and would give wrong samples. Behind a queue, the buffer that was refused is an earlier
 * one than the last that we pushed. */
static gboolean is_stateless(GstElement *element) {
  static const char *const names[] = {"tee", "valve", "audioconvert", "videoconvert", NULL};
  GstElementFactory *factory = gst_element_get_factory(element);
  return GST_IS_BIN(element) || (factory && g_strv_contains(names, GST_OBJECT_NAME(factory))) ||
         (GST_IS_BASE_TRANSFORM(element) &&
          gst_base_transform_is_passthrough(GST_BASE_TRANSFORM(element)));
}

static void collect_pad(const GValue *item, gpointer pads) {
  g_ptr_array_add(pads, g_value_dup_object(item));
}

/* The pads on which what enters @sinkpad goes on, in the order in which a tee pushes. */
static GPtrArray *list_outputs(GstPad *sinkpad) {
  GPtrArray *pads = g_ptr_array_new_with_free_func(gst_object_unref);
  g_autoptr(GstIterator) links = gst_pad_iterate_internal_links(sinkpad);
  while (links && gst_iterator_foreach(links, collect_pad, pads) == GST_ITERATOR_RESYNC) {
    g_ptr_array_set_size(pads, 0);
    gst_iterator_resync(links);
  }
  return pads;
}

static gboolean was_refused(gconstpointer pad, gconstpointer unused) {
  return gst_pad_get_last_flow_return(GST_PAD(pad)) == GST_FLOW_NOT_NEGOTIATED;
}

/* Follows a refusal from @srcpad to the element that made it, and bypasses the branches that were
 * served before. Returns whether pushing again gives every branch each buffer once. */
static gboolean trace_refusal(GstPad *srcpad, gboolean is_list, GArray *bypasses) {
  g_autoptr(GstPad) pad = gst_object_ref(srcpad);
  for (;;) {
    g_autoptr(GstPad) peer = gst_pad_get_peer(pad);
    if (!peer)
      return TRUE;
    g_autoptr(GstElement) element = gst_pad_get_parent_element(peer);
    g_autoptr(GPtrArray) outputs = list_outputs(peer);
    guint refused;
    if (is_list && GST_IS_BASE_TRANSFORM(element))
      return FALSE;
    if (!g_ptr_array_find_with_equal_func(outputs, NULL, was_refused, &refused))
      return TRUE;
    if (element && !is_stateless(element))
      return FALSE;
    for (guint i = 0; i < refused; i++)
      add_bypass(bypasses, outputs->pdata[i]);
    gst_object_replace((GstObject **)&pad, outputs->pdata[refused]);
  }
}

static GstFlowReturn renegotiate(GstDaqiriDownstream *self, gpointer *data) {
  const gboolean is_list = GST_IS_BUFFER_LIST(*data);
  if (gst_daqiri_downstream_agrees(self->pad))
    return GST_FLOW_OK;
  if (!self->renegotiate)
    return GST_FLOW_NOT_NEGOTIATED;
  if (!is_list) {
    *data = gst_buffer_make_writable(*data);
    gst_daqiri_cuda_memory_restore(*data);
  }
  return self->renegotiate(GST_PAD_PARENT(self->pad), is_list ? NULL : *data);
}

static GstFlowReturn push_reference(GstPad *pad, gpointer data) {
  return GST_IS_BUFFER_LIST(data) ? gst_pad_push_list(pad, gst_buffer_list_ref(data))
                                  : gst_pad_push(pad, gst_buffer_ref(data));
}

/* Right after a lost buffer it gives up, because the pads still show the flow of that earlier
 * refusal, and this one cannot be traced. */
static GstFlowReturn push_again(GstDaqiriDownstream *self, gpointer *data) {
  g_autoptr(GArray) bypasses = g_array_new(FALSE, FALSE, sizeof(Bypass));
  GstFlowReturn flow = GST_FLOW_NOT_NEGOTIATED;
  g_array_set_clear_func(bypasses, clear_bypass);
  for (guint i = 0; i < MOST_RESENDS && flow == GST_FLOW_NOT_NEGOTIATED; i++) {
    if (self->has_lost || !trace_refusal(self->pad, GST_IS_BUFFER_LIST(*data), bypasses))
      break;
    flow = renegotiate(self, data);
    if (flow != GST_FLOW_OK)
      break;
    GST_DAQIRI_INFO(GST_PAD_PARENT(self->pad),
                    "downstream refused a buffer while it changed its caps, so that is pushed "
                    "again, past %u branches that have it",
                    bypasses->len);
    flow = push_reference(self->pad, *data);
  }
  return flow;
}

/* If a buffer stays refused and downstream @wants_other_caps, the stream goes on without
 * it, after a warning. Any other refusal ends the stream. */
static GstFlowReturn tolerate_loss(GstDaqiriDownstream *self, GstFlowReturn flow,
                                   gboolean wants_other_caps) {
  self->has_lost = flow == GST_FLOW_NOT_NEGOTIATED && wants_other_caps;
  if (!self->has_lost)
    return flow;
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "A buffer was lost, because downstream changed its caps while that was on its "
                   "way, and it cannot be sent again. Change them through a capsfilter with "
                   "caps-change-mode=delayed.");
  return GST_FLOW_OK;
}

GstFlowReturn gst_daqiri_downstream_push(GstDaqiriDownstream *self, gpointer data) {
  if (G_UNLIKELY(self->has_lost)) {
    const gboolean is_list = GST_MINI_OBJECT_TYPE(data) == GST_TYPE_BUFFER_LIST;
    GST_BUFFER_FLAG_SET(is_list ? gst_buffer_list_get(data, 0) : data, GST_BUFFER_FLAG_DISCONT);
  }
  GstFlowReturn flow = push_reference(self->pad, data);
  if (G_UNLIKELY(flow == GST_FLOW_NOT_NEGOTIATED))
    flow = push_again(self, &data);
  gst_mini_object_unref(data);
  return tolerate_loss(self, flow,
                       flow == GST_FLOW_NOT_NEGOTIATED && gst_pad_needs_reconfigure(self->pad));
}

GstFlowReturn gst_daqiri_downstream_resend(GstDaqiriDownstream *self, GstBuffer *buffer) {
  gpointer data = buffer;
  const GstFlowReturn flow = push_again(self, &data);
  gst_mini_object_unref(data);
  return tolerate_loss(self, flow, TRUE);
}

void gst_daqiri_downstream_announce_latency(GstPad *srcpad) {
  GstElement *element = GST_PAD_PARENT(srcpad);
  gst_pad_push_event(srcpad,
                     gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                                          gst_structure_new_empty(GST_DAQIRI_LATENCY_EVENT)));
  gst_element_post_message(element, gst_message_new_latency(GST_OBJECT(element)));
}
