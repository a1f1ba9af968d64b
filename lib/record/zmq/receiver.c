/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/zmq/receiver.h"

#include "base/log.h"
#include "base/text.h"
#include "data/uploader.h"
#include "formats/stream2/bad-pixels.h"
#include "formats/stream2/holes.h"
#include "formats/stream2/series-tracker.h"
#include "record/zmq/start-files.h"

#include <errno.h>

#define WARN_AFTER (2 * DQ_SECOND)
/* ZeroMQ says at once that it will connect again, unless the sender has broken the protocol. */
#define RETRY_TIMEOUT DQ_SECOND
/* At the end of the stream, ZeroMQ's thread gets this long to read what the kernel holds. */
#define FINISH_SILENCE (20 * DQ_MILLISECOND)
#define FINISH_TIMEOUT (100 * DQ_MILLISECOND)

enum { FRAMES = DQ_STREAM2_COUNTERS, BYTES, DROPPED, MALFORMED, DISCONNECTS };
const char *const dq_zmq_receiver_counters[] = {
    DQ_STREAM2_COUNTER_NAMES, "frames",      "bytes", "dropped",
    "dropped-malformed",      "disconnects", NULL};

struct DqZmqReceiver {
  const DqZmqReceiverSettings *settings;
  DqReport *report;
  DqWaker *waker;
  DqSeriesFunc announce;
  gpointer user_data;
  DqZmqSocket socket;
  DqUploader uploader;

  zmq_msg_t message;
  gboolean has_message; /* It waits for memory. */
  DqSeriesTracker tracker;
  GString *channels; /* The names in the series' first image, each with a zero. */
  guint ended;       /* The series that have ended. */

  gboolean is_connected, has_closed;
  gint64 warn_at, idle_at, broken_at, finish_at; /* Deadlines, or DQ_NEVER. */
  guint finish_messages; /* Those taken since the application asked for the end. */
};

gboolean dq_zmq_receiver_check(const DqZmqReceiverSettings *settings, GError **error) {
  int port = 0;
  if (!dq_zmq_check_uri(settings->uri, error))
    return FALSE;
  g_uri_split_network(settings->uri, G_URI_FLAGS_NONE, NULL, NULL, &port, NULL);
  return (port > 0 && !strchr(settings->uri, '*')) ||
         dq_refuse(error, "Cannot connect to uri=%s. Give the sender's address and port.",
                   settings->uri);
}

DqZmqReceiver *dq_zmq_receiver_new(const DqZmqReceiverSettings *settings, DqMemory memory,
                                   DqReport *report, DqWaker *waker, DqSeriesFunc announce,
                                   gpointer user_data, GError **error) {
  const DqZmqSocketSettings socket = {.uri = settings->uri,
                                      .high_water_mark = settings->high_water_mark,
                                      .max_size = settings->max_size};
  DqZmqReceiver *self = g_new(DqZmqReceiver, 1);
  *self = (DqZmqReceiver){.settings = settings,
                          .report = report,
                          .waker = waker,
                          .announce = announce,
                          .user_data = user_data,
                          .socket.epoll = -1,
                          .tracker.report = report,
                          .channels = g_string_new(NULL),
                          .warn_at = dq_now() + WARN_AFTER,
                          .idle_at = DQ_NEVER,
                          .broken_at = DQ_NEVER,
                          .finish_at = DQ_NEVER};
  zmq_msg_init(&self->message);
  if (dq_zmq_receiver_check(settings, error) &&
      (!dq_text_is_set(settings->start_location) ||
       dq_start_files_check(settings->start_location, error)) &&
      dq_uploader_init(&self->uploader, memory, settings->pool_size, DQ_SECOND, report, waker,
                       error) &&
      dq_zmq_socket_open(&self->socket, &socket, error))
    return self;
  dq_zmq_receiver_free(self);
  return NULL;
}

void dq_zmq_receiver_free(DqZmqReceiver *self) {
  zmq_msg_close(&self->message);
  dq_zmq_socket_close(&self->socket);
  dq_uploader_clear(&self->uploader);
  g_string_free(self->channels, TRUE);
  g_free(self);
}

/* An end message may still wait in the queue, so a closed connection is judged only once that is
 * empty. */
static void follow_connection(DqZmqReceiver *self) {
  int value;
  for (guint event; (event = dq_zmq_monitor_next_event(self->socket.monitor, &value));) {
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      dq_log_info(self->report, "connected to %s", self->settings->uri);
      self->is_connected = TRUE;
      self->warn_at = DQ_NEVER;
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
      self->broken_at = dq_now() + RETRY_TIMEOUT;
    } else if (event == ZMQ_EVENT_CONNECT_RETRIED) {
      self->has_closed |= self->is_connected;
      self->is_connected = FALSE;
      self->broken_at = DQ_NEVER;
    }
  }
}

static DqStatus judge_closing(DqZmqReceiver *self) {
  const gboolean is_between_series = self->tracker.has_series && !self->tracker.is_open;
  self->has_closed = FALSE;
  dq_log_info(self->report, "%s has closed the connection", self->settings->uri);
  if (is_between_series && !self->is_connected && !self->settings->reconnect &&
      !self->settings->num_series)
    return DQ_END;
  dq_report_add(self->report, DISCONNECTS, 1);
  if (self->tracker.is_open && dq_report_first(self->report, DISCONNECTS))
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The connection to %s has ended within series %lu. It is made again as soon "
                     "as the sender listens.",
                     self->settings->uri, self->tracker.series_id);
  return DQ_AGAIN;
}

/* For an empty queue. Returns DQ_AGAIN when it is time to look again. */
static DqStatus await_message(DqZmqReceiver *self, gint64 silent_since, GError **error) {
  const gint64 now = dq_now();
  const gint64 end_at = self->finish_at == DQ_NEVER ? self->idle_at : silent_since + FINISH_SILENCE;
  if (self->has_closed)
    return judge_closing(self);
  if (now >= self->broken_at)
    return dq_fail_status(error, DQ_ERROR_FAILED,
                          "ZeroMQ has given up %s, because that sent a message of more than "
                          "max-size=%lu bytes or is no PUSH socket. Raise max-size, or check uri.",
                          self->settings->uri, self->settings->max_size);
  if (now >= end_at && self->broken_at == DQ_NEVER)
    return DQ_END;
  if (now >= self->warn_at) {
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "Nothing answers at %s yet, so the source goes on trying. Check that the "
                     "sender's stream is enabled.",
                     self->settings->uri);
    self->warn_at = DQ_NEVER;
  }
  dq_report_publish(self->report);
  const gint64 deadline =
      self->broken_at != DQ_NEVER ? self->broken_at : MIN(end_at, self->warn_at);
  return dq_zmq_socket_wait(&self->socket, self->waker, deadline) == DQ_INTERRUPTED &&
                 dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK)
             ? DQ_INTERRUPTED
             : DQ_AGAIN;
}

/* A sender that goes on would never leave the queue empty. So after the application has asked for
 * the end, the source takes what the queue can hold, and what else comes within a short time. */
static gboolean has_finished(DqZmqReceiver *self) {
  if (self->settings->num_series && self->ended >= self->settings->num_series)
    return TRUE;
  if (!dq_waker_heed_finish(self->waker))
    return FALSE;
  if (self->finish_at == DQ_NEVER)
    self->finish_at = dq_now() + FINISH_TIMEOUT;
  return self->finish_messages > self->settings->high_water_mark && dq_now() >= self->finish_at;
}

static DqStatus receive(DqZmqReceiver *self, GError **error) {
  const gint64 silent_since = dq_now();
  DqStatus status = DQ_AGAIN;
  while (status == DQ_AGAIN) {
    if (dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK))
      return DQ_INTERRUPTED;
    if (has_finished(self))
      return DQ_END;
    follow_connection(self);
    if (zmq_msg_recv(&self->message, self->socket.socket, ZMQ_DONTWAIT) >= 0)
      status = DQ_OK;
    else if (errno == EAGAIN)
      status = await_message(self, silent_since, error);
    else if (errno != EINTR)
      status = dq_fail_status(error, DQ_ERROR_FAILED, "Cannot receive from %s: %s.",
                              self->settings->uri, zmq_strerror(errno));
  }
  if (status != DQ_OK)
    return status;
  self->has_message = TRUE;
  self->finish_messages += self->finish_at != DQ_NEVER;
  if (self->settings->idle_eos_ms)
    self->idle_at = dq_now() + self->settings->idle_eos_ms * DQ_MILLISECOND;
  dq_report_add(self->report, BYTES, zmq_msg_size(&self->message));
  return DQ_OK;
}

/* A frame does not name its channels, so they must keep their places within a series. */
static gboolean check_channels(DqZmqReceiver *self, const DqStream2Pixels *pixels, GError **error) {
  g_autoptr(GString) names = g_string_new(NULL);
  for (guint i = 0; i < pixels->count; i++) {
    const DqCbor name = pixels->channels[i].name;
    g_string_append_c(g_string_append_len(names, (const char *)name.content, (gssize)name.number),
                      0);
  }
  if (!self->channels->len)
    g_string_append_len(self->channels, names->str, (gssize)names->len);
  return g_string_equal(self->channels, names) ||
         dq_fail(error, DQ_ERROR_READ, "Its channels are not those of the series' first image.");
}

static const char *wanted_channel(const DqZmqReceiver *self) {
  return dq_text_is_set(self->settings->channel) ? self->settings->channel : NULL;
}

static DqStatus decode_image(DqZmqReceiver *self, const DqStream2Message *message, DqFrame *frame,
                             GError **error) {
  DqStream2Pixels pixels;
  DqBlock *block;
  guint8 *data;
  if (!dq_stream2_read_image(message, wanted_channel(self), self->settings->max_size, frame,
                             &pixels, error) ||
      !check_channels(self, &pixels, error))
    return DQ_FAILED;
  const DqStatus status =
      dq_allocator_place(&self->uploader.allocator, frame->size, &block, &data, error);
  if (status != DQ_OK)
    return status;
  dq_frame_set_block(frame, block, data);
  if (!dq_stream2_decode(&pixels, data, frame->size, error))
    return DQ_FAILED;
  if (pixels.has_own_mask)
    dq_stream2_restore_holes(frame, pixels.fill);
  else if (self->settings->mark_pixels)
    dq_bad_pixels_mark(frame);
  return dq_uploader_move(&self->uploader, frame, error);
}

static DqStatus take_image(DqZmqReceiver *self, const DqStream2Message *message, DqFrame *frame,
                           GError **error) {
  const DqStatus status = decode_image(self, message, frame, error);
  if (status != DQ_OK)
    return status;
  DqFrameInfo *info = frame->info;
  if (!info->time && info->sensor_time == DQ_NO_SENSOR_TIME &&
      dq_report_first(self->report, FRAMES))
    dq_report_notice(
        self->report, DQ_NOTICE_INFO,
        "Image %lu has no time that can be read, so its frame has only its time of arrival.",
        message->image_id);
  info->time = info->time ? info->time : dq_wall_time();
  info->discont |= !dq_series_tracker_add(&self->tracker, message);
  dq_report_add(self->report, FRAMES, 1);
  return DQ_OK;
}

/* Returns its .npy file, or NULL. The series goes on without a table that cannot be read. */
static GBytes *take_table(DqZmqReceiver *self, const DqStream2Message *start, guint which) {
  g_autoptr(GError) reason = NULL;
  DqStream2Table table;
  if (!dq_stream2_read_table(start, which, wanted_channel(self), self->settings->max_size, &table,
                             &reason)) {
    dq_report_add(self->report, DROPPED, 1);
    dq_report_loss(self->report, MALFORMED, 1, "The %s of series %lu cannot be used. %s",
                   dq_stream2_table_keys[which], start->series_id, reason->message);
  }
  return table.file;
}

static DqStatus take_start_or_end(DqZmqReceiver *self, const DqStream2Message *message,
                                  GError **error) {
  const gboolean is_end = message->kind == DQ_STREAM2_END;
  const char *prefix = self->settings->start_location;
  g_autoptr(GBytes) bytes =
      g_bytes_new_static(zmq_msg_data(&self->message), zmq_msg_size(&self->message));
  GBytes *tables[DQ_STREAM2_TABLES] = {0};
  dq_log_info(self->report, "series %lu %s", message->series_id, is_end ? "ends" : "begins");
  for (guint i = 0; !is_end && i < DQ_STREAM2_TABLES; i++)
    tables[i] = take_table(self, message, i);
  const gboolean is_kept = is_end || !dq_text_is_set(prefix) ||
                           dq_start_files_write(prefix, message, bytes, tables, error);
  self->announce(message, tables, self->user_data);
  for (guint i = 0; i < DQ_STREAM2_TABLES; i++)
    g_bytes_unref(tables[i]);
  return is_kept ? DQ_AGAIN : DQ_FAILED;
}

/* Returns DQ_AGAIN for a message that is no image. */
static DqStatus take_message(DqZmqReceiver *self, DqFrame *frame, GError **error) {
  DqStream2Message message;
  if (!dq_stream2_read_message(zmq_msg_data(&self->message), zmq_msg_size(&self->message), &message,
                               error))
    return DQ_FAILED;
  const gboolean is_new = dq_series_tracker_is_new(&self->tracker, &message);
  if (is_new)
    g_string_truncate(self->channels, 0);
  if (message.kind == DQ_STREAM2_IMAGE)
    return take_image(self, &message, frame, error);
  const gboolean is_end = message.kind == DQ_STREAM2_END;
  const gboolean is_repeated = !is_new && !(is_end && self->tracker.is_open);
  dq_series_tracker_add(&self->tracker, &message);
  /* An end alone is left over from a series before the source's start. */
  self->ended += is_end && !is_new && !is_repeated;
  return is_repeated ? DQ_AGAIN : take_start_or_end(self, &message, error);
}

/* Returns DQ_AGAIN for a message that gave no frame. */
static DqStatus use_message(DqZmqReceiver *self, DqFrame *frame, GError **error) {
  g_autoptr(GError) reason = NULL;
  g_auto(DqFrame) made = {0};
  const DqStatus status = take_message(self, &made, &reason);
  /* The first wait after DQ_WAKE_FINISH is interrupted too. */
  if (status == DQ_INTERRUPTED)
    return !dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK) && dq_waker_heed_finish(self->waker)
               ? DQ_AGAIN
               : DQ_INTERRUPTED;
  self->has_message = FALSE;
  if (status == DQ_OK)
    *frame = dq_frame_steal(&made);
  if (g_error_matches(reason, DQ_ERROR, DQ_ERROR_READ)) {
    dq_report_add(self->report, DROPPED, 1);
    dq_report_loss(self->report, MALFORMED, 1, "A message from %s was dropped. %s",
                   self->settings->uri, reason->message);
    return DQ_AGAIN;
  }
  if (reason)
    g_propagate_error(error, g_steal_pointer(&reason));
  return status;
}

DqStatus dq_zmq_receiver_next(DqZmqReceiver *self, DqFrame *frame, GError **error) {
  DqStatus status = DQ_AGAIN;
  while (status == DQ_AGAIN) {
    status = self->has_message ? DQ_OK : receive(self, error);
    if (status == DQ_OK)
      status = use_message(self, frame, error);
    if (status == DQ_END || status == DQ_FAILED)
      dq_series_tracker_finish(&self->tracker, self->finish_at != DQ_NEVER || status == DQ_FAILED);
    dq_report_publish(self->report);
  }
  return status;
}

void dq_zmq_receiver_cut_short(DqZmqReceiver *self) {
  self->tracker.expected = DQ_STREAM2_UNKNOWN;
  dq_series_tracker_finish(&self->tracker, TRUE);
  dq_report_publish(self->report);
}
