/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A striding receive queue, in which the NIC packs many frames into each buffer.
 *
 * A frame takes as many strides as it needs. If the rest of a buffer is too short for the next
 * frame, a filler completion uses it up. libibverbs can neither post to such a queue nor read its
 * completions, so both rings are used directly.
 *
 * A frame's handle is its buffer's number, plus one. A buffer is posted again only when the NIC has
 * left it and all its frames have been released. */
#include "engines/nic/verbs/verbs.h"

#include <errno.h>

/* 512 strides are the fewest that every mlx5 device takes. */
#define LOG_STRIDES 9
#define LOG_STRIDE_SIZE 8
#define STRIDES (1U << LOG_STRIDES)
#define STRIDE_SIZE (1U << LOG_STRIDE_SIZE)
#define BUFFER_SIZE ((gsize)STRIDES * STRIDE_SIZE)
#define LEAST_BUFFERS 32
#define MOST_POSTED 512

/* The parts of a completion's byte count. */
#define IS_FILLER(word) ((word) >> 31)
#define STRIDES_USED(word) ((word) >> 16 & 0x3FFF)
#define FRAME_SIZE(word) ((word)&0xFFFF)

/* The two words of a completion queue's doorbell record, and the width of its counter. */
enum { RECORD_CONSUMED, RECORD_ARMED };
#define CQ_COUNTER_MASK 0xFFFFFF

struct DqStriding {
  struct mlx5dv_rwq ring;
  guint32 head, tail; /* The buffers that were posted, and those that the NIC has left. */
  guint used;         /* The strides of the buffer at @tail. */
  guint posted[MOST_POSTED];
  guint first; /* The number of this queue's first buffer. */
  /* For each buffer: its frames that are out, and one more while it is posted. */
  guint references[];
};

/* Completes the reads and writes before it, as the NIC sees them. The barriers of C's atomics reach
 * only other processors on Arm, and leave out write-combining memory on x86. */
static inline void order_for_nic(void) {
#if defined(__x86_64__)
  __asm__ volatile("sfence" ::: "memory");
#elif defined(__aarch64__)
  __asm__ volatile("dsb sy" ::: "memory");
#else
  __sync_synchronize();
#endif
}

/* Keeps the reads after it from seeing what the NIC's memory held earlier. */
static inline void order_from_nic(void) {
#if defined(__aarch64__)
  __asm__ volatile("dmb oshld" ::: "memory");
#elif !defined(__x86_64__)
  __sync_synchronize();
#endif
}

static void write_record(__be32 *record, guint32 value) {
  order_for_nic();
  __atomic_store_n(record, GUINT32_TO_BE(value), __ATOMIC_RELEASE);
}

const char *dq_striding_find_obstacle(const DqVerbs *self, const DqNicPlan *plan) {
  struct mlx5dv_context answer = {.comp_mask = MLX5DV_CONTEXT_MASK_STRIDING_RQ};
  const struct mlx5dv_striding_rq_caps *caps = &answer.striding_rq_caps;
  if (plan->split)
    return "they cannot split frames, as header-size and memory=device need";
  if (!self->mlx5.query_device || self->mlx5.query_device(self->context, &answer) != 0 ||
      !(answer.comp_mask & MLX5DV_CONTEXT_MASK_STRIDING_RQ) ||
      !ibv_is_qpt_supported(caps->supported_qpts, IBV_QPT_RAW_PACKET))
    return "the NIC has none";
  return NULL;
}

void dq_striding_divide_buffers(DqVerbs *self, gsize size) {
  DqNic *nic = &self->nic;
  const guint most = CLAMP(self->limits.max_cqe / STRIDES, 4, MOST_POSTED);
  self->buffer_size = BUFFER_SIZE;
  self->buffers = CLAMP(size / BUFFER_SIZE / nic->rx_queues, LEAST_BUFFERS, 1 << 15);
  self->depth = 1U << (g_bit_storage(MIN(self->buffers / 2, most)) - 1);
  /* Every stride can have a completion. The provider adds one entry, and rounds up to a power of
   * two. One buffer fewer than the depth is posted, so the queue is never full. */
  self->completions = self->depth * STRIDES - 1;
  nic->ring = self->depth * STRIDES;
  nic->spare = (self->buffers - self->depth) * STRIDES;
}

struct ibv_wq *dq_striding_make_wq(DqVerbs *self, struct ibv_wq_init_attr *wanted) {
  struct mlx5dv_wq_init_attr striding = {
      .comp_mask = MLX5DV_WQ_INIT_ATTR_MASK_STRIDING_RQ,
      .striding_rq_attrs = {.single_stride_log_num_of_bytes = LOG_STRIDE_SIZE,
                            .single_wqe_log_num_of_strides = LOG_STRIDES}};
  return self->mlx5.create_wq(self->context, wanted, &striding);
}

int dq_striding_attach(DqVerbs *self, guint queue) {
  DqVerbsRx *rx = &self->rx[queue];
  DqStriding *striding = g_malloc0(sizeof *striding + self->buffers * sizeof(guint));
  rx->striding = striding;
  striding->first = queue * self->buffers;
  struct mlx5dv_obj object = {.rwq = {.in = rx->wq, .out = &striding->ring}};
  const int result = self->mlx5.init_obj(&object, MLX5DV_OBJ_RWQ);
  const gboolean is_as_expected = striding->ring.stride == sizeof(struct mlx5_mprq_wqe) &&
                                  striding->ring.wqe_cnt == self->depth &&
                                  rx->entries.cqe_cnt > self->completions;
  return result ? result : is_as_expected ? 0 : EPROTO;
}

void dq_striding_refill(DqVerbs *self, DqVerbsRx *rx) {
  DqStriding *striding = rx->striding;
  struct mlx5_mprq_wqe *requests = striding->ring.buf;
  const guint count = MIN(self->depth - 1 - (striding->head - striding->tail), rx->unused->len);
  if (count == 0)
    return;
  for (guint i = 0; i < count; i++) {
    const guint buffer = g_array_index(rx->unused, guint, rx->unused->len - 1 - i);
    const guint index = striding->head++ & (self->depth - 1);
    striding->posted[index] = buffer;
    striding->references[buffer - striding->first] = 1;
    mlx5dv_set_data_seg(&requests[index].dseg, BUFFER_SIZE, self->slots.mr->lkey,
                        (guintptr)self->slots.region->data + buffer * BUFFER_SIZE);
  }
  g_array_set_size(rx->unused, rx->unused->len - count);
  write_record(striding->ring.dbrec, striding->head & G_MAXUINT16);
}

static void unref_buffer(DqVerbsRx *rx, guint buffer) {
  if (--rx->striding->references[buffer - rx->striding->first] == 0)
    g_array_append_val(rx->unused, buffer);
}

void dq_striding_release(DqNic *nic, guint queue, gpointer const *handles, guint count) {
  DqVerbsRx *rx = &((DqVerbs *)nic)->rx[queue];
  for (guint i = 0; i < count; i++)
    unref_buffer(rx, GPOINTER_TO_SIZE(handles[i]) - 1);
}

/* One lent frame keeps its whole buffer. The frames of the next call can keep several more, and the
 * ring must still be filled after that. */
gboolean dq_striding_can_lend(DqNic *nic, guint queue) {
  const DqVerbs *self = (DqVerbs *)nic;
  const DqVerbsRx *rx = &self->rx[queue];
  const guint frames_in_buffer = MAX(BUFFER_SIZE / dq_round_up(self->slot_size, STRIDE_SIZE), 1);
  const guint not_kept = rx->striding->head - rx->striding->tail + rx->unused->len;
  return not_kept >= self->depth + DQ_NIC_BATCH / frames_in_buffer + 2;
}

/* The NIC flips the owner bit of its entries each time that it comes round the ring. */
static const struct mlx5_cqe64 *next_completion(DqVerbsRx *rx) {
  struct mlx5_cqe64 *cqe = dq_cqe_at(&rx->entries, rx->consumed);
  const guint8 last_byte = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE);
  const guint owner = (rx->consumed & rx->entries.cqe_cnt) != 0;
  if (last_byte >> 4 == MLX5_CQE_INVALID || (last_byte & MLX5_CQE_OWNER_MASK) != owner)
    return NULL;
  order_from_nic();
  rx->consumed++;
  return cqe;
}

/* A completion that does not name the next free stride would give another frame's bytes. */
static gboolean is_in_step(const DqVerbs *self, const DqStriding *striding,
                           const struct mlx5_cqe64 *cqe) {
  const guint32 word = GUINT32_FROM_BE(cqe->byte_cnt), strides = STRIDES_USED(word);
  if (cqe->op_own >> 4 != MLX5_CQE_RESP_SEND || striding->head == striding->tail ||
      striding->used + strides > STRIDES)
    return FALSE;
  return IS_FILLER(word) ||
         (((GUINT16_FROM_BE(cqe->wqe_id) ^ striding->tail) & (self->depth - 1)) == 0 &&
          GUINT16_FROM_BE(cqe->wqe_counter) == striding->used &&
          FRAME_SIZE(word) <= strides * STRIDE_SIZE);
}

static int explain(const DqVerbs *self, const struct mlx5_cqe64 *cqe, GError **error) {
  g_autofree char *what = cqe->op_own >> 4 == MLX5_CQE_RESP_ERR
                              ? g_strdup_printf("the NIC reports error 0x%02x",
                                                ((const struct mlx5_err_cqe *)cqe)->syndrome)
                              : g_strdup("a completion does not match the buffer that is next");
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "Receiving on verbs://%s failed: %s. Set striding=false, and see dmesg.", self->name,
              what);
  return -1;
}

int dq_striding_poll(DqVerbs *self, DqVerbsRx *rx, DqNicFrame *frames, GError **error) {
  DqStriding *striding = rx->striding;
  const guint32 first = rx->consumed;
  int count = 0;
  for (const struct mlx5_cqe64 *cqe; count < DQ_NIC_BATCH && (cqe = next_completion(rx));) {
    if (G_UNLIKELY(!is_in_step(self, striding, cqe))) {
      /* The frames before it are good, so it is met again in the next call. */
      rx->consumed--;
      if (count == 0)
        return explain(self, cqe, error);
      break;
    }
    const guint32 word = GUINT32_FROM_BE(cqe->byte_cnt);
    const guint buffer = striding->posted[striding->tail & (self->depth - 1)];
    if (!IS_FILLER(word)) {
      const gsize offset = buffer * BUFFER_SIZE + (gsize)striding->used * STRIDE_SIZE;
      frames[count++] = (DqNicFrame){.data = self->slots.region->data + offset,
                                     .handle = GSIZE_TO_POINTER(buffer + 1),
                                     .time = self->has_times ? GINT64_FROM_BE(cqe->timestamp) : 0,
                                     .size = FRAME_SIZE(word),
                                     .vlan = DQ_UNTAGGED,
                                     .is_verified = self->nic.verifies && dq_cqe_is_verified(cqe)};
      striding->references[buffer - striding->first]++;
    }
    striding->used += STRIDES_USED(word);
    if (striding->used == STRIDES) {
      striding->used = 0;
      striding->tail++;
      unref_buffer(rx, buffer);
    }
  }
  if (rx->consumed != first)
    write_record(&rx->entries.dbrec[RECORD_CONSUMED], rx->consumed & CQ_COUNTER_MASK);
  return count;
}

/* ibv_req_notify_cq() would give the NIC the provider's count of completions, which stays at 0. */
void dq_striding_arm(DqVerbsRx *rx) {
  const guint32 request =
      (rx->events & 3) << 28 | MLX5_CQ_DB_REQ_NOT | (rx->consumed & CQ_COUNTER_MASK);
  guint64 *doorbell = (guint64 *)((guint8 *)rx->entries.cq_uar + MLX5_CQ_DOORBELL);
  write_record(&rx->entries.dbrec[RECORD_ARMED], request);
  order_for_nic();
  __atomic_store_n(doorbell, GUINT64_TO_BE((guint64)request << 32 | rx->entries.cqn),
                   __ATOMIC_RELEASE);
  order_for_nic();
}
