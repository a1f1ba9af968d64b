/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/connection.h"

#include <sys/epoll.h>
#include <unistd.h>

/* A request is signalled after so many, or so many bytes, and at the end of a batch. */
#define SIGNAL_COUNT 32
#define SIGNAL_BYTES DQ_MIB
/* A quiet peer gets an empty write, which its device answers and its program never sees. */
#define PROBE_AFTER (2 * DQ_SECOND)
/* Soft-RoCE sends a packet again for ever, so no completion tells of a host that has vanished. */
#define PATIENCE (10 * DQ_SECOND)
#define PACE_BATCH (250 * DQ_MICROSECOND)
#define PACE_CATCH_UP (5 * DQ_MILLISECOND)
#define SOCKET_RETRY (50 * DQ_MICROSECOND)

static void watch(DqChannel *self, int fd) {
  epoll_ctl(self->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN});
}

static void init(DqChannel *self, const DqRdmaSettings *settings, gboolean sends,
                 DqReport *report) {
  *self = (DqChannel){settings, report, .fd = epoll_create1(EPOLL_CLOEXEC),
                      .backlog = g_array_new(FALSE, FALSE, sizeof(DqWork)), .sends = sends};
  dq_keyring_init(&self->keyring, report);
}

static void adopt(DqChannel *self, DqPair *pair) {
  self->keyring.pair = self->pair = pair;
  self->queued = self->posted = self->completed = self->asked = self->spent = 0;
  self->credits = G_MAXUINT64;
  self->first = self->next = self->count = 0;
  self->broken = self->probing = self->hung_up = self->overflowed = FALSE;
  g_clear_pointer(&self->why, g_free);
  g_array_set_size(self->backlog, 0);
  if (pair->fd >= 0)
    watch(self, pair->fd);
  dq_report_label(self->report, "device", pair->name);
}

gboolean dq_channel_init(DqChannel *self, const DqRdmaSettings *settings, gboolean sends,
                         DqReport *report, GError **error) {
  init(self, settings, sends, report);
  if (!dq_dialer_init(&self->dialer, settings, sends, report, error))
    return FALSE;
  watch(self, self->dialer.connector->fd);
  return TRUE;
}

gboolean dq_channel_init_with(DqChannel *self, const DqRdmaSettings *settings, gboolean sends,
                              DqReport *report, DqPair *pair) {
  init(self, settings, sends, report);
  self->dialer.due = DQ_NEVER;
  if (pair)
    adopt(self, pair);
  return pair != NULL;
}

void dq_channel_hang_up(DqChannel *self) {
  if (self->pair && self->pair->fd >= 0)
    epoll_ctl(self->fd, EPOLL_CTL_DEL, self->pair->fd, NULL);
  if (self->dialer.connector)
    dq_dialer_hang_up(&self->dialer);
  else if (self->pair)
    self->pair->close(self->pair);
  self->was_up = self->pair && (self->up || self->hung_up);
  self->pair = NULL;
  self->up = FALSE;
  dq_keyring_empty(&self->keyring);
}

void dq_channel_clear(DqChannel *self) {
  if (!self->backlog)
    return;
  dq_channel_hang_up(self);
  dq_dialer_clear(&self->dialer);
  dq_keyring_clear(&self->keyring);
  g_clear_pointer(&self->backlog, g_array_unref);
  g_clear_pointer(&self->why, g_free);
  close(self->fd);
}

void dq_channel_break(DqChannel *self, const char *format, ...) {
  if (self->broken)
    return;
  va_list arguments;
  va_start(arguments, format);
  g_free(self->why);
  self->why = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  self->broken = TRUE;
}

gboolean dq_channel_mourn(DqChannel *self, guint64 lost, GError **error) {
  const DqLinkSettings *link = &self->settings->link;
  const DqError code = self->sends ? DQ_ERROR_WRITE : DQ_ERROR_READ;
  g_autofree char *loss =
      lost ? g_strdup_printf(" Up to %lu buffers on their way are lost.", lost) : g_strdup("");
  dq_report_add(self->report, DQ_RDMA_DROPPED_DISCONNECT, lost);
  if (!self->dialer.connector)
    return dq_fail(error, code, "The queue pair of %s failed: %s.%s", link->uri, self->why, loss);
  if (link->reconnect) {
    dq_report_loss(self->report, DQ_RDMA_DISCONNECTS, 1,
                   "The peer of %s went away: %s.%s Waiting for another.", link->uri, self->why,
                   loss);
    return TRUE;
  }
  dq_report_add(self->report, DQ_RDMA_DISCONNECTS, 1);
  return dq_fail(error, code, "The peer of %s went away: %s.%s%s", link->uri, self->why, loss,
                 self->settings->mode == DQ_MODE_POST ? ""
                                                      : " Set reconnect=true to wait for another.");
}

static DqChannelEvent take_completion(DqChannel *self) {
  if (!self->pair || self->broken)
    return DQ_CHANNEL_IDLE;
  if (self->next == self->count) {
    self->next = 0;
    self->count = self->pair->poll(self->pair, self->completions, G_N_ELEMENTS(self->completions));
    if (self->count == 0)
      return DQ_CHANNEL_IDLE;
    self->last_life = dq_now();
  }
  const DqCompletion *done = &self->completions[self->next++];
  if (done->failure) {
    self->overflowed = done->is_receive;
    dq_channel_break(self, "%s", done->failure);
    return DQ_CHANNEL_IDLE;
  }
  if (done->is_receive) {
    self->received = *done;
    return DQ_CHANNEL_RECEIVED;
  }
  self->probing = self->probing && done->id != 0;
  self->completed = MAX(self->completed, done->id);
  return DQ_CHANNEL_SENT;
}

static int post(DqChannel *self, const DqWork *works, guint count) {
  g_autoptr(GError) error = NULL;
  if (self->posted == self->completed && !self->probing)
    self->last_life = dq_now();
  const int taken = self->pair->post(self->pair, works, count, &error);
  if (taken < 0)
    dq_channel_break(self, "%s", error->message);
  return taken;
}

static gint64 check_due(const DqChannel *self) {
  const gboolean waits = self->probing || self->posted > self->completed;
  return self->up && self->dialer.connector ? self->last_life + (waits ? PATIENCE : PROBE_AFTER)
                                            : DQ_NEVER;
}

static void check_life(DqChannel *self, gint64 now) {
  if (now < check_due(self))
    return;
  if (!self->probing && self->posted == self->completed) {
    self->probing = post(self, &(DqWork){DQ_OP_WRITE, .signalled = TRUE}, 1) > 0;
  } else if (self->probing || self->settings->wire != DQ_WIRE_PLAIN) {
    dq_channel_break(self, "it has not answered for %ld s", PATIENCE / DQ_SECOND);
  } else {
    /* Without credits, a slow peer looks the same. */
    if (!self->warned)
      dq_report_notice(self->report, DQ_NOTICE_WARNING,
                       "The peer of %s has taken nothing for %ld s. Check that it is receiving.",
                       self->settings->link.uri, PATIENCE / DQ_SECOND);
    self->warned = TRUE;
    self->last_life = now;
  }
}

static DqChannelEvent come_up(DqChannel *self) {
  self->up = TRUE;
  self->last_life = dq_now();
  return DQ_CHANNEL_UP;
}

static DqChannelEvent take_call(DqChannel *self, GError **error) {
  DqPair *pair = NULL;
  if (!self->dialer.connector) {
    const gboolean first = !self->announced;
    self->announced = TRUE;
    return first ? DQ_CHANNEL_OPENED : self->pair && !self->up ? come_up(self) : DQ_CHANNEL_IDLE;
  }
  switch (dq_dialer_next(&self->dialer, &pair, error)) {
  case DQ_CALL_ROUTED: adopt(self, pair); return DQ_CHANNEL_OPENED;
  case DQ_CALL_UP: return come_up(self);
  case DQ_CALL_UNANSWERED:
    dq_channel_break(self, "it gave the connection up");
    dq_channel_hang_up(self);
    return DQ_CHANNEL_CLOSED;
  case DQ_CALL_DOWN: self->hung_up = TRUE; return DQ_CHANNEL_IDLE;
  case DQ_CALL_FAILED: return DQ_CHANNEL_FAILED;
  default: return DQ_CHANNEL_IDLE;
  }
}

DqChannelEvent dq_channel_next(DqChannel *self, gboolean thorough, GError **error) {
  DqChannelEvent event = take_completion(self);
  if (event != DQ_CHANNEL_IDLE || !thorough)
    return event;
  if (!self->pair || !(self->broken || self->hung_up))
    event = take_call(self, error);
  if (event != DQ_CHANNEL_IDLE || !self->pair)
    return event;
  /* What completed before the peer left still counts. */
  self->pair->arm(self->pair);
  event = take_completion(self);
  if (event != DQ_CHANNEL_IDLE)
    return event;
  self->orderly = self->hung_up && !self->broken;
  if (self->orderly)
    dq_channel_break(self, "it closed the connection");
  const gint64 now = dq_now();
  if (!self->broken)
    check_life(self, now);
  dq_keyring_sweep(&self->keyring, now);
  if (!self->broken)
    return DQ_CHANNEL_IDLE;
  dq_channel_hang_up(self);
  return DQ_CHANNEL_CLOSED;
}

gint64 dq_channel_due(const DqChannel *self) {
  if (self->pair && self->broken)
    return 0;
  return MIN(MIN(self->dialer.due, check_due(self)),
             self->up && self->posted < self->queued && self->retry_due ? self->retry_due
                                                                        : DQ_NEVER);
}

guint64 dq_channel_queue(DqChannel *self, DqWork work) {
  work.id = ++self->queued;
  self->asked += work.opcode <= DQ_OP_WRITE_IMMEDIATE;
  g_array_append_val(self->backlog, work);
  return work.id;
}

guint64 dq_channel_queue_split(DqChannel *self, DqWork work, gsize size, gsize most) {
  for (; size > most; size -= most, work.data += most, work.remote_address += most) {
    DqWork piece = work;
    piece.opcode = work.opcode == DQ_OP_WRITE_IMMEDIATE ? DQ_OP_WRITE : work.opcode;
    piece.length = most;
    dq_channel_queue(self, piece);
  }
  work.length = size;
  return dq_channel_queue(self, work);
}

/* Marks the requests that are to be signalled, and returns how many go. */
static guint choose_batch(const DqChannel *self, DqWork *works, double most_bytes) {
  const guint room = DQ_SEND_DEPTH - (self->posted - self->completed);
  const guint most = MIN(MIN(room, DQ_MOST_POSTED), self->queued - self->posted);
  guint64 spent = self->spent, bytes = 0, signalled_bytes = 0;
  guint count = 0;
  for (; count < most && (double)bytes < most_bytes; count++) {
    DqWork *work = &works[count];
    spent += work->opcode <= DQ_OP_WRITE_IMMEDIATE;
    if (spent > MAX(self->credits, self->spent))
      break;
    bytes += work->length;
    work->signalled = (count + 1) % SIGNAL_COUNT == 0 || bytes - signalled_bytes >= SIGNAL_BYTES;
    signalled_bytes = work->signalled ? bytes : signalled_bytes;
  }
  if (count)
    works[count - 1].signalled = TRUE;
  return count;
}

static void account(DqChannel *self, const DqWork *works, guint count, double byte_time) {
  guint64 bytes = 0;
  for (guint i = 0; i < count; i++) {
    self->spent += works[i].opcode <= DQ_OP_WRITE_IMMEDIATE;
    bytes += works[i].length;
  }
  self->pace_due += (gint64)MIN((double)bytes * byte_time, 1e18);
  self->posted += count;
  self->first += count;
  if (self->sends) {
    dq_report_add(self->report, DQ_RDMA_REQUESTS, count);
    dq_report_add(self->report, DQ_RDMA_BATCHES, 1);
  }
  if (self->first >= self->backlog->len / 2) {
    g_array_remove_range(self->backlog, 0, self->first);
    self->first = 0;
  }
}

gboolean dq_channel_post(DqChannel *self) {
  const double byte_time = self->settings->rate ? 8e9 / self->settings->rate : 0;
  self->retry_due = 0;
  if (!self->up || self->broken || self->posted == self->queued)
    return FALSE;
  if (byte_time) {
    const gint64 now = dq_now();
    self->pace_due = MAX(self->pace_due, now - PACE_CATCH_UP);
    self->retry_due = now < self->pace_due ? self->pace_due : 0;
  }
  DqWork *works = &g_array_index(self->backlog, DqWork, self->first);
  const guint count =
      self->retry_due ? 0 : choose_batch(self, works, byte_time ? PACE_BATCH / byte_time : 1e18);
  const int taken = count ? post(self, works, count) : -1;
  if (taken == 0)
    self->retry_due = dq_now() + SOCKET_RETRY;
  if (taken > 0)
    account(self, works, taken, byte_time);
  return taken > 0;
}

void dq_channel_receive(DqChannel *self, const DqKey *key, const guint8 *data, guint32 length) {
  const int result = self->pair->receive(self->pair, key, data, length);
  if (result)
    dq_channel_break(self, "%s refuses a receive: %s", self->pair->name, g_strerror(result));
}
