/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Completion queues: the NIC's ring of entries, and the provider's view of it. */
#include "rigs/doubles/verbs.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define COUNTER_MASK 0xFFFFFF

typedef struct {
  struct ibv_comp_channel channel;
  Cq *cq;
} Channel;

/* An entry of 128 bytes ends with the completion: get_sw_cqe() in providers/mlx5/cq.c. */
static struct mlx5_cqe64 *entry_at(const Cq *cq, guint32 number) {
  return (void *)(cq->entries + (gsize)(number % cq->size) * cq->entry_size + cq->entry_size - 64);
}

static void raise_event(Cq *cq) {
  eventfd_write(cq->cq.channel->fd, 1);
  if (++cq->events <= 8)
    write_log("event %u", cq->number);
  cq->armed = FALSE;
}

/* The doorbell is that of mlx5_arm_cq() in providers/mlx5/cq.c. Its sequence number counts the
 * events, as mlx5_cq_event() does. If entries wait beyond its index, the event comes at once. */
void answer_doorbell(Cq *cq) {
  guint64 *doorbell = &cq->registers[MLX5_CQ_DOORBELL / sizeof *doorbell];
  const guint64 word = GUINT64_FROM_BE(__atomic_exchange_n(doorbell, 0, __ATOMIC_ACQUIRE));
  const guint32 request = word >> 32;
  if (!word)
    return;
  REQUIRE((guint32)word == cq->number && request >> 24 == (cq->events & 3) << 4);
  REQUIRE(GUINT32_FROM_BE(__atomic_load_n(&cq->record[1], __ATOMIC_ACQUIRE)) == request);
  cq->armed = TRUE;
  if ((request ^ cq->produced) & COUNTER_MASK)
    raise_event(cq);
}

/* The owner bit is the parity of the round: get_sw_cqe() in providers/mlx5/cq.c. */
void complete(struct ibv_cq *public, struct mlx5_cqe64 entry, const Completion *done) {
  Cq *cq = (Cq *)public;
  struct mlx5_cqe64 *place = entry_at(cq, cq->produced);
  const guint32 consumed = GUINT32_FROM_BE(__atomic_load_n(&cq->record[0], __ATOMIC_ACQUIRE));
  REQUIRE(((cq->produced - consumed) & COUNTER_MASK) < cq->size - 1);
  answer_doorbell(cq);
  if (entry.op_own >> 4 != MLX5_CQE_RESP_ERR)
    entry.timestamp = GUINT64_TO_BE(stamp(cq));
  memcpy(place, &entry, offsetof(struct mlx5_cqe64, op_own));
  __atomic_store_n(&place->op_own, entry.op_own | (cq->produced++ / cq->size & 1),
                   __ATOMIC_RELEASE);
  if (done)
    g_queue_push_tail(&cq->completions, g_memdup2(done, sizeof *done));
  if (cq->armed)
    raise_event(cq);
}

/* A message in the entry is copied by the CPU: handle_responder() in providers/mlx5/cq.c, and
 * copy_to_scat() in qp.c. */
static int next_poll(struct ibv_cq_ex *public) {
  Cq *cq = (Cq *)public;
  LOCK;
  g_autofree Completion *done = g_queue_pop_head(&cq->completions);
  if (!done)
    return ENOENT;
  cq->current = *done;
  cq->polled++;
  public->wr_id = done->wc.wr_id;
  public->status = done->wc.status;
  if (done->sender)
    done->sender->reaped = done->sent;
  if (done->scatter_to)
    memcpy(done->scatter_to, done->scattered, done->wc.byte_len);
  return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attributes) {
  return next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *public) {
  Cq *cq = (Cq *)public;
  __atomic_store_n(&cq->record[0], GUINT32_TO_BE(cq->polled & COUNTER_MASK), __ATOMIC_RELEASE);
}

static uint32_t read_length(struct ibv_cq_ex *cq) {
  return ((Cq *)cq)->current.wc.byte_len;
}

static unsigned read_flags(struct ibv_cq_ex *cq) {
  REQUIRE(!lacks("checksums"));
  return ((Cq *)cq)->current.wc.wc_flags;
}

static uint64_t read_timestamp(struct ibv_cq_ex *public) {
  Cq *cq = (Cq *)public;
  REQUIRE(cq->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
  return GUINT64_FROM_BE(entry_at(cq, cq->polled - 1)->timestamp);
}

static uint64_t read_wall_clock(struct ibv_cq_ex *public) {
  Cq *cq = (Cq *)public;
  REQUIRE(cq->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
  return to_wall_clock(cq, GUINT64_FROM_BE(entry_at(cq, cq->polled - 1)->timestamp));
}

int poll_cq(struct ibv_cq *public, int count, struct ibv_wc *done) {
  Cq *cq = (Cq *)public;
  int polled = 0;
  while (polled < count && next_poll(&cq->cq) == 0)
    done[polled++] = cq->current.wc;
  end_poll(&cq->cq);
  return polled;
}

/* The provider gives the NIC its own index, which is wrong if the entries are read directly. */
int arm(struct ibv_cq *public, int solicited) {
  Cq *cq = (Cq *)public;
  LOCK;
  REQUIRE(public->channel && cq->record[0] == GUINT32_TO_BE(cq->polled & COUNTER_MASK));
  cq->armed = TRUE;
  return 0;
}

/* The ring has the next power of two above the size asked for: create_cq() in
 * providers/mlx5/verbs.c. */
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted) {
  const guint64 times =
      IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  static guint32 numbers;
  if (wanted->cqe > MOST_COMPLETIONS || (wanted->wc_flags & times && lacks("times")))
    return refuse(EOPNOTSUPP);
  LOCK;
  Cq *cq = make(context,
                &(Cq){.cq = {.context = context,
                             .channel = wanted->channel,
                             .start_poll = start_poll,
                             .next_poll = next_poll,
                             .end_poll = end_poll,
                             .read_byte_len = read_length,
                             .read_wc_flags = read_flags,
                             .read_completion_ts = read_timestamp,
                             .read_completion_wallclock_ns = read_wall_clock},
                      .wc_flags = wanted->wc_flags,
                      .number = ++numbers,
                      .size = 1U << g_bit_storage(wanted->cqe),
                      .entry_size = lacks("short") ? 128 : 64},
                sizeof(Cq));
  cq->entries = g_malloc0_n(cq->size, cq->entry_size);
  for (guint i = 0; i < cq->size; i++)
    entry_at(cq, i)->op_own = MLX5_CQE_INVALID << 4;
  if (wanted->channel)
    ((Channel *)wanted->channel)->cq = cq;
  DEVICE(context)->cqs = g_list_prepend(DEVICE(context)->cqs, cq);
  return &cq->cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *user,
                             struct ibv_comp_channel *channel, int vector) {
  return (struct ibv_cq *)create_cq_ex(context, &(struct ibv_cq_init_attr_ex){cqe, user, channel});
}

int ibv_destroy_cq(struct ibv_cq *public) {
  Cq *cq = (Cq *)public;
  LOCK;
  REQUIRE(cq->users == 0 && cq->unacknowledged == 0);
  g_queue_clear_full(&cq->completions, g_free);
  g_free(cq->entries);
  DEVICE(public->context)->cqs = g_list_remove(DEVICE(public->context)->cqs, cq);
  return unmake(public->context, cq);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
  return make(context, &(Channel){{context, eventfd(0, EFD_SEMAPHORE)}}, sizeof(Channel));
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
  close(channel->fd);
  return unmake(channel->context, channel);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user) {
  errno = EIO;
  if (lacks("device") || eventfd_read(channel->fd, &(eventfd_t){0}) != 0)
    return -1;
  *cq = (struct ibv_cq *)((Channel *)channel)->cq;
  ((Channel *)channel)->cq->unacknowledged++;
  return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count) {
  ((Cq *)cq)->unacknowledged -= count;
}
