/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* GstDaqiriTransform as an element: its properties, states, events and queries. */
#include "private/transform.h"

#include "private/frame-pool.h"
#include "private/media.h"
#include "private/source.h"
#include "private/stream-context.h"

#define CLASS(self) GST_DAQIRI_TRANSFORM_GET_CLASS(self)
/* The offset of a private member from the instance, which is negative. */
#define AT(member) klass, private_offset + (int)offsetof(GstDaqiriTransformPrivate, member)

static GstBaseTransformClass *parent_class;
static int private_offset;

GstDaqiriTransformPrivate *gst_daqiri_transform_get_private(GstDaqiriTransform *self) {
  return G_STRUCT_MEMBER_P(self, private_offset);
}

static gboolean check(GstElement *element, GError **error) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(element);
  const DqBackendChoice backend = gst_daqiri_transform_get_private(self)->backend;
  if (!CLASS(self)->process_cuda && (backend == DQ_BACKEND_CUDA || !CLASS(self)->process_cpu))
    return dq_refuse(error, "backend=cuda cannot be used: this element has no code for a GPU.");
  if (!CLASS(self)->process_cpu && backend == DQ_BACKEND_CPU)
    return dq_refuse(error, "backend=cpu cannot be used: this element has no code for the CPU.");
  return !CLASS(self)->check || CLASS(self)->check(self, error);
}

static void begin_stream(GstDaqiriTransform *self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  priv->has_begun = FALSE;
  priv->count = priv->epoch = 0;
  gst_daqiri_transform_set_flushing(self, FALSE);
  gst_daqiri_transform_start_subclass(self);
}

static void end_stream(GstDaqiriTransform *self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  /* Its thread reads the pointer, so that must stay until the thread is idle. */
  if (priv->leaky_queue)
    gst_daqiri_leaky_queue_wait(priv->leaky_queue);
  g_clear_pointer(&priv->leaky_queue, gst_daqiri_leaky_queue_free);
  gst_daqiri_transform_stop_subclass(self);
  gst_daqiri_transform_clear_output(self);
}

static gboolean stop(GstBaseTransform *base) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(base);
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  gst_daqiri_timer_stop(&priv->timer);
  end_stream(self);
  gst_daqiri_stats_stop(&priv->stats);
  gst_daqiri_frame_reader_set_caps(&priv->reader, NULL);
  return TRUE;
}

static gboolean start(GstBaseTransform *base) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(base);
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  GError *error = NULL;
  if (!gst_daqiri_prepare_properties(self, &error) || !check(GST_ELEMENT(self), &error)) {
    if (error)
      gst_daqiri_post_error(self, error);
    return FALSE;
  }
  priv->skipped = priv->revision = priv->sent_revision = 0;
  gst_daqiri_timer_start(&priv->timer);
  gst_daqiri_stats_start(&priv->stats);
  begin_stream(self);
  if (priv->has_failed)
    stop(base);
  return !priv->has_failed;
}

/* Stopping waits for the streaming thread, which may be waiting for the pool. */
static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY)
    gst_daqiri_transform_set_flushing(GST_DAQIRI_TRANSFORM(element), TRUE);
  return GST_ELEMENT_CLASS(parent_class)->change_state(element, change);
}

static void count_skipped(gpointer self) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  dq_report_set(&priv->stats.report, GST_DAQIRI_TRANSFORM_SKIPPED, ++priv->skipped);
  if (priv->skipped == 1)
    dq_report_notice(&priv->stats.report, DQ_NOTICE_INFO,
                     "Frames are left out of this preview, so as not to slow the stream. With "
                     "leaky=no it would wait.");
}

/* The subclass pushes from here, since a buffer that downstream refuses at a change of caps must be
 * sent again, which the base class would not do. A leaky element tells upstream nothing. */
static GstFlowReturn submit_input_buffer(GstBaseTransform *base, gboolean is_discont,
                                         GstBuffer *taken) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(GST_DAQIRI_TRANSFORM(base));
  g_autoptr(GstBuffer) buffer = taken;
  if (!priv->has_begun &&
      (priv->leaky == GST_DAQIRI_LEAKY_AUTO ? gst_daqiri_upstream_is_live(base->sinkpad, NULL) &&
                                                  !gst_daqiri_downstream_records(base->srcpad)
                                            : priv->leaky == GST_DAQIRI_LEAKY_YES))
    priv->leaky_queue =
        gst_daqiri_leaky_queue_new(gst_daqiri_transform_process, count_skipped, base);
  priv->has_begun = TRUE;
  if (priv->leaky_queue) {
    gst_daqiri_leaky_queue_offer(priv->leaky_queue, buffer);
    return GST_FLOW_OK;
  }
  gst_daqiri_transform_process(buffer, FALSE, base);
  return priv->output.flow;
}

static GstFlowReturn generate_output(GstBaseTransform *base, GstBuffer **buffer) {
  *buffer = NULL;
  return GST_FLOW_OK;
}

static void take_serialized_event(GstDaqiriTransform *self, GstEvent *event) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  const GstEventType type = GST_EVENT_TYPE(event);
  GstCaps *caps;
  if (priv->leaky_queue)
    gst_daqiri_leaky_queue_wait(priv->leaky_queue);
  if (type != GST_EVENT_FLUSH_STOP && type != GST_EVENT_EOS)
    gst_daqiri_transform_launch(self);
  if (type == GST_EVENT_FLUSH_STOP) {
    end_stream(self);
    begin_stream(self);
  } else if (type == GST_EVENT_CAPS) {
    gst_event_parse_caps(event, &caps);
    gst_daqiri_frame_reader_set_caps(&priv->reader, caps);
  } else if (type == GST_EVENT_SEGMENT) {
    gst_event_copy_segment(event, &GST_BASE_TRANSFORM(self)->segment);
  } else if (type == GST_EVENT_EOS || gst_event_has_name(event, GST_DAQIRI_DRAIN_EVENT)) {
    const GstFlowReturn told = priv->leaky_queue ? GST_FLOW_OK : priv->output.flow;
    gst_daqiri_transform_drain(self);
    gst_daqiri_output_check_end(&priv->output, told);
  }
  if (type == GST_EVENT_EOS)
    gst_daqiri_stats_post(&priv->stats);
}

static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(base);
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START)
    gst_daqiri_transform_set_flushing(self, TRUE);
  if (!GST_EVENT_IS_SERIALIZED(event))
    return parent_class->sink_event(base, event);
  take_serialized_event(self, event);
  return gst_daqiri_output_take_event(&gst_daqiri_transform_get_private(self)->output, event) ||
         parent_class->sink_event(base, event);
}

/* Any input may give any output. */
static GstCaps *transform_caps(GstBaseTransform *base, GstPadDirection direction, GstCaps *caps,
                               GstCaps *filter) {
  g_autoptr(GstCaps) all =
      gst_pad_get_pad_template_caps(direction == GST_PAD_SINK ? base->srcpad : base->sinkpad);
  return filter ? gst_caps_intersect_full(filter, all, GST_CAPS_INTERSECT_FIRST)
                : g_steal_pointer(&all);
}

/* If host frames will be uploaded, upstream is offered pinned memory, which the GPU reads while the
 * CPU goes on. */
static void propose_pool(GstDaqiriTransform *self, GstQuery *query) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  const gboolean uploads = priv->backend == DQ_BACKEND_CUDA || !CLASS(self)->process_cpu;
  DqGpu *gpu = uploads ? dq_gpu_get(priv->ordinal, NULL) : NULL;
  gst_daqiri_frame_pool_propose(
      query, (DqMemory){.kind = gpu ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST, .node = -1, .gpu = gpu});
}

static gboolean handle_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(base);
  if (gst_daqiri_stream_context_answer(GST_ELEMENT(self), query) ||
      gst_daqiri_cuda_memory_answer_query(GST_ELEMENT(self), query))
    return TRUE;
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
    propose_pool(self, query);
    return TRUE;
  }
  /* Downstream cannot pull, even if upstream would allow it. */
  if (GST_QUERY_TYPE(query) == GST_QUERY_SCHEDULING || !parent_class->query(base, direction, query))
    return FALSE;
  gst_daqiri_output_add_latency(&gst_daqiri_transform_get_private(self)->output, query);
  return TRUE;
}

static gboolean apply_change(GstElement *element, GError **error) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(element);
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private(self);
  if (!CLASS(self)->apply_change)
    return TRUE;
  if (priv->gpu)
    priv->gpu->ops->enter(priv->gpu);
  const gboolean is_changed = CLASS(self)->apply_change(self, error);
  if (priv->gpu)
    priv->gpu->ops->leave(priv->gpu);
  priv->revision += is_changed;
  return is_changed;
}

static gboolean prepare_change(GstElement *element, GParamSpec *spec, const GValue *value,
                               GError **error) {
  GstDaqiriTransform *self = GST_DAQIRI_TRANSFORM(element);
  return !CLASS(self)->prepare_change || CLASS(self)->prepare_change(self, spec, value, error);
}

void gst_daqiri_transform_class_install_property(GstDaqiriTransformClass *klass, gsize offset,
                                                 GParamSpec *spec) {
  g_return_if_fail(offset >= sizeof(GstDaqiriTransform) && offset <= G_MAXINT);
  const char *name = g_intern_string(spec->name);
  const gboolean may_change = (spec->flags & GST_PARAM_MUTABLE_PLAYING) != 0;
  gst_daqiri_add_property(klass, (int)offset, spec);
  if (may_change)
    gst_daqiri_allow_changes(klass, name, apply_change);
}

void gst_daqiri_transform_class_allow_leaking(GstDaqiriTransformClass *klass) {
  static const GEnumValue choices[] = {
      {GST_DAQIRI_LEAKY_AUTO, "If the stream is live, and the result is not recorded", "auto"},
      {GST_DAQIRI_LEAKY_YES, "Upstream never waits", "yes"},
      {GST_DAQIRI_LEAKY_NO, "Every frame is used", "no"},
      {0},
  };
  gst_daqiri_add_enum(AT(leaky), "leaky", "GstDaqiriLeaky", choices,
                      "Work on a thread of its own, and skip frames while that is busy");
}

static void finalize(GObject *object) {
  gst_daqiri_timer_clear(&gst_daqiri_transform_get_private((gpointer)object)->timer);
  G_OBJECT_CLASS(parent_class)->finalize(object);
}

static void class_init(gpointer klass, gpointer data) {
  static const GEnumValue backends[] = {
      {DQ_BACKEND_AUTO, "The GPU for frames in device memory", "auto"},
      {DQ_BACKEND_CUDA, "The GPU, or an error", "cuda"},
      {DQ_BACKEND_CPU, "The CPU", "cpu"},
      {0},
  };
  GstBaseTransformClass *base = klass;
  parent_class = g_type_class_peek_parent(klass);
  g_type_class_adjust_private_offset(klass, &private_offset);
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  base->start = start;
  base->stop = stop;
  base->submit_input_buffer = submit_input_buffer;
  base->generate_output = generate_output;
  base->sink_event = sink_event;
  base->transform_caps = transform_caps;
  base->query = handle_query;
  gst_daqiri_add_pad_template(klass, GST_PAD_SINK, GST_DAQIRI_MEDIA_CAPS);
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_OUTPUT_CAPS);
  gst_daqiri_add_stats(AT(stats));
  gst_daqiri_add_enum(AT(backend), "backend", "GstDaqiriBackend", backends,
                      "Where frames are processed");
  gst_daqiri_add_uint(AT(ordinal), "gpu", 0,
                      "The CUDA device to which frames in host memory are uploaded");
}

/* GObject tells this function the final class, whose properties get their defaults here. */
static void instance_init(GTypeInstance *instance, gpointer klass) {
  GstDaqiriTransformPrivate *priv = gst_daqiri_transform_get_private((gpointer)instance);
  const char *const *own = ((GstDaqiriTransformClass *)klass)->counters;
  priv->counters[GST_DAQIRI_TRANSFORM_FRAMES] = "frames";
  priv->counters[GST_DAQIRI_TRANSFORM_SKIPPED] = "skipped";
  for (guint i = GST_DAQIRI_TRANSFORM_COUNTERS; own && *own && i < DQ_MAX_COUNTERS; i++)
    priv->counters[i] = *own++;
  gst_daqiri_set_check(klass, check);
  gst_daqiri_init_element(instance, klass, &priv->stats, priv->counters, NULL);
  gst_daqiri_changes_init(&priv->changes, instance, NULL);
  priv->changes.prepare = prepare_change;
  gst_daqiri_timer_init(&priv->timer, gst_daqiri_transform_launch_late, instance);
  priv->output.downstream = (GstDaqiriDownstream){.pad = GST_BASE_TRANSFORM_SRC_PAD(instance),
                                                  .report = &priv->stats.report,
                                                  .renegotiate = gst_daqiri_transform_renegotiate};
  gst_base_transform_set_passthrough(GST_BASE_TRANSFORM(instance), FALSE);
}

GType gst_daqiri_transform_get_type(void) {
  static gsize type;
  if (g_once_init_enter(&type)) {
    const GType made = g_type_register_static_simple(
        GST_TYPE_BASE_TRANSFORM, "GstDaqiriTransform", sizeof(GstDaqiriTransformClass), class_init,
        sizeof(GstDaqiriTransform), instance_init, G_TYPE_FLAG_ABSTRACT);
    private_offset = g_type_add_instance_private(made, sizeof(GstDaqiriTransformPrivate));
    g_once_init_leave(&type, made);
  }
  return type;
}
