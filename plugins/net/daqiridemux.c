/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqiridemux: gives each flow a pad, without a copy. The pad src_N gets the packets of flow N.
 *
 *   gst-launch-1.0 daqirisrc location=lidar.pcap flows="udp-dst=7502;udp-dst=7503" \
 *     ! daqiridemux name=d  d.src_0 ! filesink-gds location=lidar.raw \
 *                           d.src_1 ! filesink-gds location=imu.raw
 */
#include "elements.h"

#include "base/text.h"
#include "private/downstream.h"

#include <gst/base/gstflowcombiner.h>

enum { PACKETS, BYTES, DROPPED_UNMATCHED };
static const char *const counters[] = {"packets", "bytes", "dropped-unmatched", NULL};

G_DECLARE_FINAL_TYPE(GstDaqiriFlowPad, gst_daqiri_flow_pad, GST, DAQIRI_FLOW_PAD, GstPad)
struct _GstDaqiriFlowPad {
  GstPad parent;
  guint flow;
  gboolean is_released; /* With the element's object lock. */
  /* The rest belongs to the streaming thread. */
  GstDaqiriDownstream downstream;
  gboolean has_started; /* It has been given the sticky events that came before it. */
  gboolean prerolled;
  gboolean discont; /* Its next buffer does not follow on from its last. */
};
G_DEFINE_TYPE(GstDaqiriFlowPad, gst_daqiri_flow_pad, GST_TYPE_PAD)

static void gst_daqiri_flow_pad_class_init(GstDaqiriFlowPadClass *klass) {
}

static void gst_daqiri_flow_pad_init(GstDaqiriFlowPad *self) {
  self->discont = TRUE;
}

struct _GstDaqiriDemux {
  GstElement parent;
  GstPad *sinkpad;
  GstDaqiriStats stats;
  gint64 epoch;
  /* These two need the object lock. */
  GstFlowCombiner *flows;
  guint32 last_seek; /* Its sequence number. */
};
G_DEFINE_TYPE(GstDaqiriDemux, gst_daqiri_demux, GST_TYPE_ELEMENT)

/* Each flow is a stream of its own, in the group of the stream that it came in. */
static GstEvent *new_stream_start(GstDaqiriFlowPad *pad, GstEvent *upstream) {
  const char *upstream_id;
  GstStreamFlags flags;
  guint group;
  gst_event_parse_stream_start(upstream, &upstream_id);
  gst_event_parse_stream_flags(upstream, &flags);
  g_autofree char *id = g_strdup_printf("%s/%u", upstream_id, pad->flow);
  GstEvent *event = gst_event_new_stream_start(id);
  gst_event_set_seqnum(event, gst_event_get_seqnum(upstream));
  gst_event_set_stream_flags(event, flags);
  if (gst_event_parse_group_id(upstream, &group))
    gst_event_set_group_id(event, group);
  return event;
}

/* The pad gives bursts even where upstream, such as an appsrc, has sent no caps. */
static gboolean push_sticky_event(GstPad *sinkpad, GstEvent **event, gpointer pad) {
  const GstEventType type = GST_EVENT_TYPE(*event);
  if (type > GST_EVENT_CAPS && !gst_pad_has_current_caps(pad))
    gst_pad_set_caps(pad, GST_PAD_TEMPLATE_CAPS(GST_PAD_PAD_TEMPLATE(pad)));
  gst_pad_push_event(pad, type == GST_EVENT_STREAM_START ? new_stream_start(pad, *event)
                                                         : gst_event_ref(*event));
  return TRUE;
}

/* A pad may be requested at any time. The streaming thread brings it up to date, so that no event
 * can pass it by meanwhile. */
static void start_pad(GstDaqiriDemux *self, GstDaqiriFlowPad *pad) {
  if (!pad->has_started)
    gst_pad_sticky_events_foreach(self->sinkpad, push_sticky_event, pad);
  pad->has_started = TRUE;
}

/* One buffer on its way to every pad. */
typedef struct {
  GstBuffer *buffer;
  DqBurst *burst;
  guint taken;
  GstFlowReturn flow;
} Delivery;

static GstFlowReturn push_part(GstDaqiriDemux *self, GstDaqiriFlowPad *pad, Delivery *delivery) {
  DqBurst *whole = delivery->burst;
  g_autoptr(DqBurst) part = dq_burst_new(whole->count);
  GstClockTime pts = GST_BUFFER_PTS(delivery->buffer);
  start_pad(self, pad);
  pad->discont |= whole->discont || GST_BUFFER_IS_DISCONT(delivery->buffer);
  for (guint i = 0; i < whole->count; i++)
    if (whole->packets[i].flow == pad->flow)
      dq_burst_add_from(part, whole, i);
  /* A stock sink needs a buffer or a gap before the pipeline can play, even if its flow is silent.
   */
  if (part->count == 0 && !pad->prerolled && GST_CLOCK_TIME_IS_VALID(pts))
    gst_pad_push_event(GST_PAD(pad), gst_event_new_gap(pts, 0));
  pad->prerolled = TRUE;
  if (part->count == 0)
    return GST_PAD_LAST_FLOW_RETURN(pad) == GST_FLOW_EOS ? GST_FLOW_EOS : GST_FLOW_OK;
  dq_burst_seal(part);
  part->discont = pad->discont;
  delivery->taken += part->count;
  dq_report_add(&self->stats.report, BYTES, part->bytes);
  gint64 later = part->packets[0].time - whole->packets[0].time;
  GstBuffer *buffer = gst_daqiri_buffer_new_burst(g_steal_pointer(&part));
  if (GST_CLOCK_TIME_IS_VALID(pts))
    GST_BUFFER_PTS(buffer) = GST_BUFFER_DTS(buffer) = pts + MAX(later, 0);
  const GstFlowReturn flow = gst_daqiri_downstream_push(&pad->downstream, buffer);
  pad->discont = flow != GST_FLOW_OK;
  return flow;
}

/* A pad that has been released meanwhile has no say in the flow. */
static gboolean serve_pad(GstElement *element, GstPad *pad, gpointer data) {
  GstDaqiriDemux *self = GST_DAQIRI_DEMUX(element);
  Delivery *delivery = data;
  const GstFlowReturn flow = push_part(self, GST_DAQIRI_FLOW_PAD(pad), delivery);
  GST_OBJECT_LOCK(self);
  const gboolean is_released = GST_DAQIRI_FLOW_PAD(pad)->is_released;
  delivery->flow =
      gst_flow_combiner_update_pad_flow(self->flows, pad, is_released ? GST_FLOW_NOT_LINKED : flow);
  GST_OBJECT_UNLOCK(self);
  return is_released || flow == GST_FLOW_OK || flow == GST_FLOW_EOS || flow == GST_FLOW_NOT_LINKED;
}

static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  GstDaqiriDemux *self = GST_DAQIRI_DEMUX(parent);
  DqReport *report = &self->stats.report;
  GError *error = NULL;
  g_autoptr(GstBuffer) owned = buffer;
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &self->epoch, &error);
  if (!burst)
    return gst_daqiri_flow(self, DQ_FAILED, error);
  Delivery delivery = {.buffer = owned, .burst = burst, .flow = GST_FLOW_NOT_LINKED};
  gst_element_foreach_src_pad(GST_ELEMENT(self), serve_pad, &delivery);
  dq_report_add(report, PACKETS, delivery.taken);
  if (delivery.taken < burst->count && delivery.flow == GST_FLOW_OK)
    dq_report_loss(
        report, DROPPED_UNMATCHED, burst->count - delivery.taken,
        "Packets were dropped because their flow has no pad. Link src_N for each flow id "
        "N, or leave the flow out at the source.");
  dq_report_publish(report);
  return delivery.flow;
}

static gboolean flush_pad(GstElement *element, GstPad *pad, gpointer data) {
  GST_DAQIRI_FLOW_PAD(pad)->prerolled = FALSE;
  GST_DAQIRI_FLOW_PAD(pad)->discont = TRUE;
  return TRUE;
}

static gboolean reset_pad(GstElement *element, GstPad *pad, gpointer data) {
  GST_DAQIRI_FLOW_PAD(pad)->has_started = FALSE;
  return flush_pad(element, pad, data);
}

static void reset_flows(GstDaqiriDemux *self) {
  GST_OBJECT_LOCK(self);
  gst_flow_combiner_reset(self->flows);
  GST_OBJECT_UNLOCK(self);
}

static gboolean forward_sticky_event(GstElement *element, GstPad *pad, gpointer event) {
  start_pad(GST_DAQIRI_DEMUX(element), GST_DAQIRI_FLOW_PAD(pad));
  return push_sticky_event(NULL, event, pad);
}

/* The result for a sticky event is ignored, because a branch that refuses one also refuses its next
 * buffer. */
static gboolean handle_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
    gst_daqiri_stats_post(&GST_DAQIRI_DEMUX(parent)->stats);
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) {
    gst_element_foreach_src_pad(GST_ELEMENT(parent), flush_pad, NULL);
    reset_flows(GST_DAQIRI_DEMUX(parent));
  }
  if (!GST_EVENT_IS_STICKY(event))
    return gst_pad_event_default(pad, parent, event);
  gst_element_foreach_src_pad(GST_ELEMENT(parent), forward_sticky_event, &event);
  gst_event_unref(event);
  return TRUE;
}

/* A pipeline sends a seek up every branch, and the source is to follow it once. */
static gboolean handle_upstream_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  GstDaqiriDemux *self = GST_DAQIRI_DEMUX(parent);
  if (GST_EVENT_TYPE(event) != GST_EVENT_SEEK)
    return gst_pad_event_default(pad, parent, event);
  const guint32 seqnum = gst_event_get_seqnum(event);
  GST_OBJECT_LOCK(self);
  const gboolean is_done = seqnum == self->last_seek;
  GST_OBJECT_UNLOCK(self);
  if (is_done)
    gst_event_unref(event);
  else if (!gst_pad_event_default(pad, parent, event))
    return FALSE;
  GST_OBJECT_LOCK(self);
  self->last_seek = seqnum;
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static void forget_flow(GstDaqiriDemux *self, GstPad *pad) {
  GST_OBJECT_LOCK(self);
  GST_DAQIRI_FLOW_PAD(pad)->is_released = TRUE;
  gst_flow_combiner_remove_pad(self->flows, pad);
  GST_OBJECT_UNLOCK(self);
}

static GstPad *request_pad(GstElement *element, GstPadTemplate *template, const char *name,
                           const GstCaps *caps) {
  guint64 flow = element->numsrcpads;
  if (name && !g_str_equal(name, "src_%u") &&
      !dq_text_to_number(name + strlen("src_"), G_MAXUINT16, &flow))
    return NULL;
  g_autofree char *canonical = g_strdup_printf("src_%lu", flow);
  GstPad *pad = g_object_new(gst_daqiri_flow_pad_get_type(), "name", canonical, "direction",
                             GST_PAD_SRC, "template", template, NULL);
  GST_DAQIRI_FLOW_PAD(pad)->flow = flow;
  GST_DAQIRI_FLOW_PAD(pad)->downstream =
      (GstDaqiriDownstream){.pad = pad, .report = &GST_DAQIRI_DEMUX(element)->stats.report};
  gst_pad_set_event_function(pad, handle_upstream_event);
  /* A new pad counts as flushing, which would stop a running stream. */
  GST_OBJECT_LOCK(element);
  gst_flow_combiner_add_pad(GST_DAQIRI_DEMUX(element)->flows, pad);
  gst_flow_combiner_update_pad_flow(GST_DAQIRI_DEMUX(element)->flows, pad, GST_FLOW_OK);
  GST_OBJECT_UNLOCK(element);
  if (!gst_element_add_pad(element, pad)) {
    forget_flow(GST_DAQIRI_DEMUX(element), pad);
    return NULL;
  }
  GST_DAQIRI_INFO(element, "flow %lu goes to the pad %s", flow, canonical);
  return pad;
}

static void release_pad(GstElement *element, GstPad *pad) {
  forget_flow(GST_DAQIRI_DEMUX(element), pad);
  gst_element_remove_pad(element, pad);
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstDaqiriStats *stats = &GST_DAQIRI_DEMUX(element)->stats;
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
    gst_daqiri_stats_start(stats);
    gst_element_foreach_src_pad(element, reset_pad, NULL);
    reset_flows(GST_DAQIRI_DEMUX(element));
  } else if (change == GST_STATE_CHANGE_PAUSED_TO_READY) {
    gst_daqiri_stats_stop(stats);
  }
  return GST_ELEMENT_CLASS(gst_daqiri_demux_parent_class)->change_state(element, change);
}

static void finalize(GObject *object) {
  gst_flow_combiner_free(GST_DAQIRI_DEMUX(object)->flows);
  G_OBJECT_CLASS(gst_daqiri_demux_parent_class)->finalize(object);
}

static void gst_daqiri_demux_class_init(GstDaqiriDemuxClass *klass) {
  GstElementClass *element = GST_ELEMENT_CLASS(klass);
  g_autoptr(GstCaps) caps = gst_caps_from_string(GST_DAQIRI_BURST_CAPS);
  G_OBJECT_CLASS(klass)->finalize = finalize;
  element->request_new_pad = request_pad;
  element->release_pad = release_pad;
  element->change_state = change_state;
  gst_daqiri_add_stats(klass, offsetof(GstDaqiriDemux, stats));
  gst_daqiri_add_pad_template(klass, GST_PAD_SINK, GST_DAQIRI_BURST_CAPS);
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src_%u", GST_PAD_SRC, GST_PAD_REQUEST, caps));
  gst_element_class_set_static_metadata(element, "Flow demultiplexer", "Demuxer/Network",
                                        "Gives the packets of each flow a pad", AUTHOR);
}

static void gst_daqiri_demux_init(GstDaqiriDemux *self) {
  gst_daqiri_init_element(self, G_OBJECT_GET_CLASS(self), &self->stats, counters, NULL);
  self->flows = gst_flow_combiner_new();
  self->sinkpad = gst_pad_new_from_template(
      gst_element_class_get_pad_template(GST_ELEMENT_GET_CLASS(self), "sink"), "sink");
  gst_pad_set_chain_function(self->sinkpad, chain);
  gst_pad_set_event_function(self->sinkpad, handle_event);
  gst_element_add_pad(GST_ELEMENT(self), self->sinkpad);
}
