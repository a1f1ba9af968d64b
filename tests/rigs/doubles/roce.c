/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A stand-in for the roce module, for machines that have a GPU and no RDMA device. It joins two
 * elements of one process, and refuses a wrong key, right or bound. With ROCE_DOUBLE_GPU set it
 * reaches device memory, by CUDA's copies. With ROCE_DOUBLE_EARLIER set, a receiver seems to be of
 * a release whose STATE has no flags. It says nothing of a NIC. */
#include "base/lock.h"
#include "gpu/stream.h"
#include "rdma/framed/records.h"
#include "rdma/queue-pair.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
  DqQueuePair qp;
  struct End *end;
  GHashTable *mrs;
  GQueue receives, completions; /* Of DqWork, and of DqCompletion. */
} Pair;

typedef struct End {
  DqConnector connector;
  struct End *peer, *caller;
  Pair *qp;
  gboolean listens;
  guint8 greeting[DQ_GREETING_SIZE];
  GQueue events;
} End;

typedef struct {
  DqCmEvent event;
  DqCmDetails call;
} Event;

static GMutex lock;
static End *server;
static guint last_key;

static int register_mr(DqQueuePair *qp, DqMr *mr) {
  DQ_LOCK(&lock);
  if (mr->region->memory.kind == DQ_MEMORY_DEVICE && !g_getenv("ROCE_DOUBLE_GPU"))
    return EFAULT;
  mr->local = mr->remote = ++last_key;
  mr->way = "double";
  g_hash_table_insert(((Pair *)qp)->mrs, GUINT_TO_POINTER(last_key), g_memdup2(mr, sizeof *mr));
  return 0;
}

static void deregister_mr(DqQueuePair *qp, DqMr *mr) {
  DQ_LOCK(&lock);
  g_assert_true(g_hash_table_remove(((Pair *)qp)->mrs, GUINT_TO_POINTER(mr->local)));
}

static guint8 *reach(Pair *qp, guint32 number, guint64 address, gsize length, DqAccess access,
                     DqGpu **gpu) {
  const DqMr *mr = g_hash_table_lookup(qp->mrs, GUINT_TO_POINTER(number));
  g_assert_true(mr && (mr->access & access) == access);
  g_assert_true(address >= mr->address && address - mr->address + length <= mr->region->size);
  if (mr->region->memory.kind == DQ_MEMORY_DEVICE)
    *gpu = mr->region->memory.gpu;
  return mr->region->data + (address - mr->address);
}

static void copy(DqGpu *gpu, void *to, const void *from, gsize size) {
  static DqStream *stream;
  if (!gpu) {
    memcpy(to, from, size);
    return;
  }
  stream = stream ? stream : dq_stream_new(gpu, NULL);
  dq_stream_copy(stream, to, from, size);
  g_assert_true(dq_stream_finish(stream, NULL));
}

/* A receiver's records are whole in each message, and shorter than 256 bytes. */
static void clear_state_flags(guint8 *message, gsize length) {
  for (gsize at = 0;
       at + DQ_CONTROL_RECORD_HEAD <= length && message[at] >= DQ_CONTROL_RECORD_GRANT;
       at += DQ_CONTROL_RECORD_HEAD + message[at + 7])
    message[at + 3] = 0;
}

static void move(Pair *self, Pair *peer, const DqWork *work, const DqWork *receive) {
  const DqAccess access = work->opcode > DQ_OP_READ    ? DQ_ACCESS_ATOMIC
                          : work->opcode == DQ_OP_READ ? DQ_ACCESS_READ
                                                       : DQ_ACCESS_WRITE;
  const gsize length = work->length;
  DqGpu *gpu = NULL;
  g_assert_cmpuint(length, <=, work->mr ? self->qp.max_message : self->qp.max_inline);
  guint8 *local =
      work->mr ? reach(self, work->mr->local, dq_mr_address(work->mr, work->data), length, 0, &gpu)
               : (guint8 *)work->data;
  g_assert_true(work->opcode >= DQ_OP_WRITE_IMMEDIATE || length <= receive->length);
  guint8 *remote = work->opcode < DQ_OP_WRITE_IMMEDIATE
                       ? reach(peer, receive->remote_key, receive->remote_address, length, 0, &gpu)
                       : reach(peer, work->remote_key, work->remote_address, length, access, &gpu);
  guint64 word = 0;
  copy(gpu, work->opcode < DQ_OP_READ ? remote : local, work->opcode < DQ_OP_READ ? local : remote,
       length);
  if (work->opcode == DQ_OP_SEND && !gpu && g_getenv("ROCE_DOUBLE_EARLIER"))
    clear_state_flags(remote, length);
  if (access != DQ_ACCESS_ATOMIC)
    return;
  copy(gpu, &word, remote, sizeof word);
  word = work->opcode == DQ_OP_FETCH_ADD ? word + work->operand
         : word == work->operand         ? work->swap
                                         : word;
  copy(gpu, remote, &word, sizeof word);
}

static void complete(Pair *qp, DqCompletion completion) {
  g_queue_push_tail(&qp->completions, g_memdup2(&completion, sizeof completion));
  eventfd_write(qp->qp.fd, 1);
}

static int post(DqQueuePair *qp, const DqWork *works, guint count, GError **error) {
  DQ_LOCK(&lock);
  Pair *self = (Pair *)qp, *peer = self->end->peer ? self->end->peer->qp : NULL;
  const DqWork *work = works;
  for (; peer && work < works + count; work++) {
    const gboolean is_heard = work->opcode <= DQ_OP_WRITE_IMMEDIATE;
    g_autofree DqWork *receive = is_heard ? g_queue_pop_head(&peer->receives) : NULL;
    if (is_heard && !receive)
      break;
    if (work->length)
      move(self, peer, work, receive);
    if (is_heard)
      complete(peer, (DqCompletion){NULL, TRUE, work->opcode == DQ_OP_WRITE_IMMEDIATE,
                                    work->opcode != DQ_OP_SEND, work->length, work->immediate});
    complete(self, (DqCompletion){.id = work->id});
  }
  return (int)(work - works);
}

static int receive(DqQueuePair *qp, const DqMr *mr, const guint8 *data, guint32 length) {
  DQ_LOCK(&lock);
  const DqWork place = {.length = length, .remote_address = dq_mr_address(mr, data), mr->local};
  g_queue_push_tail(&((Pair *)qp)->receives, g_memdup2(&place, sizeof place));
  return ((Pair *)qp)->receives.length > DQ_RECEIVE_DEPTH ? ENOMEM : 0;
}

static guint poll_qp(DqQueuePair *qp, DqCompletion *completions, guint most) {
  DQ_LOCK(&lock);
  g_autofree DqCompletion *first = g_queue_pop_head(&((Pair *)qp)->completions);
  if (first)
    *completions = *first;
  return first != NULL;
}

static void arm(DqQueuePair *qp) {
  eventfd_read(qp->fd, &(eventfd_t){0});
}

static void tell(End *end, DqCmEvent event, const guint8 *greeting) {
  Event *news = g_memdup2(&(Event){event, {.why = "nothing listens"}}, sizeof(Event));
  if (greeting)
    memcpy(news->call.greeting, greeting, DQ_GREETING_SIZE);
  g_queue_push_tail(&end->events, news);
  eventfd_write(end->connector.fd, 1);
}

static gboolean start_connecting(DqConnector *connector, GError **error) {
  DQ_LOCK(&lock);
  tell((End *)connector, DQ_CM_ROUTED, NULL);
  return TRUE;
}

static DqCmEvent next(DqConnector *connector, DqCmDetails *call, GError **error) {
  DQ_LOCK(&lock);
  g_autofree Event *news = g_queue_pop_head(&((End *)connector)->events);
  if (news)
    *call = news->call;
  else
    eventfd_read(connector->fd, &(eventfd_t){0});
  return news ? news->event : DQ_CM_NONE;
}

static DqQueuePair *open_qp(DqConnector *connector, GError **error) {
  DQ_LOCK(&lock);
  End *self = (End *)connector;
  self->qp = g_new(Pair, 1);
  *self->qp = (Pair){{register_mr, receive, deregister_mr, post, poll_qp, arm, NULL,
                      eventfd(0, EFD_NONBLOCK), "double", .mtu = 4096, 8 * DQ_MIB, 220},
                     self,
                     g_hash_table_new_full(NULL, NULL, NULL, g_free)};
  return &self->qp->qp;
}

static gboolean proceed(DqConnector *connector, const guint8 *greeting) {
  DQ_LOCK(&lock);
  End *self = (End *)connector;
  if (self->listens) {
    self->peer = g_steal_pointer(&self->caller);
    self->peer->peer = self;
    tell(self->peer, DQ_CM_UP, greeting);
    tell(self, DQ_CM_UP, NULL);
  } else if (server) {
    server->caller = self;
    tell(server, DQ_CM_REQUEST, greeting);
  }
  return server != NULL;
}

static void refuse(DqConnector *connector, const guint8 *greeting) {
  DQ_LOCK(&lock);
  tell(g_steal_pointer(&((End *)connector)->caller), DQ_CM_UNANSWERED, greeting);
}

static void hang_up(DqConnector *connector) {
  DQ_LOCK(&lock);
  End *self = (End *)connector, *peer = g_steal_pointer(&self->peer);
  g_autofree Pair *qp = g_steal_pointer(&self->qp);
  if (peer) {
    peer->peer = NULL;
    tell(peer, DQ_CM_DOWN, NULL);
  }
  if (qp) {
    close(qp->qp.fd);
    g_hash_table_unref(qp->mrs);
    g_queue_clear_full(&qp->receives, g_free);
    g_queue_clear_full(&qp->completions, g_free);
  }
}

static void free_end(DqConnector *connector) {
  End *self = (End *)connector;
  hang_up(connector);
  DQ_LOCK(&lock);
  server = server == self ? NULL : server;
  g_queue_clear_full(&self->events, g_free);
  close(connector->fd);
  g_free(self);
}

static DqConnector *new_end(const DqRdmaRoute *route, GError **error) {
  DQ_LOCK(&lock);
  End *self = g_new(End, 1);
  *self = (End){{start_connecting, next, open_qp, proceed, refuse, hang_up, free_end,
                 eventfd(0, EFD_NONBLOCK), 1},
                .listens = route->remote.size == 0};
  server = self->listens ? self : server;
  return &self->connector;
}

const DqRdmaDriver DQ_RDMA_DRIVER = {new_end};
