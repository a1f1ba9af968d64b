/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/connection.h"

#include "base/log.h"

#include <sys/epoll.h>
#include <unistd.h>

/* A request is signalled after so many, or so many bytes, and at the end of a batch. */
#define SIGNAL_COUNT 32
#define SIGNAL_BYTES DQ_MIB
/* After this much silence the peer is probed with an empty write. Its device answers that, and its
 * program never sees it. */
#define PROBE_AFTER (2 * DQ_SECOND)
/* Soft-RoCE sends a packet again for ever, so no completion tells of a host that has vanished. */
#define TIMEOUT (10 * DQ_SECOND)
#define PACE_CATCH_UP (5 * DQ_MILLISECOND)
#define SOCKET_RETRY (50 * DQ_MICROSECOND)

static void watch(DqConnection *self, int fd) {
  epoll_ctl(self->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN});
}

static void init(DqConnection *self, const DqRdmaSettings *settings, gboolean sends,
                 DqReport *report) {
  *self = (DqConnection){.settings = settings,
                         .report = report,
                         .pacer = dq_pacer_make(settings->rate, PACE_CATCH_UP),
                         .fd = epoll_create1(EPOLL_CLOEXEC),
                         .backlog = g_array_new(FALSE, FALSE, sizeof(DqWork)),
                         .sends = sends};
  dq_mr_cache_init(&self->mr_cache, report);
}

static void adopt(DqConnection *self, DqQueuePair *qp) {
  self->mr_cache.qp = self->qp = qp;
  self->queued = self->posted = self->completed = self->credits_needed = self->credits_used = 0;
  self->credits = G_MAXUINT64;
  self->first = self->next = self->count = 0;
  self->broken = self->probing = self->hung_up = self->overflowed = FALSE;
  g_clear_pointer(&self->why, g_free);
  g_array_set_size(self->backlog, 0);
  if (qp->fd >= 0)
    watch(self, qp->fd);
  dq_report_label(self->report, "device", qp->name);
  dq_log_info(self->report,
              "Opened queue pair %u on %s, with an MTU of %u and messages of up to %u bytes, %u of "
              "them inline",
              qp->number, qp->name, qp->mtu, qp->max_message, qp->max_inline);
}

gboolean dq_connection_init(DqConnection *self, const DqRdmaSettings *settings, gboolean sends,
                            DqReport *report, GError **error) {
  init(self, settings, sends, report);
  if (!dq_connection_manager_init(&self->manager, settings, sends, report, error))
    return FALSE;
  watch(self, self->manager.connector->fd);
  return TRUE;
}

gboolean dq_connection_init_with(DqConnection *self, const DqRdmaSettings *settings, gboolean sends,
                                 DqReport *report, DqQueuePair *qp) {
  init(self, settings, sends, report);
  self->manager.deadline = DQ_NEVER;
  if (qp)
    adopt(self, qp);
  return qp != NULL;
}

void dq_connection_hang_up(DqConnection *self) {
  if (self->qp && self->qp->fd >= 0)
    epoll_ctl(self->fd, EPOLL_CTL_DEL, self->qp->fd, NULL);
  if (self->manager.connector)
    dq_connection_manager_hang_up(&self->manager);
  else if (self->qp)
    self->qp->close(self->qp);
  self->was_up = self->qp && (self->up || self->hung_up);
  self->qp = NULL;
  self->up = FALSE;
  dq_mr_cache_empty(&self->mr_cache);
}

void dq_connection_clear(DqConnection *self) {
  if (!self->backlog)
    return;
  dq_connection_hang_up(self);
  dq_connection_manager_clear(&self->manager);
  dq_mr_cache_clear(&self->mr_cache);
  g_clear_pointer(&self->backlog, g_array_unref);
  g_clear_pointer(&self->why, g_free);
  close(self->fd);
}

void dq_connection_break(DqConnection *self, const char *format, ...) {
  if (self->broken)
    return;
  va_list arguments;
  va_start(arguments, format);
  g_free(self->why);
  self->why = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  self->broken = TRUE;
  dq_log_info(self->report, "The connection ends: %s", self->why);
}

gboolean dq_connection_report_disconnect(DqConnection *self, guint64 lost, GError **error) {
  const DqLinkSettings *link = &self->settings->link;
  const DqError code = self->sends ? DQ_ERROR_WRITE : DQ_ERROR_READ;
  g_autofree char *loss =
      lost ? g_strdup_printf(" Up to %lu buffers on their way are lost.", lost) : g_strdup("");
  dq_report_add(self->report, DQ_RDMA_DROPPED_DISCONNECT, lost);
  if (!self->manager.connector)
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

static DqConnectionEvent take_completion(DqConnection *self) {
  if (!self->qp || self->broken)
    return DQ_CONNECTION_IDLE;
  if (self->next == self->count) {
    self->next = 0;
    self->count = self->qp->poll(self->qp, self->completions, G_N_ELEMENTS(self->completions));
    if (self->count == 0)
      return DQ_CONNECTION_IDLE;
    self->last_response = dq_now();
  }
  const DqCompletion *done = &self->completions[self->next++];
  if (done->failure) {
    self->overflowed = done->is_receive;
    dq_connection_break(self, "%s", done->failure);
    return DQ_CONNECTION_IDLE;
  }
  if (done->is_receive) {
    self->received = *done;
    return DQ_CONNECTION_RECEIVED;
  }
  self->probing = self->probing && done->id != 0;
  self->completed = MAX(self->completed, done->id);
  return DQ_CONNECTION_SENT;
}

static int post(DqConnection *self, const DqWork *works, guint count) {
  g_autoptr(GError) error = NULL;
  if (self->posted == self->completed && !self->probing)
    self->last_response = dq_now();
  const int taken = self->qp->post(self->qp, works, count, &error);
  if (taken < 0)
    dq_connection_break(self, "%s", error->message);
  return taken;
}

static gint64 peer_check_deadline(const DqConnection *self) {
  const gboolean waits = self->probing || self->posted > self->completed;
  return self->up && self->manager.connector ? self->last_response + (waits ? TIMEOUT : PROBE_AFTER)
                                             : DQ_NEVER;
}

static void check_peer(DqConnection *self, gint64 now) {
  if (now < peer_check_deadline(self))
    return;
  if (!self->probing && self->posted == self->completed) {
    self->probing = post(self, &(DqWork){DQ_OP_WRITE, .signalled = TRUE}, 1) > 0;
  } else if (self->probing || self->settings->wire != DQ_WIRE_PLAIN) {
    dq_connection_break(self, "it has not answered for %ld s", TIMEOUT / DQ_SECOND);
  } else {
    /* wire=plain has no credits, so a slow peer cannot be told from one that has gone. */
    if (!self->warned)
      dq_report_notice(self->report, DQ_NOTICE_WARNING,
                       "The peer of %s has taken nothing for %ld s. Check that it is receiving.",
                       self->settings->link.uri, TIMEOUT / DQ_SECOND);
    self->warned = TRUE;
    self->last_response = now;
  }
}

static DqConnectionEvent on_connected(DqConnection *self) {
  self->up = TRUE;
  self->last_response = dq_now();
  return DQ_CONNECTION_UP;
}

static DqConnectionEvent take_cm_event(DqConnection *self, GError **error) {
  DqQueuePair *qp = NULL;
  if (!self->manager.connector)
    return self->qp && !self->up ? on_connected(self) : DQ_CONNECTION_IDLE;
  switch (dq_connection_manager_next(&self->manager, &qp, error)) {
  case DQ_CM_ROUTED: adopt(self, qp); return DQ_CONNECTION_OPENED;
  case DQ_CM_UP: return on_connected(self);
  case DQ_CM_UNANSWERED:
    dq_connection_break(self, "it gave the connection up");
    dq_connection_hang_up(self);
    return DQ_CONNECTION_CLOSED;
  case DQ_CM_DOWN: self->hung_up = TRUE; return DQ_CONNECTION_IDLE;
  case DQ_CM_FAILED: return DQ_CONNECTION_FAILED;
  default: return DQ_CONNECTION_IDLE;
  }
}

DqConnectionEvent dq_connection_next(DqConnection *self, gboolean thorough, GError **error) {
  DqConnectionEvent event = take_completion(self);
  if (event != DQ_CONNECTION_IDLE || !thorough)
    return event;
  if (!self->qp || !(self->broken || self->hung_up))
    event = take_cm_event(self, error);
  if (event != DQ_CONNECTION_IDLE || !self->qp)
    return event;
  /* What completed before the peer left still counts. */
  self->qp->arm(self->qp);
  event = take_completion(self);
  if (event != DQ_CONNECTION_IDLE)
    return event;
  self->orderly = self->hung_up && !self->broken;
  if (self->orderly)
    dq_connection_break(self, "it closed the connection");
  const gint64 now = dq_now();
  if (!self->broken)
    check_peer(self, now);
  dq_mr_cache_sweep(&self->mr_cache, now);
  if (!self->broken)
    return DQ_CONNECTION_IDLE;
  dq_connection_hang_up(self);
  return DQ_CONNECTION_CLOSED;
}

gint64 dq_connection_deadline(const DqConnection *self) {
  if (self->qp && self->broken)
    return 0;
  return MIN(MIN(self->manager.deadline, peer_check_deadline(self)),
             self->up && self->posted < self->queued && self->retry_deadline ? self->retry_deadline
                                                                             : DQ_NEVER);
}

guint64 dq_connection_queue(DqConnection *self, DqWork work) {
  work.id = ++self->queued;
  self->credits_needed += work.opcode <= DQ_OP_WRITE_IMMEDIATE;
  g_array_append_val(self->backlog, work);
  return work.id;
}

guint64 dq_connection_queue_split(DqConnection *self, DqWork work, gsize size, gsize most) {
  for (; size > most; size -= most, work.data += most, work.remote_address += most) {
    DqWork piece = work;
    piece.opcode = work.opcode == DQ_OP_WRITE_IMMEDIATE ? DQ_OP_WRITE : work.opcode;
    piece.length = most;
    dq_connection_queue(self, piece);
  }
  work.length = size;
  return dq_connection_queue(self, work);
}

/* Marks the requests that are to be signalled, and returns how many go. */
static guint choose_batch(const DqConnection *self, DqWork *works) {
  const guint room = DQ_SEND_DEPTH - (self->posted - self->completed);
  const guint most = MIN(MIN(room, DQ_MOST_POSTED), self->queued - self->posted);
  guint64 credits_used = self->credits_used, bytes = 0, signalled_bytes = 0;
  guint count = 0;
  for (; count < most && (double)bytes < self->pacer.batch_bytes; count++) {
    DqWork *work = &works[count];
    credits_used += work->opcode <= DQ_OP_WRITE_IMMEDIATE;
    if (credits_used > MAX(self->credits, self->credits_used))
      break;
    bytes += work->length;
    work->signalled = (count + 1) % SIGNAL_COUNT == 0 || bytes - signalled_bytes >= SIGNAL_BYTES;
    signalled_bytes = work->signalled ? bytes : signalled_bytes;
  }
  if (count)
    works[count - 1].signalled = TRUE;
  return count;
}

static void account(DqConnection *self, const DqWork *works, guint count) {
  guint64 bytes = 0;
  for (guint i = 0; i < count; i++) {
    self->credits_used += works[i].opcode <= DQ_OP_WRITE_IMMEDIATE;
    bytes += works[i].length;
  }
  dq_pacer_count_sent(&self->pacer, bytes);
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

gboolean dq_connection_post(DqConnection *self) {
  self->retry_deadline = 0;
  if (!self->up || self->broken || self->posted == self->queued)
    return FALSE;
  if (self->pacer.byte_time) {
    const gint64 now = dq_now(), deadline = dq_pacer_deadline(&self->pacer, now);
    self->retry_deadline = now < deadline ? deadline : 0;
  }
  DqWork *works = &g_array_index(self->backlog, DqWork, self->first);
  const guint count = self->retry_deadline ? 0 : choose_batch(self, works);
  const int taken = count ? post(self, works, count) : -1;
  if (taken == 0)
    self->retry_deadline = dq_now() + SOCKET_RETRY;
  if (taken > 0)
    account(self, works, taken);
  return taken > 0;
}

void dq_connection_receive(DqConnection *self, const DqMr *mr, const guint8 *data, guint32 length) {
  const int result = self->qp->receive(self->qp, mr, data, length);
  if (result)
    dq_connection_break(self, "%s refuses a receive: %s", self->qp->name, g_strerror(result));
}
