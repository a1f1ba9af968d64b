/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/recording.h"

#include "base/lock.h"
#include "formats/endings.h"
#include "private/buffer.h"
#include "private/caps.h"
#include "private/properties.h"

/* In a silence, a stop waits this long for data that had arrived before it. */
#define STOP_DELAY (250 * DQ_MILLISECOND)

/* Data that seems older than this when recording is stopped has the times of another clock. */
#define LONGEST_LAG (60 * DQ_SECOND)

typedef struct {
  gboolean is_start;
  gint64 time; /* Since 1970. */
} Order;

G_DEFINE_ABSTRACT_TYPE(GstDaqiriRecordingSink, gst_daqiri_recording_sink,
                       gst_daqiri_base_sink_get_type())

static gboolean gives_only_raw_data(GstPad *pad) {
  g_autoptr(GstCaps) caps = gst_pad_peer_query_caps(pad, NULL);
  for (guint i = 0; i < gst_caps_get_size(caps); i++) {
    const char *name = gst_structure_get_name(gst_caps_get_structure(caps, i));
    if (!g_str_has_prefix(name, "application/x-daqiri-") && !g_str_has_suffix(name, "/x-raw") &&
        !g_str_has_prefix(name, "other/tensor"))
      return FALSE;
  }
  return gst_caps_get_size(caps) > 0;
}

gboolean gst_daqiri_recording_sink_check(GstDaqiriRecordingSink *self, GError **error) {
  return dq_record_settings_check(&self->given, error) &&
         (dq_ending_check(&self->given, NULL, 0, NULL) ||
          !gives_only_raw_data(GST_BASE_SINK_PAD(self)) ||
          dq_ending_check(&self->given, NULL, 0, error));
}

gboolean gst_daqiri_recording_sink_settle(GstDaqiriRecordingSink *self, GError **error) {
  if (!gst_daqiri_recording_sink_check(self, error))
    return FALSE;
  self->has_checked_ending = self->has_waited = self->has_lost_masks = FALSE;
  self->settings = self->given;
  self->settings.format = dq_recording_format(self->given.format, self->given.location);
  self->settings.was_format_auto = self->given.format == DQ_RECORDING_AUTO;
  self->settings.read_type = gst_daqiri_caps_read_text;
  return TRUE;
}

gboolean gst_daqiri_recording_sink_open(GstDaqiriRecordingSink *self, DqDestination *destination,
                                        GError **error) {
  /* A stop that was meant for the last run must not silence this one. */
  Order *last = NULL;
  for (Order *order; (order = g_async_queue_try_pop(self->orders)); last = order)
    g_free(last);
  if (last && last->is_start)
    g_async_queue_push_front(self->orders, g_steal_pointer(&last));
  g_free(last);
  self->is_recording = !self->settings.wait_for_start;
  self->hasty_stop = 0;
  self->backlog = dq_backlog_new(&self->settings, destination, &self->parent.stats.report,
                                 gst_daqiri_post_error, self, error);
  if (self->backlog)
    gst_daqiri_timer_start(&self->timer);
  return self->backlog != NULL;
}

/* What had arrived before a stop may still be on its way here. @next is such a record, or NULL. */
static gboolean must_wait(const GstDaqiriRecordingSink *self, const Order *order,
                          const DqRecord *next) {
  if (order->is_start)
    return FALSE;
  return next ? next->time < order->time && next->time > order->time - LONGEST_LAG
              : ABS(dq_wall_time() - MAX(order->time, self->busy_time)) < STOP_DELAY;
}

/* With the lock. */
static void follow_orders(GstDaqiriRecordingSink *self, const DqRecord *next, gboolean is_last) {
  for (Order *order; (order = g_async_queue_try_pop(self->orders));) {
    if (!is_last && must_wait(self, order, next)) {
      g_async_queue_push_front(self->orders, order);
      gst_daqiri_timer_set(&self->timer, dq_now() + STOP_DELAY);
      return;
    }
    g_autofree Order *deadline = order;
    dq_backlog_trigger(self->backlog, deadline->is_start);
    if (deadline->is_start != self->is_recording)
      self->hasty_stop = deadline->is_start || next ? 0 : deadline->time;
    self->is_recording = deadline->is_start;
    self->busy_time = dq_wall_time();
  }
}

/* With the lock. A stop in a silence is put off again if @next shows that it was only a stall. */
static void review_stop(GstDaqiriRecordingSink *self, const DqRecord *next) {
  const Order stop = {FALSE, self->hasty_stop}, start = {TRUE, self->hasty_stop};
  if (self->hasty_stop && must_wait(self, &stop, next)) {
    g_async_queue_push_front(self->orders, g_memdup2(&stop, sizeof stop));
    g_async_queue_push_front(self->orders, g_memdup2(&start, sizeof start));
  }
  self->hasty_stop = 0;
}

static void flush(GstDaqiriRecordingSink *self, DqFlush how) {
  DQ_LOCK(&self->lock);
  follow_orders(self, NULL, TRUE);
  dq_backlog_flush(self->backlog, how);
}

static void follow_orders_in_time(gpointer sink) {
  GstDaqiriRecordingSink *self = sink;
  DQ_LOCK(&self->lock);
  follow_orders(self, NULL, FALSE);
}

static void give_order(GstDaqiriRecordingSink *self, gboolean is_start) {
  const Order order = {is_start, dq_wall_time()};
  g_async_queue_push(self->orders, g_memdup2(&order, sizeof order));
  gst_daqiri_timer_set(&self->timer, dq_now());
}

static void start_recording(GstDaqiriRecordingSink *self) {
  give_order(self, TRUE);
}

static void stop_recording(GstDaqiriRecordingSink *self) {
  give_order(self, FALSE);
}

static void stop(GstDaqiriBaseSink *sink) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)sink;
  gst_daqiri_timer_stop(&self->timer);
  if (self->backlog)
    flush(self, DQ_FLUSH_CUT);
  g_clear_pointer(&self->backlog, dq_backlog_free);
  g_clear_pointer(&self->caps, g_free);
}

/* The recorder's thread posts its own failure. */
static DqStatus finish(GstDaqiriBaseSink *sink, GError **error) {
  flush((GstDaqiriRecordingSink *)sink, DQ_FLUSH_END);
  return DQ_OK;
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)base;
  g_free(self->caps);
  self->caps = gst_caps_to_string(caps);
  self->expects_masks = gst_structure_has_field(gst_caps_get_structure(caps, 0), "slots");
  return TRUE;
}

static DqStatus lend_packets(GstDaqiriRecordingSink *self, GstBuffer *buffer,
                             GstDaqiriUseRecord use, gsize *progress, GError **error) {
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &self->parent.epoch, error);
  g_autoptr(DqBurst) readable = burst ? dq_burst_on_host(burst, error) : NULL;
  if (!readable)
    return DQ_FAILED;
  if (readable != burst)
    dq_report_label(&self->parent.stats.report, "memory", "staged");
  return use(self, &(DqRecord){readable->packets[0].time, readable, 0, readable->count}, progress,
             error);
}

/* Where upstream's caps did not tell at the start, the first bytes do. */
static gboolean check_ending(GstDaqiriRecordingSink *self, const DqRecord *record, GError **error) {
  const gboolean is_raw = record->info || record->bytes.gpu;
  if (self->has_checked_ending || !record->bytes.size)
    return TRUE;
  return self->has_checked_ending = dq_ending_check(&self->given, record->bytes.data,
                                                    is_raw ? 0 : record->bytes.size, error);
}

DqStatus gst_daqiri_recording_sink_lend(GstDaqiriRecordingSink *self, GstBuffer *buffer,
                                        gboolean may_use_gpu, GstDaqiriUseRecord use,
                                        gsize *progress, GError **error) {
  if (dq_recording_holds_packets(self->settings.format))
    return lend_packets(self, buffer, use, progress, error);
  const DqFrame *frame = gst_daqiri_memory_peek_frame(buffer);
  const DqFrameInfo *info = gst_daqiri_buffer_peek_frame_info(buffer);
  DqRecord record = {gst_daqiri_buffer_get_time(buffer, &self->parent.epoch),
                     .bytes = gst_daqiri_buffer_lend_frame(buffer, may_use_gpu ? frame : NULL),
                     .info = info,
                     .caps = self->caps ? self->caps : "",
                     .pts = (gint64)GST_BUFFER_PTS(buffer),
                     .discont = info && (info->discont || GST_BUFFER_IS_DISCONT(buffer))};
  if (!info && self->expects_masks && !self->has_lost_masks)
    dq_report_notice(&self->parent.stats.report, DQ_NOTICE_WARNING,
                     "The frames have lost their masks in a converter, so their holes are not "
                     "recorded. Record before it.");
  self->has_lost_masks |= !info && self->expects_masks;
  record.bytes.has_spares = record.bytes.gpu && frame && dq_frame_block(frame) &&
                            dq_pool_has_spares(dq_frame_block(frame)->pool);
  if (record.bytes.gpu)
    return check_ending(self, &record, error) ? use(self, &record, progress, error) : DQ_FAILED;
  GstMapInfo map;
  if (!gst_daqiri_buffer_map(buffer, &map, error))
    return DQ_FAILED;
  if (frame)
    dq_report_label(&self->parent.stats.report, "memory", "staged");
  record.bytes.data = map.data;
  record.bytes.size = map.size;
  /* Other buffers may come from a pool too small to lend from, or move when they are unmapped. */
  if (!info || gst_buffer_n_memory(buffer) != 1 ||
      !gst_memory_is_type(map.memory, GST_ALLOCATOR_SYSMEM))
    record.bytes.owner = NULL;
  const DqStatus status =
      check_ending(self, &record, error) ? use(self, &record, progress, error) : DQ_FAILED;
  gst_buffer_unmap(buffer, &map);
  return status;
}

static gboolean is_live(GstDaqiriRecordingSink *self) {
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean live = FALSE;
  if (gst_pad_peer_query(GST_BASE_SINK_PAD(self), query))
    gst_query_parse_latency(query, &live, NULL, NULL);
  return live;
}

/* A file that is read faster than the disk takes it only has to wait. */
static DqStatus wait_for_room(GstDaqiriRecordingSink *self, const DqRecord *record) {
  DqWaker *waker = &self->parent.waker;
  const DqStatus status =
      dq_backlog_wait(self->backlog, record, waker, self->has_waited ? DQ_NEVER : 0);
  if (status != DQ_AGAIN)
    return status;
  self->has_waited = TRUE;
  if (is_live(self))
    dq_report_notice(&self->parent.stats.report, DQ_NOTICE_WARNING,
                     "The disk has fallen behind by buffer-size=%lu bytes, so the stream must wait "
                     "and may lose packets. Raise it, or record to a faster disk.",
                     self->settings.buffer_size);
  return dq_backlog_wait(self->backlog, record, waker, DQ_NEVER);
}

DqStatus gst_daqiri_recording_sink_store(gpointer sink, const DqRecord *record, gsize *progress,
                                         GError **error) {
  GstDaqiriRecordingSink *self = sink;
  const DqStatus status = wait_for_room(self, record);
  if (status != DQ_OK)
    return status;
  DQ_LOCK(&self->lock);
  review_stop(self, record);
  follow_orders(self, record, FALSE);
  self->busy_time = dq_wall_time();
  return dq_backlog_write(self->backlog, record, error) ? DQ_OK : DQ_FAILED;
}

static void finalize(GObject *object) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)object;
  gst_daqiri_timer_clear(&self->timer);
  g_async_queue_unref(self->orders);
  g_mutex_clear(&self->lock);
  G_OBJECT_CLASS(gst_daqiri_recording_sink_parent_class)->finalize(object);
}

void gst_daqiri_add_recording_format(gpointer klass, guint offset, const char *type_name,
                                     DqRecordingFormat last) {
  static const GEnumValue formats[] = {
      {DQ_RECORDING_AUTO, "By the ending of location", "auto"},
      {DQ_RECORDING_RAW, "The bytes as they are", "raw"},
      {DQ_RECORDING_NPY, "A NumPy array, whose first axis is the frame", "npy"},
      {DQ_RECORDING_SIGMF, "SigMF's samples and metadata", "sigmf"},
      {DQ_RECORDING_PCAP, "Packets with headers and times, as pcap", "pcap"},
      {DQ_RECORDING_PCAPNG, "The same as pcapng", "pcapng"},
      {DQ_RECORDING_PACKETS, "A file for each packet", "packets"},
  };
  /* The type keeps it. */
  GEnumValue *some = g_new0(GEnumValue, last + 2);
  memcpy(some, formats, (last + 1) * sizeof *some);
  gst_daqiri_add_enum(klass, offset, "format", type_name, some, "The recording's format");
}

#define AT(member) klass, offsetof(GstDaqiriRecordingSink, given.member)

static void gst_daqiri_recording_sink_class_init(GstDaqiriRecordingSinkClass *klass) {
  klass->parent.stop = stop;
  klass->parent.finish = finish;
  GST_BASE_SINK_CLASS(klass)->set_caps = set_caps;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  gst_daqiri_add_string(AT(description), "description", NULL,
                        "Text to keep in the index, SigMF's metadata or pcapng's comment");
  gst_daqiri_add_boolean(AT(overwrite), "overwrite", FALSE, "Replace a recording that exists");
  gst_daqiri_add_uint64(AT(max_file_size), "max-file-size", 0,
                        "Begin the next file before one passes so many bytes (0: never)");
  gst_daqiri_add_uint64(AT(max_file_duration), "max-file-duration", 0,
                        "Begin the next file after so many nanoseconds of arrivals (0: never)");
  gst_daqiri_add_boolean(AT(wait_for_start), "wait-for-start", FALSE,
                         "Record nothing until the signal start-recording");
  gst_daqiri_add_uint(AT(pre_trigger_ms), "pre-trigger-ms", 0,
                      "How far back a recording reaches when it is started");
  gst_daqiri_add_uint64(AT(pre_trigger_size), "pre-trigger-size", DQ_GIB,
                        "The most bytes that are kept for that");
  gst_daqiri_add_uint64(AT(buffer_size), "buffer-size", 256 * DQ_MIB,
                        "The most bytes that wait in memory while the disk or the store stalls");
  const GSignalFlags flags = G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION;
  g_signal_new_class_handler("start-recording", G_TYPE_FROM_CLASS(klass), flags,
                             G_CALLBACK(start_recording), NULL, NULL, NULL, G_TYPE_NONE, 0);
  g_signal_new_class_handler("stop-recording", G_TYPE_FROM_CLASS(klass), flags,
                             G_CALLBACK(stop_recording), NULL, NULL, NULL, G_TYPE_NONE, 0);
}

static void gst_daqiri_recording_sink_init(GstDaqiriRecordingSink *self) {
  self->orders = g_async_queue_new_full(g_free);
  g_mutex_init(&self->lock);
  gst_daqiri_timer_init(&self->timer, follow_orders_in_time, self);
}
