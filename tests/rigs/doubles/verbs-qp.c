/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Queue pairs, and sending raw packets. */
#include "rigs/doubles/verbs.h"

#define INLINE_HEADER 18
#define IPV4_FIELDS (IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4)
#define IPV6_FIELDS (IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6)

static struct ibv_qp *add_qp(Qp wanted) {
  static guint32 numbers;
  struct ibv_context *context = wanted.qp.context = wanted.qp.pd->context;
  LOCK;
  wanted.qp.qp_num = ++numbers;
  Qp *qp = make(context, &wanted, sizeof wanted);
  if (qp->table)
    qp->table->users++;
  else
    ((Cq *)qp->qp.recv_cq)->users++;
  DEVICE(context)->qps = g_list_prepend(DEVICE(context)->qps, qp);
  return &qp->qp;
}

/* Scatter to the CQE is on by default: create_qp() in providers/mlx5/verbs.c. It holds for
 * connected queue pairs: create_user_qp() in drivers/infiniband/hw/mlx5/qp.c. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
  REQUIRE(wanted->cap.max_recv_wr <= MOST_DEPTH && wanted->cap.max_recv_sge <= 2 &&
          wanted->cap.max_send_sge <= 2);
  if (!can_stamp((Cq *)wanted->recv_cq))
    return refuse(EOPNOTSUPP);
  return add_qp((Qp){.qp = {.pd = pd,
                            .send_cq = wanted->send_cq,
                            .recv_cq = wanted->recv_cq,
                            .qp_type = wanted->qp_type},
                     .capacity = wanted->cap,
                     .scatters = wanted->qp_type != IBV_QPT_RAW_PACKET && !lacks("mlx5")});
}

/* The checks are those of create_rss_raw_qp_tir() in drivers/infiniband/hw/mlx5/qp.c. Such a queue
 * pair has no queues of its own, and no states. */
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted) {
  const struct ibv_rx_hash_conf *hash = &wanted->rx_hash_conf;
  const guint64 fields = hash->rx_hash_fields_mask;
  Qp qp = {.qp = {.pd = wanted->pd, .qp_type = wanted->qp_type},
           .table = (Table *)wanted->rwq_ind_tbl,
           .hash_fields = fields};
  REQUIRE(wanted->qp_type == IBV_QPT_RAW_PACKET && !wanted->cap.max_recv_wr && !wanted->send_cq &&
          wanted->comp_mask ==
              (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH));
  REQUIRE(hash->rx_hash_function == IBV_RX_HASH_FUNC_TOEPLITZ &&
          hash->rx_hash_key_len == sizeof qp.hash_key);
  REQUIRE((fields || qp.table->size == 1) && !(fields & IPV4_FIELDS && fields & IPV6_FIELDS));
  memcpy(qp.hash_key, hash->rx_hash_key, sizeof qp.hash_key);
  return add_qp(qp);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask) {
  const gboolean is_first = attributes->qp_state == IBV_QPS_INIT;
  LOCK;
  REQUIRE(!((Qp *)qp)->table);
  if (qp->qp_type == IBV_QPT_RAW_PACKET)
    REQUIRE(mask == (IBV_QP_STATE | (is_first ? IBV_QP_PORT : 0)));
  if (mask & IBV_QP_STATE) {
    REQUIRE(attributes->qp_state == qp->state + 1);
    qp->state = attributes->qp_state;
  }
  return 0;
}

/* The state is that of qp_state_table in drivers/infiniband/core/verbs.c, and the errors are those
 * of mlx5_rl_add_rate_raw() in drivers/net/ethernet/mellanox/mlx5/core/rl.c. */
int limit_rate(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *wanted) {
  const guint32 rate = wanted->rate_limit;
  LOCK;
  REQUIRE(qp->state == IBV_QPS_RTS && !wanted->comp_mask && !lacks("pacing"));
  REQUIRE(rate == 0 || (rate >= LEAST_RATE && rate <= MOST_RATE));
  if (rate && lacks("limits"))
    return ENOSPC;
  ((Qp *)qp)->rate_limit = rate;
  write_log("limit %u", rate);
  return 0;
}

int ibv_destroy_qp(struct ibv_qp *public) {
  Qp *qp = (Qp *)public;
  LOCK;
  REQUIRE(qp->flows == 0);
  if (qp->table)
    qp->table->users--;
  else
    ((Cq *)public->recv_cq)->users--;
  if (qp->peer)
    qp->peer->peer = NULL;
  DEVICE(public->context)->qps = g_list_remove(DEVICE(public->context)->qps, qp);
  g_queue_clear_full(&qp->receives, g_free);
  g_queue_clear_full(&qp->waiting, g_free);
  return unmake(public->context, qp);
}

void queue_receives(GQueue *receives, const struct ibv_recv_wr *request, guint depth, guint parts) {
  for (; request; request = request->next) {
    Receive receive = {.id = request->wr_id};
    REQUIRE(receives->length < depth && (guint)request->num_sge <= parts);
    memcpy(receive.parts, request->sg_list, request->num_sge * sizeof *request->sg_list);
    g_queue_push_tail(receives, g_memdup2(&receive, sizeof receive));
  }
}

int post_recv(struct ibv_qp *public, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
  Qp *qp = (Qp *)public;
  LOCK;
  REQUIRE(public->state >= IBV_QPS_INIT);
  queue_receives(&qp->receives, request, qp->capacity.max_recv_wr, qp->capacity.max_recv_sge);
  if (qp->peer)
    run_waiting(qp->peer);
  return 0;
}

/* The CPU reads the first bytes, and a shorter frame is refused: copy_eth_inline_headers() in
 * providers/mlx5/qp.c, on a NIC that wants its link header inline. Returns the size, or 0. */
static guint gather(Qp *qp, const struct ibv_send_wr *request, guint8 *frame) {
  guint size = 0;
  for (int i = 0; i < request->num_sge; size += request->sg_list[i++].length) {
    const struct ibv_sge *part = &request->sg_list[i];
    dma(qp->qp.pd, part, frame + size, part->length, 0);
    if (size < INLINE_HEADER)
      memcpy(frame + size, (const void *)part->addr, MIN(part->length, INLINE_HEADER - size));
  }
  return size < INLINE_HEADER ? 0 : size;
}

/* Under a rate limit the caller waits, where a NIC would keep the frame. */
static void await_turn(Qp *qp, guint size) {
  const gint64 now = g_get_monotonic_time() * 1000, catch_up = 20000000;
  if (!qp->rate_limit)
    return;
  qp->deadline = MAX(qp->deadline, now - catch_up) + (gint64)size * 8000000 / qp->rate_limit;
  if (qp->deadline <= now)
    return;
  g_mutex_unlock(&lock);
  g_usleep((qp->deadline - now) / 1000);
  g_mutex_lock(&lock);
}

static gboolean send_raw(Qp *qp, const struct ibv_send_wr *request) {
  static guint8 frame[65536];
  const guint size = gather(qp, request, frame);
  const Completion done = {.wc = {.wr_id = request->wr_id}, .sender = qp, .sent = qp->sent};
  REQUIRE(request->opcode == IBV_WR_SEND);
  if (size == 0)
    return FALSE;
  transmit(DEVICE(qp->qp.context), frame, size, (request->send_flags & IBV_SEND_IP_CSUM) != 0);
  if (request->send_flags & IBV_SEND_SIGNALED)
    complete(qp->qp.send_cq, (struct mlx5_cqe64){0}, &done);
  await_turn(qp, size);
  return TRUE;
}

int post_send(struct ibv_qp *public, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
  Qp *qp = (Qp *)public;
  for (; request; request = request->next) {
    LOCK;
    REQUIRE(public->state == IBV_QPS_RTS && ++qp->sent - qp->reaped <= qp->capacity.max_send_wr &&
            (guint)request->num_sge <= qp->capacity.max_send_sge);
    if (public->qp_type != IBV_QPT_RAW_PACKET)
      send_reliably(qp, request);
    else if (!send_raw(qp, request))
      return EINVAL;
  }
  return 0;
}
