/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* cudareorder: bursts to dense frames with a mask, converting samples, on the GPU or the CPU.
 *
 *   gst-launch-1.0 daqirisrc location=audio.pcap \
 *     ! cudareorder sequence=u16be@2 payload-offset=12 packets-per-frame=50 \
 *     ! filesink-gds location=run.raw
 */
#include "elements.h"

#include "reorder/reorder.h"

#include <math.h>

/* Bursts that are batched for the GPU wait this long for the next one. */
#define CATCH_UP (200 * DQ_MICROSECOND)
/* If a timeout is handled this late, the process has stood still, and the stream may not have. */
#define STALL (100 * DQ_MILLISECOND)
#define LONGEST_LATENCY (3600 * GST_SECOND)

struct _GstCudaReorder {
  GstDaqiriFilter parent;
  DqReorderSettings settings;
  GstDaqiriConfig config;

  DqReorder *reorder;
  GstCaps *caps;
  guint announced_size;    /* The packet size that the caps are for. 0: they must be negotiated. */
  gboolean is_stock_media; /* The caps are audio, video or tensors. */
  GstClockTime duration;   /* Of a frame, where the sample rate is known. */

  gboolean asked_live, is_live, was_paused;
  gint64 upstream_latency;
  gint64 seen_data; /* The value of dq_reorder_last_data() that @idle_since goes by. */
  /* These two are on the clock of the timeouts. */
  gint64 last_burst;
  gint64 idle_since;  /* The last data, or the end of a pause after it. DQ_NEVER before any data. */
  guint idle_handled; /* A bit for each DqIdle that has been acted on since then. */
};
G_DEFINE_TYPE(GstCudaReorder, gst_cuda_reorder, gst_daqiri_filter_get_type())

static guint packet_size(const GstCudaReorder *self) {
  return dq_reorder_layout(self->reorder)->in_size[DQ_SLOT_FULL];
}

static void negotiate(GstCudaReorder *self) {
  const DqFrameType type = dq_reorder_frame_type(self->reorder);
  GError *error = NULL;
  self->announced_size = packet_size(self);
  gst_caps_take(&self->caps, gst_daqiri_media_negotiate(self->parent.srcpad, &type, &error));
  if (!self->caps) {
    self->parent.output.flow = gst_daqiri_flow(self, DQ_FAILED, error);
    return;
  }
  gst_daqiri_output_set_caps(&self->parent.output, gst_caps_ref(self->caps));
  self->is_stock_media =
      !gst_structure_has_name(gst_caps_get_structure(self->caps, 0), GST_DAQIRI_FRAME_CAPS);
  const double seconds = dq_frame_type_duration(&type);
  self->duration = seconds > 0 && seconds < 1e9 ? (GstClockTime)llround(seconds * GST_SECOND)
                                                : GST_CLOCK_TIME_NONE;
  /* A frame's time is that of its first packet, and it is complete one frame later. */
  if (gst_daqiri_output_set_latency(&self->parent.output,
                                    seconds > 0 ? MIN(self->duration, LONGEST_LATENCY) : 0))
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
}

static void mark(GstCudaReorder *self, GstBuffer *buffer) {
  GError *error = NULL;
  if (self->caps && self->parent.output.flow != GST_FLOW_ERROR &&
      !gst_daqiri_media_mark(buffer, self->caps, &error))
    self->parent.output.flow = gst_daqiri_flow(self, DQ_FAILED, error);
}

static gboolean deliver(DqFrame *frame, gpointer user_data) {
  GstCudaReorder *self = user_data;
  GstDaqiriFilter *filter = user_data;
  if (self->announced_size != packet_size(self) ||
      (self->caps && gst_daqiri_output_needs_caps(&filter->output)))
    negotiate(self);
  const gint64 time = frame->info->time;
  GstBuffer *buffer = gst_daqiri_buffer_new_frame(frame);
  if (self->is_stock_media)
    mark(self, buffer);
  GST_BUFFER_DURATION(buffer) = self->duration;
  gst_daqiri_filter_stamp(filter, buffer, time);
  gst_daqiri_output_push(&filter->output, buffer);
  return filter->output.flow != GST_FLOW_FLUSHING;
}

static void renegotiate(GstDaqiriFilter *filter, GstBuffer *buffer) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  negotiate(self);
  mark(self, buffer);
  GST_BUFFER_DURATION(buffer) = self->duration;
}

static gboolean start(GstDaqiriFilter *filter, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  self->asked_live = self->is_live = FALSE;
  self->announced_size = self->idle_handled = 0;
  self->upstream_latency = self->seen_data = 0;
  self->idle_since = DQ_NEVER;
  self->reorder =
      dq_reorder_new(&self->settings, &filter->stats.report, &filter->waker, deliver, self, error);
  GST_OBJECT_LOCK(self);
  filter->gpu = self->reorder ? dq_reorder_gpu(self->reorder) : NULL;
  GST_OBJECT_UNLOCK(self);
  return self->reorder != NULL;
}

static void stop(GstDaqiriFilter *filter) {
  g_clear_pointer(&GST_CUDA_REORDER(filter)->reorder, dq_reorder_free);
  gst_clear_caps(&GST_CUDA_REORDER(filter)->caps);
}

/* How long after the last data that step is due, or DQ_NEVER. The time for which upstream gathers a
 * burst is no silence, so its latency is added.
 *
 * Only a live stream falls silent: a file must give the same frames however slowly it is read. But
 * a source that is not live may be a program that waits for its first frame, so the probe of the
 * first packets ends after a while there too. */
static gint64 idle_time(const GstCudaReorder *self, DqIdle idle) {
  const gint64 timeout = self->settings.timeout_us * DQ_MICROSECOND;
  if (self->idle_handled & 1U << idle || self->idle_since == DQ_NEVER ||
      (idle == DQ_IDLE_TIMEOUT && !timeout))
    return DQ_NEVER;
  if (!self->is_live)
    return idle == DQ_IDLE_LULL && !dq_reorder_layout(self->reorder) ? DQ_QUIET_TIMEOUT : DQ_NEVER;
  return self->upstream_latency + (idle == DQ_IDLE_LULL    ? DQ_PROBE_TIME
                                   : idle == DQ_IDLE_QUIET ? DQ_QUIET_TIMEOUT
                                                           : timeout);
}

static DqIdle next_idle(const GstCudaReorder *self) {
  DqIdle next = DQ_IDLE_LULL;
  for (DqIdle idle = DQ_IDLE_QUIET; idle <= DQ_IDLE_TIMEOUT; idle++)
    next = idle_time(self, idle) < idle_time(self, next) ? idle : next;
  return next;
}

static gint64 idle_deadline(const GstCudaReorder *self) {
  const gint64 time = idle_time(self, next_idle(self));
  return time == DQ_NEVER ? DQ_NEVER : self->idle_since + time;
}

static void restart_idle_time(GstCudaReorder *self, gint64 now) {
  self->idle_since = now;
  self->idle_handled = 0;
}

static void set_deadline(GstCudaReorder *self, gint64 now) {
  if (dq_reorder_last_data(self->reorder) != self->seen_data) {
    self->seen_data = dq_reorder_last_data(self->reorder);
    restart_idle_time(self, now);
  }
  gst_daqiri_filter_set_deadline(&self->parent, dq_reorder_is_behind(self->reorder)
                                                    ? self->last_burst + CATCH_UP
                                                    : idle_deadline(self));
}

/* A live source sends its first event once it listens, so the first call marks that time. */
static void query_upstream(GstCudaReorder *self) {
  GstClockTime latency = 0;
  const gboolean is_live = gst_daqiri_upstream_is_live(self->parent.sinkpad, &latency);
  if (is_live)
    self->upstream_latency = (gint64)MIN(latency, LONGEST_LATENCY);
  if (self->asked_live)
    return;
  self->asked_live = TRUE;
  self->is_live = is_live;
  GST_DAQIRI_INFO(self, "upstream is %s",
                  is_live ? "live, so frames also leave after a silence"
                          : "not live, so no frame times out");
  if (is_live)
    dq_reorder_listen(self->reorder);
}

static DqStatus process(GstDaqiriFilter *filter, DqBurst *burst, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  if (!self->asked_live)
    query_upstream(self);
  self->was_paused = FALSE;
  const DqStatus status = dq_reorder_push(self->reorder, burst, error);
  self->last_burst = gst_daqiri_filter_now(filter);
  set_deadline(self, self->last_burst);
  return status;
}

static DqStatus drain(GstDaqiriFilter *filter, gboolean end, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  if (end) {
    gst_daqiri_filter_set_deadline(filter, DQ_NEVER);
    return dq_reorder_end(self->reorder, error);
  }
  /* The event may be one that announces another latency. */
  if (!self->asked_live || self->is_live)
    query_upstream(self);
  const DqStatus status = dq_reorder_catch_up(self->reorder, error);
  set_deadline(self, gst_daqiri_filter_now(filter));
  return status;
}

static DqStatus expire(GstDaqiriFilter *filter, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(filter);
  const gboolean was_paused = self->was_paused;
  const DqIdle idle = next_idle(self);
  const gint64 now = gst_daqiri_filter_now(filter), deadline = idle_deadline(self);
  DqStatus status = DQ_OK;
  GST_OBJECT_LOCK(self);
  self->was_paused = self->is_live && GST_STATE(self) != GST_STATE_PLAYING;
  GST_OBJECT_UNLOCK(self);
  if (dq_reorder_is_behind(self->reorder)) {
    status = dq_reorder_catch_up(self->reorder, error);
  } else if (now >= deadline && idle != DQ_IDLE_LULL &&
             (self->was_paused || was_paused || now - deadline > STALL)) {
    /* Packets may be waiting in the socket, so this was no silence of the stream. */
    GST_DAQIRI_DEBUG(self, "the pipeline was paused or stalled, so the silence is counted anew");
    self->idle_since = now;
  } else if (now >= deadline) {
    GST_DAQIRI_DEBUG(self, "no data for %" GST_TIME_FORMAT, GST_TIME_ARGS(now - self->idle_since));
    self->idle_handled |= 1U << idle;
    status = dq_reorder_idle(self->reorder, idle, error);
  }
  set_deadline(self, gst_daqiri_filter_now(filter));
  return status;
}

/* The silence is counted from the change on, so that a shorter timeout is never overdue at once. */
static gboolean apply_timeout(GstElement *element, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(element);
  const gint64 now = gst_daqiri_filter_now(&self->parent);
  if (self->idle_since != DQ_NEVER)
    restart_idle_time(self, now);
  set_deadline(self, now);
  return TRUE;
}

/* The next frame that leaves gets the new caps, unless downstream would refuse them. */
static gboolean apply_frequency(GstElement *element, GError **error) {
  GstCudaReorder *self = GST_CUDA_REORDER(element);
  if (!self->caps)
    return TRUE;
  const DqFrameType type = dq_reorder_frame_type(self->reorder);
  g_autoptr(GstCaps) caps = gst_daqiri_media_negotiate(self->parent.srcpad, &type, error);
  if (caps)
    self->announced_size = 0;
  return caps != NULL;
}

static gboolean check(GstElement *element, GError **error) {
  return dq_reorder_check(&GST_CUDA_REORDER(element)->settings, error);
}

#define AT(member) klass, offsetof(GstCudaReorder, settings.member)

static void add_header_properties(gpointer klass) {
  static const GEnumValue origins[] = {
      {DQ_ORIGIN_ZERO, "Frame k holds slots kN to kN+N-1", "zero"},
      {DQ_ORIGIN_FIRST, "The first packet is slot 0", "first"},
      {0},
  };
  static const GEnumValue bases[] = {
      {DQ_OFFSETS_PAYLOAD, "From the payload", "payload"},
      {DQ_OFFSETS_LINK, "From the Ethernet header", "link"},
      {0},
  };
  gst_daqiri_add_string(AT(match), "match", NULL,
                        "Tests that a data packet passes, separated by commas: FIELD=N, length=N. "
                        "A field is uBITS[be|le]@BYTE[.LOW-HIGH]");
  gst_daqiri_add_string(
      AT(sequence), "sequence", NULL,
      "The counter or timestamp: a field, or FIELD*K+FIELD (none: arrival order)");
  gst_daqiri_add_string(AT(sequence_step), "sequence-step", "1",
                        "Its advance from slot to slot: an exact decimal, A/B, or auto");
  gst_daqiri_add_uint64(AT(sequence_modulus), "sequence-modulus", 0,
                        "Where it wraps (0: at the width of a single field)");
  gst_daqiri_add_uint64(AT(sequence_base), "sequence-base", 0, "Its value at slot 0");
  gst_daqiri_add_enum(AT(origin), "origin", "GstCudaReorderOrigin", origins, "Where frames begin");
  gst_daqiri_add_string(AT(frame), "frame", NULL,
                        "A field that numbers frames; sequence is then the place within one");
  gst_daqiri_add_string(AT(byte_offset), "byte-offset", NULL,
                        "With frame: a field that gives the place in bytes");
  gst_daqiri_add_string(
      AT(time), "time", NULL,
      "A timestamp beside the counter, which shows samples that the sender left out");
  gst_daqiri_add_string(
      AT(packet_count), "packet-count", NULL,
      "With sparse: a field that counts each lane's packets, and so shows their loss");
  gst_daqiri_add_string(AT(lane), "lane", NULL, "A field that tells channels apart");
  gst_daqiri_add_string(AT(lanes), "lanes", NULL, "Its values, in order: 0-7, or 12,20,140");
  gst_daqiri_add_uint(AT(payload_offset), "payload-offset", 0, "Bytes before the samples");
  gst_daqiri_add_string(AT(header_length), "header-length", NULL,
                        "FIELD or FIELD*K: more bytes before the samples, as each packet says");
  gst_daqiri_add_uint(AT(trailer_size), "trailer-size", 0, "Bytes after the samples");
  gst_daqiri_add_enum(AT(offset_base), "offset-base", "GstCudaReorderOffsetBase", bases,
                      "Where fields and payload-offset count from");
}

static void add_frame_properties(gpointer klass) {
  static const GEnumValue layouts[] = {
      {DQ_LANES_INTERLEAVED, "The lane varies fastest", "interleaved"},
      {DQ_LANES_PLANAR, "The lane varies slowest", "planar"},
      {0},
  };
  gst_daqiri_add_uint(AT(packets_per_frame), "packets-per-frame", 1024, "Slots a frame and lane");
  gst_daqiri_add_enum(AT(lane_layout), "lane-layout", "GstCudaReorderLaneLayout", layouts,
                      "The order of a frame's slots");
  gst_daqiri_add_uint(AT(payload_size), "payload-size", 0,
                      "Sample bytes a slot (0: as in most of the first packets)");
  gst_daqiri_add_uint(AT(first_size), "first-size", 0,
                      "Sample bytes of a frame's first packet, where that is shorter");
  gst_daqiri_add_uint64(AT(frame_size), "frame-size", 0,
                        "Input sample bytes a frame, where its last packet is shorter");
  gst_daqiri_add_string(AT(input_format), "input-format", NULL,
                        "s or u, 1 to 32 bits, and above 8 bits be or le");
  gst_daqiri_add_string(AT(output_format), "output-format", NULL,
                        "f16, bf16, f32, f64, u8, u16, s16 or s32 (none: bytes are untouched)");
  gst_daqiri_add_double(AT(bias), "bias", 0, "A sample becomes (value + bias) x scale");
  gst_daqiri_add_double(AT(scale), "scale", 1, "A sample becomes (value + bias) x scale");
  gst_daqiri_add_string(AT(levels), "levels", NULL,
                        "The value of each code of up to 4 bits, separated by commas");
  gst_daqiri_add_boolean(AT(complex_samples), "complex", FALSE, "Samples are I/Q pairs");
  gst_daqiri_add_uint(AT(channels), "channels", 1,
                      "Signals that alternate sample by sample, as in audio");
  gst_daqiri_add_string(AT(shape), "shape", NULL, "A frame's axes, slowest first: 512x1024");
  gst_daqiri_add_double(AT(sample_rate), "sample-rate", 0,
                        "Samples a second and lane (0: unknown)");
  gst_daqiri_add_double(AT(frequency), "frequency", 0, "The centre frequency in Hz (0: unknown)");
}

static void add_sequencing_properties(gpointer klass) {
  static const GEnumValue policies[] = {
      {DQ_INCOMPLETE_FILL, "Its holes are zero", "fill"},
      {DQ_INCOMPLETE_DROP, "It is left out", "drop"},
      {0},
  };
  static const GEnumValue backends[] = {
      {DQ_BACKEND_AUTO, "The GPU if there is one", "auto"},
      {DQ_BACKEND_CUDA, "The GPU, or an error", "cuda"},
      {DQ_BACKEND_CPU, "The CPU", "cpu"},
      {0},
  };
  gst_daqiri_add_string(AT(shard), "shard", NULL,
                        "K/N: keep only the frames whose number leaves K when divided by N");
  gst_daqiri_add_uint(AT(window), "window", 0, "Frames open at once (0: four, and more as needed)");
  gst_daqiri_add_boolean(AT(sparse), "sparse", FALSE,
                         "The sensor leaves slots out on purpose, so holes are no loss");
  gst_daqiri_add_enum(AT(incomplete), "incomplete", "GstCudaReorderIncomplete", policies,
                      "What becomes of a frame with missing packets");
  gst_daqiri_add_uint(AT(max_gap), "max-gap", 64, "Frames lost outright that are still filled");
  gst_daqiri_add_uint(AT(resync_after), "resync-after", 0,
                      "So many late or duplicate packets in a row mean that the sender restarted "
                      "(0: decide by their times and bytes alone)");
  gst_daqiri_add_uint(AT(timeout_us), "timeout-us", 0,
                      "Open frames leave after this much silence in a live stream (0: after a "
                      "second, but for the one that a continuous stream was filling)");
  gst_daqiri_add_enum(AT(backend), "backend", "GstCudaReorderBackend", backends,
                      "Where frames are built; the bytes are the same");
  gst_daqiri_add_uint(AT(gpu), "gpu", 0, "The CUDA device");
}

static void set_ranges(gpointer klass) {
  gst_daqiri_set_range(klass, "payload-offset", 0, DQ_MAX_OFFSET);
  gst_daqiri_set_range(klass, "trailer-size", 0, DQ_MAX_OFFSET);
  gst_daqiri_set_range(klass, "packets-per-frame", 1, DQ_MAX_SLOTS);
  gst_daqiri_set_range(klass, "payload-size", 0, DQ_MAX_PAYLOAD);
  gst_daqiri_set_range(klass, "first-size", 0, DQ_MAX_PAYLOAD);
  gst_daqiri_set_range(klass, "frame-size", 0, DQ_MAX_FRAME);
  gst_daqiri_set_range(klass, "bias", -DQ_MAX_REAL, DQ_MAX_REAL);
  gst_daqiri_set_range(klass, "scale", -DQ_MAX_REAL, DQ_MAX_REAL);
  gst_daqiri_set_range(klass, "sample-rate", 0, DQ_MAX_REAL);
  gst_daqiri_set_range(klass, "frequency", -DQ_MAX_REAL, DQ_MAX_REAL);
  gst_daqiri_set_range(klass, "window", 0, DQ_MAX_WINDOW);
  gst_daqiri_set_range(klass, "max-gap", 0, DQ_MAX_GAP);
  gst_daqiri_set_range(klass, "resync-after", 0, DQ_MAX_RESYNC_AFTER);
}

static void gst_cuda_reorder_class_init(GstCudaReorderClass *klass) {
  GstDaqiriFilterClass *filter = &klass->parent_class;
  filter->counters = dq_reorder_counters;
  filter->start = start;
  filter->stop = stop;
  filter->process = process;
  filter->drain = drain;
  filter->expire = expire;
  filter->renegotiate = renegotiate;
  gst_daqiri_set_check(klass, check);
  gst_daqiri_add_config(klass, offsetof(GstCudaReorder, config), DQ_PART_REORDER);
  add_header_properties(klass);
  add_frame_properties(klass);
  add_sequencing_properties(klass);
  set_ranges(klass);
  gst_daqiri_allow_changes(klass, "timeout-us", apply_timeout);
  gst_daqiri_allow_changes(klass, "frequency", apply_frequency);
  gst_daqiri_allow_changes(klass, "max-gap", NULL);
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_OUTPUT_CAPS);
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Packet reorderer", "Filter/Network",
      "Puts packets in order as frames and converts their samples, on a GPU or the CPU", AUTHOR);
}

static void gst_cuda_reorder_init(GstCudaReorder *self) {
}
