/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/recording.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "dsp/compress/chunker.h"
#include "private/buffer.h"
#include "private/caps.h"
#include "private/downstream.h"
#include "private/output.h"
#include "private/properties.h"

/* In a silence, a stop waits this long for data that had arrived before it. */
#define STOP_DELAY (250 * DQ_MILLISECOND)

/* Data that seems older than this when recording is stopped, and older than its start, has the
 * times of another clock. */
#define LONGEST_LAG (60 * DQ_SECOND)

/* Somebody waits for a change of location, so that waits no longer than this for a stream that
 * lags. It never overtakes a stop, though: the end of one scan would then begin the next file. */
#define LONGEST_RELOCATION_DELAY (2 * DQ_SECOND)

typedef struct {
  gboolean is_start;
  gint64 time;              /* Since 1970. */
  DqRelocation *relocation; /* With this, it is neither a start nor a stop. */
} Trigger;

/* A relocation that a thread waits for. */
typedef struct {
  DqRelocation relocation;
  GAsyncQueue *answers;
} Request;

G_DEFINE_ABSTRACT_TYPE(GstDaqiriRecordingSink, gst_daqiri_recording_sink,
                       gst_daqiri_base_sink_get_type())

#define CLASS(self) ((GstDaqiriRecordingSinkClass *)G_OBJECT_GET_CLASS(self))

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

static gboolean check_settings(GstDaqiriRecordingSink *self, const DqRecordSettings *settings,
                               GError **error) {
  return dq_record_settings_check(settings, error) &&
         (dq_ending_check(settings, NULL, 0, NULL) ||
          !gives_only_raw_data(GST_BASE_SINK_PAD(self)) ||
          dq_ending_check(settings, NULL, 0, error));
}

gboolean gst_daqiri_recording_sink_check(GstDaqiriRecordingSink *self, GError **error) {
  return check_settings(self, &self->settings, error);
}

static void show_location(GstDaqiriRecordingSink *self, const char *location) {
  GST_OBJECT_LOCK(self);
  g_free(self->current_location);
  self->current_location = g_strdup(location);
  GST_OBJECT_UNLOCK(self);
}

static void show_recording(GstDaqiriRecordingSink *self, gboolean is_recording) {
  GST_OBJECT_LOCK(self);
  self->shows_recording = is_recording;
  GST_OBJECT_UNLOCK(self);
}

static gboolean load_metadata(GstDaqiriRecordingSink *self, GError **error) {
  DqRecordSettings *settings = &self->settings;
  g_clear_pointer(&settings->metadata, dq_metadata_free);
  return !dq_text_is_set(settings->metadata_path) ||
         ((settings->metadata = dq_metadata_load(settings->metadata_path, error)) &&
          self->format->check_metadata(settings->metadata, error));
}

gboolean gst_daqiri_recording_sink_prepare(GstDaqiriRecordingSink *self, GError **error) {
  if (!gst_daqiri_recording_sink_check(self, error))
    return FALSE;
  self->has_checked_ending = self->has_waited = self->has_lost_masks = FALSE;
  self->has_taken = self->has_left_out = FALSE;
  g_atomic_int_set(&self->has_stopped, FALSE);
  dq_time_span_init(&self->span, &self->settings);
  self->next_index = 0;
  self->format = dq_file_format_to_record(&self->settings);
  show_location(self, self->settings.location);
  show_recording(self, !self->settings.wait_for_start);
  return load_metadata(self, error);
}

static GstObject *find_top(GstDaqiriRecordingSink *self) {
  GstObject *top = gst_object_ref(self);
  for (GstObject *parent; (parent = gst_object_get_parent(top)); top = parent)
    gst_object_unref(top);
  return top;
}

static void note_error(GstBus *bus, GstMessage *message, GstDaqiriRecordingSink *self) {
  g_atomic_int_set(&self->has_seen_error, TRUE);
}

static void unref_sink(gpointer sink, GClosure *unused) {
  gst_object_unref(sink);
}

/* A source ends its stream after an error too, and only the bus tells that from an orderly end. */
static void watch_errors(GstDaqiriRecordingSink *self) {
  g_autoptr(GstObject) top = find_top(self);
  g_atomic_int_set(&self->has_seen_error, FALSE);
  self->bus = gst_element_get_bus(GST_ELEMENT(top));
  if (!self->bus)
    return;
  gst_bus_enable_sync_message_emission(self->bus);
  g_signal_connect_data(self->bus, "sync-message::error", G_CALLBACK(note_error),
                        gst_object_ref(self), unref_sink, 0);
}

static void stop_watching_errors(GstDaqiriRecordingSink *self) {
  if (!self->bus)
    return;
  g_signal_handlers_disconnect_by_func(self->bus, note_error, self);
  gst_bus_disable_sync_message_emission(self->bus);
  gst_clear_object(&self->bus);
}

gboolean gst_daqiri_recording_sink_open(GstDaqiriRecordingSink *self, DqDestination *destination,
                                        GError **error) {
  DQ_LOCK(&self->location_lock);
  /* A stop that was meant for the last run must not silence this one. */
  Trigger *last = NULL;
  for (Trigger *trigger; (trigger = g_async_queue_try_pop(self->triggers)); last = trigger)
    g_free(last);
  if (last && last->is_start)
    g_async_queue_push_front(self->triggers, g_steal_pointer(&last));
  g_free(last);
  self->is_recording = !self->settings.wait_for_start;
  self->early_stop = self->stop_time = 0;
  self->start_time = dq_wall_time();
  g_atomic_int_set(&self->is_told_to_stop, FALSE);
  self->destination = destination;
  self->backlog = dq_backlog_new(&self->settings, destination, &self->parent.stats.report,
                                 gst_daqiri_post_error, self, error);
  if (!self->backlog) {
    g_clear_pointer(&self->destination, destination->free);
    return FALSE;
  }
  watch_errors(self);
  gst_daqiri_timer_start(&self->timer);
  return TRUE;
}

/* With the lock. Queues what lies between start-at and stop-at. */
static gboolean enqueue_span(GstDaqiriRecordingSink *self, const DqRecord *record, gboolean may_end,
                             GError **error) {
  DqRecord part = *record;
  gboolean is_taken = !record->burst && dq_time_span_takes_frame(&self->span, record, may_end);
  if (is_taken && !dq_backlog_write(self->backlog, record, error))
    return FALSE;
  for (;
       part.burst && (part.count = dq_time_span_next_packets(&self->span, part.burst, &part.first));
       part.first += part.count) {
    is_taken = TRUE;
    if (!dq_backlog_write(self->backlog, &part, error))
      return FALSE;
  }
  if (!is_taken)
    dq_backlog_skip(self->backlog, record);
  self->has_taken |= is_taken;
  self->has_left_out |= !is_taken;
  return TRUE;
}

/* With the lock. Queues the held frame, if there is one. Without a @next, it ends no stream. */
static gboolean release_held(GstDaqiriRecordingSink *self, const DqRecord *next, GError **error) {
  g_autofree DqRecord *held = g_steal_pointer(&self->held);
  if (!held)
    return TRUE;
  dq_time_span_resolve(&self->span, held, next);
  const gboolean is_queued = enqueue_span(self, held, next != NULL, error);
  dq_record_clear(held);
  return is_queued;
}

/* With the lock. Neither a trigger nor the end of the stream may overtake the held frame. */
static void release_unconfirmed(GstDaqiriRecordingSink *self) {
  GError *error = NULL;
  if (!release_held(self, NULL, &error))
    gst_daqiri_post_error(self, error);
}

/* A stop or a new location waits for data that had arrived before it and is still on its way to the
 * sink. @next is the record that is about to be written, or NULL if the stream is silent. */
static gboolean must_wait(const GstDaqiriRecordingSink *self, const Trigger *trigger,
                          const DqRecord *next) {
  if (trigger->is_start ||
      (trigger->relocation && dq_wall_time() - trigger->time > LONGEST_RELOCATION_DELAY))
    return FALSE;
  return next ? next->time < trigger->time &&
                    next->time > MIN(trigger->time - LONGEST_LAG, self->start_time)
              : ABS(dq_wall_time() - MAX(trigger->time, self->busy_time)) < STOP_DELAY;
}

/* With the lock. */
static void start_or_stop(GstDaqiriRecordingSink *self, const Trigger *trigger,
                          const DqRecord *next) {
  dq_backlog_trigger(self->backlog, trigger->is_start);
  if (trigger->is_start != self->is_recording)
    self->early_stop = trigger->is_start || next ? 0 : trigger->time;
  if (trigger->is_start && !self->is_recording && trigger->time > self->stop_time)
    self->start_time = trigger->time;
  if (!trigger->is_start)
    self->stop_time = trigger->time;
  self->is_recording = trigger->is_start;
  self->busy_time = dq_wall_time();
  show_recording(self, self->is_recording);
}

/* With the lock. */
static void apply_triggers(GstDaqiriRecordingSink *self, const DqRecord *next, gboolean is_last) {
  for (Trigger *trigger; (trigger = g_async_queue_try_pop(self->triggers));) {
    if (!is_last && must_wait(self, trigger, next)) {
      g_async_queue_push_front(self->triggers, trigger);
      gst_daqiri_timer_set(&self->timer, dq_now() + STOP_DELAY);
      return;
    }
    release_unconfirmed(self);
    if (trigger->relocation)
      dq_backlog_relocate(self->backlog, trigger->relocation);
    else
      start_or_stop(self, trigger, next);
    g_free(trigger);
  }
}

/* With the lock. A stop that was applied in a silence came too early if @next had arrived before
 * it. Recording then starts again, and the stop goes back into the queue. */
static void review_stop(GstDaqiriRecordingSink *self, const DqRecord *next) {
  const Trigger stop = {.time = self->early_stop},
                start = {.is_start = TRUE, .time = self->early_stop};
  if (self->early_stop && must_wait(self, &stop, next)) {
    g_async_queue_push_front(self->triggers, g_memdup2(&stop, sizeof stop));
    g_async_queue_push_front(self->triggers, g_memdup2(&start, sizeof start));
  }
  self->early_stop = 0;
}

static void flush(GstDaqiriRecordingSink *self, DqFlush how) {
  DQ_LOCK(&self->lock);
  release_unconfirmed(self);
  apply_triggers(self, NULL, TRUE);
  dq_backlog_flush(self->backlog, how);
}

static void apply_triggers_in_time(gpointer sink) {
  GstDaqiriRecordingSink *self = sink;
  DQ_LOCK(&self->lock);
  apply_triggers(self, NULL, FALSE);
}

static void add_trigger(GstDaqiriRecordingSink *self, Trigger trigger) {
  trigger.time = dq_wall_time();
  g_async_queue_push(self->triggers, g_memdup2(&trigger, sizeof trigger));
  gst_daqiri_timer_set(&self->timer, dq_now());
}

static void start_recording(GstDaqiriRecordingSink *self) {
  g_atomic_int_set(&self->is_told_to_stop, FALSE);
  add_trigger(self, (Trigger){.is_start = TRUE});
}

static void stop_recording(GstDaqiriRecordingSink *self) {
  g_atomic_int_set(&self->is_told_to_stop, TRUE);
  add_trigger(self, (Trigger){.is_start = FALSE});
}

static void free_relocated(DqRecordSettings *settings) {
  g_free(settings->location);
  g_free(settings);
}

static void answer_request(DqRelocation *relocation) {
  g_autoptr(GAsyncQueue) answers = g_async_queue_ref(((Request *)relocation)->answers);
  g_async_queue_push(answers, relocation);
}

/* With the location lock. */
static gboolean relocate(GstDaqiriRecordingSink *self, const char *location, GError **error) {
  g_autoptr(GAsyncQueue) answers = g_async_queue_new();
  DqRecordSettings *settings = g_memdup2(&self->settings, sizeof *settings);
  Request request = {.relocation = {.settings = settings,
                                    .open = CLASS(self)->open_location,
                                    .done = answer_request},
                     .answers = answers};
  DqRelocation *relocation = &request.relocation;
  settings->location = g_strdup(location);
  settings->overwrite = settings->append = FALSE;
  if (check_settings(self, settings, &relocation->error)) {
    if (g_atomic_int_exchange(&self->is_told_to_stop, FALSE))
      gst_pad_push_event(GST_BASE_SINK_PAD(self),
                         gst_event_new_custom(GST_EVENT_CUSTOM_UPSTREAM,
                                              gst_structure_new_empty(GST_DAQIRI_SCAN_END_EVENT)));
    add_trigger(self, (Trigger){.relocation = relocation});
    g_async_queue_pop(answers);
  }
  if (relocation->destination) {
    self->destination->free(self->destination);
    self->destination = relocation->destination;
    g_clear_pointer(&self->relocated, free_relocated);
    self->relocated = g_steal_pointer(&settings);
    show_location(self, location);
  }
  g_clear_pointer(&settings, free_relocated);
  if (relocation->error)
    g_propagate_error(error, relocation->error);
  return !relocation->error;
}

/* With the location lock. */
static gboolean check_relocation(GstDaqiriRecordingSink *self, const char *location,
                                 GError **error) {
  if (!CLASS(self)->open_location)
    return dq_refuse(error, "Only filesink-gds can change its location while it records. Use "
                            "max-file-size or max-file-duration to begin new objects.");
  if (!self->destination)
    return dq_refuse(error, "The sink is not running, or it writes to a pipe or a device.");
  if (!dq_text_is_set(location))
    return dq_refuse(error, "The location is empty. Name what to record to.");
  const DqFileFormat *format = dq_file_format_find(self->settings.format, location);
  if (format != self->format)
    return dq_refuse(error,
                     "The ending of \"%s\" stands for format=%s, but this recording has format=%s. "
                     "Keep the ending.",
                     location, format->name, self->format->name);
  return TRUE;
}

/* Returns NULL, or the text of the error. */
static char *next_location(GstDaqiriRecordingSink *self, const char *location) {
  g_autoptr(GError) error = NULL;
  DQ_LOCK(&self->location_lock);
  if (check_relocation(self, location, &error) && relocate(self, location, &error))
    return NULL;
  /* The advice that a file gets at the start does not hold here. */
  if (g_error_matches(error, DQ_ERROR, DQ_ERROR_EXISTS))
    return g_strdup_printf("\"%s\" already holds a recording, which a change of location never "
                           "replaces. Choose another location.",
                           location);
  return g_strdup(error->message);
}

static void stop(GstDaqiriBaseSink *sink) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)sink;
  DQ_LOCK(&self->location_lock);
  gst_daqiri_timer_stop(&self->timer);
  stop_watching_errors(self);
  if (self->backlog)
    flush(self, DQ_FLUSH_CUT);
  g_clear_pointer(&self->backlog, dq_backlog_free);
  dq_record_copier_clear(&self->copier);
  if (self->destination)
    self->destination->free(self->destination);
  self->destination = NULL;
  g_clear_pointer(&self->relocated, free_relocated);
  show_location(self, NULL);
  show_recording(self, FALSE);
  g_clear_pointer(&self->caps, g_free);
  gst_daqiri_frame_reader_set_caps(&self->reader, NULL);
  self->is_stock_media = self->expects_masks = FALSE;
}

/* The recorder's thread posts its own failure. */
static DqStatus finish(GstDaqiriBaseSink *sink, GError **error) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)sink;
  /* The empty recording of a failed run would only be in the way of the next. */
  flush(self,
        !self->has_taken && g_atomic_int_get(&self->has_seen_error) ? DQ_FLUSH_CUT : DQ_FLUSH_END);
  if (self->has_left_out && !self->has_taken && !g_atomic_int_get(&self->has_stopped))
    dq_report_notice(&sink->stats.report, DQ_NOTICE_WARNING,
                     "Nothing was recorded, because the stream %s. Times without a zone are UTC, "
                     "and this stream went by %s.",
                     self->span.has_late_data ? "had nothing from start-at up to stop-at"
                                              : "ended before start-at",
                     self->span.clock.is_known ? "the sensor's clock" : "its times of arrival");
  return DQ_OK;
}

/* Whether @caps are audio, grey video or tensors that can be frames. A raw file's index then lists
 * every buffer, also one that is padded or ends inside a sample, so that a replay leaves none out.
 */
static gboolean is_stock_media(const GstCaps *caps) {
  const GstStructure *fields = gst_caps_get_structure(caps, 0);
  DqFrameType type;
  int channels = 0;
  /* Audio's caps give no size, and 24 bytes are a whole number of samples in any format. */
  gst_structure_get_int(fields, "channels", &channels);
  return !gst_structure_has_name(fields, GST_DAQIRI_FRAME_CAPS) &&
         gst_daqiri_caps_read(caps, (gsize)24 * MAX(channels, 0), &type, NULL);
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)base;
  g_free(self->caps);
  self->caps = gst_caps_to_string(caps);
  self->expects_masks = gst_structure_has_field(gst_caps_get_structure(caps, 0), "slots");
  self->is_stock_media = is_stock_media(caps);
  gst_daqiri_frame_reader_set_caps(&self->reader, caps);
  dq_log_info(&self->parent.stats.report, "Recording %s", self->caps);
  return TRUE;
}

static DqStatus write_packets(GstDaqiriRecordingSink *self, GstBuffer *buffer,
                              GstDaqiriWriteRecord write, gsize *progress, GError **error) {
  g_autoptr(DqBurst) burst = gst_daqiri_buffer_get_burst(buffer, &self->parent.epoch, error);
  g_autoptr(DqBurst) readable = burst ? dq_burst_on_host(burst, error) : NULL;
  if (!readable)
    return DQ_FAILED;
  if (readable != burst)
    dq_report_label(&self->parent.stats.report, "memory", "staged");
  return write(
      self,
      &(DqRecord){.time = readable->packets[0].time, .burst = readable, .count = readable->count},
      progress, error);
}

/* Where upstream's caps did not tell at the start, the first bytes do. */
static gboolean check_ending(GstDaqiriRecordingSink *self, const DqFrame *frame, GError **error) {
  const gboolean is_raw = frame->info || frame->gpu;
  if (self->has_checked_ending || !frame->size)
    return TRUE;
  return self->has_checked_ending =
             dq_ending_check(&self->settings, frame->data, is_raw ? 0 : frame->size, error);
}

/* An array gets video without the padding of its rows, and a raw file gets the bytes as they came.
 * A buffer that an array cannot hold is read as bytes, for the recorder to refuse in its turn. */
static gboolean read_frame(GstDaqiriRecordingSink *self, GstBuffer *buffer, gboolean may_use_gpu,
                           DqFrame *frame, GError **error) {
  const GstDaqiriReadFlags flags = may_use_gpu ? 0 : GST_DAQIRI_READ_ON_HOST;
  if (!may_use_gpu && gst_daqiri_memory_peek_frame(buffer))
    dq_report_label(&self->parent.stats.report, "memory", "staged");
  return (dq_file_format_is_array(self->format) &&
          gst_daqiri_frame_reader_read(&self->reader, buffer, flags | GST_DAQIRI_READ_AS_ARRAY,
                                       frame, NULL)) ||
         gst_daqiri_frame_reader_read(&self->reader, buffer, flags, frame, error);
}

/* For a frame that a stock element has made or converted. Its holes and its time of arrival are
 * unknown. Its index is known only if the buffer's offsets count frames, and not samples. */
static DqFrameInfo *describe_plain_frame(GstDaqiriRecordingSink *self, GstBuffer *buffer) {
  DqFrameInfo *info = dq_frame_info_new(0);
  info->is_renumbered = !GST_BUFFER_OFFSET_IS_VALID(buffer) ||
                        GST_BUFFER_OFFSET_END(buffer) != GST_BUFFER_OFFSET(buffer) + 1;
  info->index = info->is_renumbered ? self->next_index : GST_BUFFER_OFFSET(buffer);
  if (self->expects_masks && !self->has_lost_masks)
    dq_report_notice(&self->parent.stats.report, DQ_NOTICE_WARNING,
                     "The frames have lost their masks in a converter, so the index says that "
                     "their holes are unknown. Record before it.");
  self->has_lost_masks |= self->expects_masks;
  return info;
}

/* Where a frame does not know its time of arrival, its PTS measures how long files and histories
 * are. */
static gint64 find_time(GstDaqiriRecordingSink *self, GstBuffer *buffer) {
  const gint64 time = gst_daqiri_buffer_get_time(buffer, &self->parent.epoch);
  const GstClockTime pts = GST_BUFFER_PTS(buffer);
  return time ? time : pts <= G_MAXINT64 / 2 ? (gint64)pts : dq_wall_time();
}

DqStatus gst_daqiri_recording_sink_write(GstDaqiriRecordingSink *self, GstBuffer *buffer,
                                         gboolean may_use_gpu, GstDaqiriWriteRecord write,
                                         gsize *progress, GError **error) {
  if (dq_file_format_is_capture(self->format))
    return write_packets(self, buffer, write, progress, error);
  g_auto(DqFrame) frame = {0};
  if (!read_frame(self, buffer, may_use_gpu, &frame, error))
    return DQ_FAILED;
  /* An audio element may send an empty buffer between others, which must not end an array. */
  if (!frame.size && self->next_index && dq_file_format_is_array(self->format))
    return DQ_OK;
  /* Other buffers may come from a pool that is too small to borrow from, so they are copied. */
  const gboolean may_keep = frame.gpu || (frame.info && frame.owner == buffer);
  if (!frame.info && (frame.type || (self->is_stock_media && frame.size)))
    frame.info = describe_plain_frame(self, buffer);
  const GstClockTime pts = GST_BUFFER_PTS(buffer), duration = GST_BUFFER_DURATION(buffer);
  DqRecord record = {.time = find_time(self, buffer),
                     .frame = frame,
                     .caps = self->caps ? self->caps : "",
                     .pts = pts <= G_MAXINT64 / 2 ? (gint64)pts : -1,
                     .duration = duration <= G_MAXINT64 / 2 ? (gint64)duration : 0,
                     .discont =
                         frame.info && (frame.info->discont || GST_BUFFER_IS_DISCONT(buffer))};
  if (!may_keep) {
    record.frame.owner = NULL;
    record.frame.owner_ops = NULL;
  }
  const DqStatus status =
      check_ending(self, &frame, error) ? write(self, &record, progress, error) : DQ_FAILED;
  if (status == DQ_OK && frame.info)
    self->next_index = frame.info->index + 1;
  return status;
}

static gboolean is_live(GstDaqiriRecordingSink *self) {
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean live = FALSE;
  if (gst_pad_peer_query(GST_BASE_SINK_PAD(self), query))
    gst_query_parse_latency(query, &live, NULL, NULL);
  return live;
}

/* Only a live source gets a warning. Any other loses nothing by waiting. */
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

/* With the lock. */
static gboolean hold(GstDaqiriRecordingSink *self, const DqRecord *record, GError **error) {
  DqRecord copy;
  if (!dq_record_copy(&self->copier, record, &copy, error))
    return FALSE;
  self->held = g_memdup2(&copy, sizeof copy);
  return TRUE;
}

static gboolean enqueue(GstDaqiriRecordingSink *self, const DqRecord *record, GError **error) {
  DQ_LOCK(&self->lock);
  if (!release_held(self, record, error))
    return FALSE;
  if (self->span.has_passed)
    return TRUE;
  review_stop(self, record);
  apply_triggers(self, record, FALSE);
  self->busy_time = dq_wall_time();
  if (dq_time_span_must_hold(&self->span, record))
    return hold(self, record, error);
  DqRecord timed = *record;
  dq_time_span_set_sensor_time(&self->span, &timed);
  return enqueue_span(self, &timed, TRUE, error);
}

/* A GCompareFunc that finds a sink which still takes data. */
static gint find_busy_sink(gconstpointer item, gconstpointer unused) {
  GstElement *element = g_value_get_object(item);
  if (!GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SINK) || GST_IS_BIN(element))
    return 1;
  return G_TYPE_CHECK_INSTANCE_TYPE(element, gst_daqiri_recording_sink_get_type()) &&
         g_atomic_int_get(&((GstDaqiriRecordingSink *)element)->has_stopped);
}

/* A tee stops all its branches as soon as one of them ends. So after stop-at the data is dropped
 * until every sink of the pipeline has had enough. */
static DqStatus end_with_other_sinks(GstDaqiriRecordingSink *self) {
  g_autoptr(GstObject) top = find_top(self);
  if (!GST_IS_BIN(top))
    return DQ_END;
  g_autoptr(GstIterator) elements = gst_bin_iterate_recurse(GST_BIN(top));
  g_auto(GValue) found = G_VALUE_INIT;
  return gst_iterator_find_custom(elements, find_busy_sink, &found, NULL) ? DQ_OK : DQ_END;
}

DqStatus gst_daqiri_recording_sink_enqueue(gpointer sink, const DqRecord *record, gsize *progress,
                                           GError **error) {
  GstDaqiriRecordingSink *self = sink;
  if (self->span.has_passed)
    return end_with_other_sinks(self);
  const DqStatus status = wait_for_room(self, record);
  if (status != DQ_OK)
    return status;
  if (!enqueue(self, record, error))
    return DQ_FAILED;
  if (!self->span.has_passed)
    return DQ_OK;
  dq_log_info(&self->parent.stats.report,
              "Ending the recording, because the stream has passed stop-at");
  finish(&self->parent, error);
  show_recording(self, FALSE);
  g_atomic_int_set(&self->has_stopped, TRUE);
  return end_with_other_sinks(self);
}

static void finalize(GObject *object) {
  GstDaqiriRecordingSink *self = (GstDaqiriRecordingSink *)object;
  gst_daqiri_timer_clear(&self->timer);
  g_async_queue_unref(self->triggers);
  g_clear_pointer(&self->settings.metadata, dq_metadata_free);
  g_mutex_clear(&self->lock);
  g_mutex_clear(&self->location_lock);
  G_OBJECT_CLASS(gst_daqiri_recording_sink_parent_class)->finalize(object);
}

void gst_daqiri_add_recording_format(gpointer klass, guint offset, const char *type_name,
                                     gboolean (*is_offered)(const DqFileFormat *format)) {
  GArray *values = g_array_new(TRUE, FALSE, sizeof(GEnumValue));
  GEnumValue value = {.value_name = "By the ending of location", .value_nick = "auto"};
  g_array_append_val(values, value);
  for (int i = 1; dq_file_formats[i]; i++) {
    value = (GEnumValue){.value = i,
                         .value_name = dq_file_formats[i]->blurb,
                         .value_nick = dq_file_formats[i]->name};
    g_array_append_vals(values, &value, !is_offered || is_offered(dq_file_formats[i]));
  }
  /* The enum's type keeps the values. */
  gst_daqiri_add_enum(klass, offset, "format", type_name, (GEnumValue *)g_array_free(values, FALSE),
                      "The recording's format");
}

void gst_daqiri_add_compression(gpointer klass, guint offset, guint threads_offset) {
  static const GEnumValue compressions[] = {
      {DQ_COMPRESSION_AUTO, "bslz4 where the format has it", "auto"},
      {DQ_COMPRESSION_BSLZ4, "Bitshuffle with LZ4", "bslz4"},
      {DQ_COMPRESSION_NONE, "None", "none"},
      {0},
  };
  gst_daqiri_add_enum(klass, offset, "compression", "GstDaqiriCompression", compressions,
                      "How frames are compressed");
  gst_daqiri_add_uint(
      klass, threads_offset, "compression-threads", 0,
      "The threads that compress a frame in host memory (0: half of the cores, up to 8)");
  gst_daqiri_set_range(klass, "compression-threads", 0, 256);
}

static void add_controls(GstDaqiriRecordingSinkClass *klass) {
  const GParamFlags readable = G_PARAM_READABLE | G_PARAM_STATIC_STRINGS;
  gst_daqiri_add_property(
      klass, offsetof(GstDaqiriRecordingSink, current_location),
      g_param_spec_string("current-location", "current-location",
                          "The location in use, which the signal next-location changes", NULL,
                          readable));
  gst_daqiri_add_property(
      klass, offsetof(GstDaqiriRecordingSink, shows_recording),
      g_param_spec_boolean("recording", "recording",
                           "Whether data that comes now is recorded, as far as triggers decide",
                           FALSE, readable));
  const GSignalFlags flags = G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION;
  g_signal_new_class_handler("start-recording", G_TYPE_FROM_CLASS(klass), flags,
                             G_CALLBACK(start_recording), NULL, NULL, NULL, G_TYPE_NONE, 0);
  g_signal_new_class_handler("stop-recording", G_TYPE_FROM_CLASS(klass), flags,
                             G_CALLBACK(stop_recording), NULL, NULL, NULL, G_TYPE_NONE, 0);
  g_signal_new_class_handler("next-location", G_TYPE_FROM_CLASS(klass), flags,
                             G_CALLBACK(next_location), NULL, NULL, NULL, G_TYPE_STRING, 1,
                             G_TYPE_STRING);
}

#define AT(member) klass, offsetof(GstDaqiriRecordingSink, settings.member)

static gboolean answer_query(GstBaseSink *base, GstQuery *query) {
  return (GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM &&
          gst_structure_has_name(gst_query_get_structure(query), GST_DAQIRI_RECORDS_QUERY)) ||
         GST_BASE_SINK_CLASS(gst_daqiri_recording_sink_parent_class)->query(base, query);
}

static void gst_daqiri_recording_sink_class_init(GstDaqiriRecordingSinkClass *klass) {
  klass->parent.stop = stop;
  klass->parent.finish = finish;
  GST_BASE_SINK_CLASS(klass)->set_caps = set_caps;
  GST_BASE_SINK_CLASS(klass)->query = answer_query;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  gst_daqiri_add_string(AT(description), "description", NULL,
                        "Text to keep in the index, SigMF's metadata or pcapng's comment");
  gst_daqiri_add_string(AT(metadata_path), "metadata", NULL,
                        "A YAML file with the NeXus fields of an HDF5 file, or with keys for a "
                        "DADA or filterbank header");
  gst_daqiri_add_boolean(AT(overwrite), "overwrite", FALSE, "Replace a recording that exists");
  gst_daqiri_add_uint64(AT(max_file_size), "max-file-size", 0,
                        "Begin the next file before one passes so many bytes (0: never)");
  gst_daqiri_add_uint64(AT(max_file_duration), "max-file-duration", 0,
                        "Begin the next file after so many nanoseconds of the stream (0: never)");
  gst_daqiri_add_string(
      AT(start_at), "start-at", NULL,
      "Record nothing before this ISO 8601 time, by the sensor's clock or else by arrival");
  gst_daqiri_add_string(AT(stop_at), "stop-at", NULL,
                        "End the recording at this time, and the stream if no other sink takes it");
  gst_daqiri_add_boolean(AT(wait_for_start), "wait-for-start", FALSE,
                         "Record nothing until the signal start-recording");
  gst_daqiri_add_uint(AT(pre_trigger_ms), "pre-trigger-ms", 0,
                      "How far back a recording reaches when it is started");
  gst_daqiri_add_uint64(AT(pre_trigger_size), "pre-trigger-size", DQ_GIB,
                        "The most bytes that are kept for that");
  gst_daqiri_add_uint64(AT(buffer_size), "buffer-size", 256 * DQ_MIB,
                        "The most bytes that wait in memory while the disk or the store stalls");
  add_controls(klass);
}

static void gst_daqiri_recording_sink_init(GstDaqiriRecordingSink *self) {
  self->settings.read_type = gst_daqiri_caps_read_text;
  self->settings.write_type = gst_daqiri_caps_write_text;
  self->triggers = g_async_queue_new_full(g_free);
  g_mutex_init(&self->lock);
  g_mutex_init(&self->location_lock);
  gst_daqiri_timer_init(&self->timer, apply_triggers_in_time, self);
}
