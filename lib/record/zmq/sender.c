/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/zmq/sender.h"

#include "base/log.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

/* A consumer sends only its greeting. */
#define LONGEST_GREETING 65536
#define WARN_AFTER (2 * DQ_SECOND)
#define LEAKY_FINISH (500 * DQ_MILLISECOND)
/* Nothing signals that a message has left. */
#define DRAIN_INTERVAL (2 * DQ_MILLISECOND)

enum { FRAMES, BYTES, SERIES, SKIPPED, DISCONNECTS, INCOMPLETE };
const char *const dq_zmq_sender_counters[] = {
    "frames", "bytes", "series", "skipped", "disconnects", "incomplete-series", NULL};

struct DqZmqSender {
  const DqZmqSenderSettings *settings;
  DqReport *report;
  DqWaker *waker;
  DqZmqSocket socket;
  DqChunker *chunker;

  /* The descriptors of connections that have made their handshake, and of those that have not. */
  GArray *consumers, *callers;
  gboolean has_warned_of_absence;

  DqStream2Series *open; /* The series whose start has been sent, but not its end. */
  guint64 last_series;   /* The id of the last that was counted. */
  gboolean is_whole;     /* The last image of @open has been sent. */
  int queued;            /* Atomic: the messages that ZeroMQ holds. */

  GMutex skip_lock;
  guint64 skipped;
};

gboolean dq_zmq_sender_check(const DqZmqSenderSettings *settings, GError **error) {
  return dq_zmq_check_uri(settings->uri, error) &&
         dq_stream2_settings_check(&settings->messages, error);
}

DqZmqSender *dq_zmq_sender_new(const DqZmqSenderSettings *settings, DqReport *report,
                               DqWaker *waker, GError **error) {
  const DqZmqSocketSettings socket = {.is_sender = TRUE,
                                      .uri = settings->uri,
                                      .high_water_mark = settings->high_water_mark,
                                      .max_size = LONGEST_GREETING,
                                      .admits_one = !settings->share,
                                      .report = report};
  DqZmqSender *self = g_new(DqZmqSender, 1);
  *self = (DqZmqSender){.settings = settings,
                        .report = report,
                        .waker = waker,
                        .socket.epoll = -1,
                        .consumers = g_array_new(FALSE, FALSE, sizeof(int)),
                        .callers = g_array_new(FALSE, FALSE, sizeof(int))};
  g_mutex_init(&self->skip_lock);
  if (dq_zmq_sender_check(settings, error) &&
      (self->chunker =
           dq_chunker_new(settings->compression, settings->compression_threads, report, error)) &&
      dq_zmq_socket_open(&self->socket, &socket, error))
    return self;
  dq_zmq_sender_free(self);
  return NULL;
}

guint dq_zmq_sender_port(const DqZmqSender *self) {
  return self->socket.port;
}

/* ZeroMQ does not say which caller has made a handshake. The last is likeliest. */
static void add_consumer(DqZmqSender *self) {
  if (!self->callers->len)
    return;
  g_array_append_val(self->consumers, g_array_index(self->callers, int, self->callers->len - 1));
  g_array_set_size(self->callers, self->callers->len - 1);
  dq_log_info(self->report, "a consumer has connected, which makes %u", self->consumers->len);
}

/* ZeroMQ discards the consumer's queue only when the socket is next used, so @queued still counts
 * that. The next consumer gets the start of the open series again. */
static void report_departure(DqZmqSender *self) {
  dq_log_info(self->report, "a consumer has left, which leaves %u", self->consumers->len);
  dq_report_add(self->report, DISCONNECTS, 1);
  if (!self->settings->leaky && (self->open || g_atomic_int_get(&self->queued)))
    dq_report_loss(self->report, INCOMPLETE, 1,
                   "A consumer left %s before the end of series %lu, so the images that were on "
                   "their way to it are lost. For a preview, set leaky=true.",
                   self->settings->uri, self->last_series);
  dq_report_publish(self->report);
  if (!self->consumers->len)
    g_clear_pointer(&self->open, g_atomic_rc_box_release);
}

static gboolean remove_descriptor(GArray *list, int fd) {
  for (guint i = 0; i < list->len; i++)
    if (g_array_index(list, int, i) == fd) {
      g_array_remove_index(list, i);
      return TRUE;
    }
  return FALSE;
}

static void follow_consumers(DqZmqSender *self) {
  int fd;
  for (guint event; (event = dq_zmq_monitor_next_event(self->socket.monitor, &fd));) {
    if (event == ZMQ_EVENT_ACCEPTED)
      g_array_append_val(self->callers, fd);
    else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
      add_consumer(self);
    else if (event == ZMQ_EVENT_DISCONNECTED && !remove_descriptor(self->callers, fd) &&
             remove_descriptor(self->consumers, fd))
      report_departure(self);
  }
}

/* Room without a consumer shows that a caller is one, and that add_consumer() had guessed wrong. */
static gboolean has_room(DqZmqSender *self) {
  follow_consumers(self);
  if (!dq_zmq_socket_can_send(&self->socket))
    return FALSE;
  if (!self->consumers->len)
    add_consumer(self);
  return self->consumers->len > 0;
}

/* On any of ZeroMQ's threads, at the latest when the socket is closed. The atomic comes first,
 * because it is all that ThreadSanitizer sees of the order between the two threads. */
static void release_message(void *data, void *queued) {
  g_atomic_int_add((int *)queued, -1);
  g_free(data);
}

/* Takes @bytes. Returns DQ_AGAIN if the consumer has left since it had room. */
static DqStatus send_message(DqZmqSender *self, GByteArray *bytes, GError **error) {
  const gsize size = bytes->len;
  guint8 *data = g_byte_array_free(bytes, FALSE);
  zmq_msg_t message;
  g_atomic_int_inc(&self->queued);
  if (zmq_msg_init_data(&message, data, size, release_message, &self->queued) != 0) {
    release_message(data, &self->queued);
    return dq_fail_status(error, DQ_ERROR_NO_SPACE, "There is no memory for a ZeroMQ message.");
  }
  if (zmq_msg_send(&message, self->socket.socket, ZMQ_DONTWAIT) >= 0) {
    dq_report_add(self->report, BYTES, size);
    return DQ_OK;
  }
  const int number = errno;
  zmq_msg_close(&message);
  return number == EAGAIN || number == EINTR
             ? DQ_AGAIN
             : dq_fail_status(error, DQ_ERROR_WRITE, "Cannot send on %s: %s.", self->settings->uri,
                              zmq_strerror(number));
}

static DqStatus send_start(DqZmqSender *self, DqStream2Series *series, GError **error) {
  const DqStatus status = send_message(self, dq_stream2_write_start(series), error);
  if (status != DQ_OK)
    return status;
  dq_log_info(self->report, "series %lu begins", series->id);
  dq_report_add(self->report, SERIES, series->id != self->last_series);
  self->last_series = series->id;
  self->open = g_atomic_rc_box_acquire(series);
  self->is_whole = FALSE;
  return DQ_OK;
}

static DqStatus send_end(DqZmqSender *self, GError **error) {
  const DqStatus status = send_message(self, dq_stream2_write_end(self->open), error);
  if (status == DQ_OK)
    g_clear_pointer(&self->open, g_atomic_rc_box_release);
  return status;
}

/* A message has one part, so the pixels are copied into it. Upstream's memory is then free again,
 * however long a consumer takes. */
static DqStatus send_image(DqZmqSender *self, const DqStream2Image *image, GError **error) {
  const gboolean compresses = self->settings->compression != DQ_COMPRESSION_NONE;
  g_auto(DqFrame) chunk = {0};
  guint64 fill;
  if (!dq_chunker_make(self->chunker, &image->frame, &chunk, error) ||
      !dq_chunk_read_fill(&image->frame, &fill, error))
    return DQ_FAILED;
  g_autoptr(GByteArray) bytes = dq_stream2_write_image(
      image, fill, chunk.size, compresses ? dq_chunk_element_size(image->frame.type) : 0);
  if (!dq_frame_download(&chunk, bytes->data + bytes->len - chunk.size, error))
    return DQ_FAILED;
  const DqStatus status = send_message(self, g_steal_pointer(&bytes), error);
  dq_report_add(self->report, FRAMES, status == DQ_OK);
  self->is_whole = status == DQ_OK && image->id + 1 == self->settings->messages.number_of_images;
  return status;
}

/* Returns DQ_AGAIN if there is no room for all of that now. */
static DqStatus try_to_put(DqZmqSender *self, const DqStream2Image *image, GError **error) {
  DqStatus status = DQ_OK;
  while (status == DQ_OK && has_room(self)) {
    if (self->open == image->series)
      return send_image(self, image, error);
    status = self->open ? send_end(self, error) : send_start(self, image->series, error);
  }
  return status == DQ_OK ? DQ_AGAIN : status;
}

static DqStatus await_news(DqZmqSender *self, gint64 warn_at) {
  const gboolean may_warn = !self->consumers->len && !self->has_warned_of_absence;
  if (may_warn && dq_now() >= warn_at) {
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "No consumer is connected to %s, so the stream waits. Start one, or set "
                     "leaky=true to skip frames.",
                     self->settings->uri);
    self->has_warned_of_absence = TRUE;
  }
  return dq_zmq_socket_wait(&self->socket, self->waker, may_warn ? warn_at : DQ_NEVER);
}

/* A consumer may wait for the end of a series that is whole, while the next is long in coming. */
static DqStatus end_whole_series(DqZmqSender *self, GError **error) {
  while (self->open && self->is_whole) {
    const DqStatus status = has_room(self) && self->open ? send_end(self, error) : DQ_AGAIN;
    if (status == DQ_FAILED)
      return status;
    /* Otherwise the end goes before the next start, or at the finish. */
    if (self->open && (self->settings->leaky ||
                       dq_zmq_socket_wait(&self->socket, self->waker, DQ_NEVER) == DQ_INTERRUPTED))
      break;
  }
  return DQ_OK;
}

DqStatus dq_zmq_sender_put(DqZmqSender *self, const DqStream2Image *image, GError **error) {
  const gint64 warn_at = dq_now() + WARN_AFTER;
  DqStatus status;
  while ((status = try_to_put(self, image, error)) == DQ_AGAIN && !self->settings->leaky)
    if (await_news(self, warn_at) == DQ_INTERRUPTED)
      return DQ_INTERRUPTED;
  if (status == DQ_AGAIN)
    dq_zmq_sender_skip(self);
  if (status == DQ_OK)
    status = end_whole_series(self, error);
  dq_report_publish(self->report);
  return status == DQ_AGAIN ? DQ_OK : status;
}

void dq_zmq_sender_skip(DqZmqSender *self) {
  g_mutex_lock(&self->skip_lock);
  const guint64 skipped = ++self->skipped;
  dq_report_set(self->report, SKIPPED, skipped);
  g_mutex_unlock(&self->skip_lock);
  if (skipped == 1)
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Frames are skipped while %s has no consumer that keeps up, because "
                     "leaky=true.",
                     self->settings->uri);
}

/* ZeroMQ releases a short message before it has written that, and would drop it on closing. So the
 * kernel is asked too. */
static gboolean has_delivered(DqZmqSender *self) {
  gboolean is_empty = g_atomic_int_get(&self->queued) == 0;
  for (guint i = 0; is_empty && i < self->consumers->len; i++) {
    int bytes = 0;
    is_empty = ioctl(g_array_index(self->consumers, int, i), SIOCOUTQ, &bytes) != 0 || bytes == 0;
  }
  return is_empty;
}

DqStatus dq_zmq_sender_finish(DqZmqSender *self, GError **error) {
  const gint64 deadline = self->settings->leaky ? dq_now() + LEAKY_FINISH : DQ_NEVER;
  for (;;) {
    if (has_room(self) && self->open && send_end(self, error) == DQ_FAILED)
      return DQ_FAILED;
    dq_report_publish(self->report);
    if (!self->consumers->len || (!self->open && has_delivered(self)) || dq_now() >= deadline)
      return DQ_OK;
    if (dq_zmq_socket_wait(&self->socket, self->waker, dq_now() + DRAIN_INTERVAL) == DQ_INTERRUPTED)
      return DQ_INTERRUPTED;
  }
}

void dq_zmq_sender_free(DqZmqSender *self) {
  const int queued = g_atomic_int_get(&self->queued);
  if (queued && self->consumers->len && !self->settings->leaky)
    dq_report_notice(
        self->report, DQ_NOTICE_WARNING,
        "The stop may lose %d messages that still wait for a consumer. End the stream first, "
        "as gst-launch-1.0 -e does.",
        queued);
  if (self->open && dq_zmq_socket_can_send(&self->socket))
    send_end(self, NULL);
  g_clear_pointer(&self->open, g_atomic_rc_box_release);
  dq_zmq_socket_close(&self->socket);
  g_clear_pointer(&self->chunker, dq_chunker_free);
  g_array_unref(self->consumers);
  g_array_unref(self->callers);
  g_mutex_clear(&self->skip_lock);
  g_free(self);
}
