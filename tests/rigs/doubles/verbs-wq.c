/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Work queues, and the indirection tables of RSS. */
#include "rigs/doubles/verbs.h"

static int post_wq_recv(struct ibv_wq *public, struct ibv_recv_wr *request,
                        struct ibv_recv_wr **bad) {
  Wq *wq = (Wq *)public;
  LOCK;
  /* mlx5_post_wq_recv() in providers/mlx5/qp.c knows nothing of a striding queue's layout. */
  REQUIRE(public->state == IBV_WQS_RDY && !wq->strides);
  queue_receives(&wq->receives, request, wq->depth, wq->parts);
  return 0;
}

struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *wanted) {
  static guint32 numbers;
  REQUIRE(wanted->wq_type == IBV_WQT_RQ && wanted->max_wr && wanted->max_wr <= MOST_DEPTH &&
          wanted->max_sge <= 2);
  if (lacks("queues") || !can_stamp((Cq *)wanted->cq))
    return refuse(EOPNOTSUPP);
  LOCK;
  const Wq wq = {.wq = {.context = context,
                        .pd = wanted->pd,
                        .cq = wanted->cq,
                        .wq_num = numbers++,
                        .post_recv = post_wq_recv},
                 .depth = 1U << g_bit_storage(wanted->max_wr - 1),
                 .parts = wanted->max_sge};
  ((Cq *)wanted->cq)->users++;
  return make(context, &wq, sizeof wq);
}

/* What was posted before is forgotten: mlx5_modify_wq() in providers/mlx5/verbs.c. */
int modify_wq(struct ibv_wq *wq, struct ibv_wq_attr *attributes) {
  LOCK;
  REQUIRE(attributes->attr_mask == IBV_WQ_ATTR_STATE && attributes->wq_state == IBV_WQS_RDY);
  wq->state = IBV_WQS_RDY;
  ((Wq *)wq)->record = 0;
  return 0;
}

int destroy_wq(struct ibv_wq *public) {
  Wq *wq = (Wq *)public;
  LOCK;
  REQUIRE(wq->tables == 0);
  ((Cq *)public->cq)->users--;
  g_queue_clear_full(&wq->receives, g_free);
  g_free(wq->requests);
  return unmake(public->context, wq);
}

/* The size is checked by mlx5_ib_create_rwq_ind_table() in drivers/infiniband/hw/mlx5/qp.c. */
struct ibv_rwq_ind_table *create_table(struct ibv_context *context,
                                       struct ibv_rwq_ind_table_init_attr *wanted) {
  Table table = {.table = {.context = context}, .size = 1U << wanted->log_ind_tbl_size};
  if (table.size > (lacks("table") ? 64 : G_N_ELEMENTS(table.entries)))
    return refuse(EINVAL);
  LOCK;
  for (guint i = 0; i < table.size; i++) {
    table.entries[i] = (Wq *)wanted->ind_tbl[i];
    table.entries[i]->tables++;
  }
  return make(context, &table, sizeof table);
}

int destroy_table(struct ibv_rwq_ind_table *public) {
  Table *table = (Table *)public;
  LOCK;
  REQUIRE(table->users == 0);
  for (guint i = 0; i < table->size; i++)
    table->entries[i]->tables--;
  return unmake(public->context, table);
}

/* For each bit that is set, the hash takes the 32 bits of the key that start there. */
static guint32 toeplitz(const guint8 *key, const GByteArray *input) {
  guint32 hash = 0;
  for (guint bit = 0; bit < input->len * 8; bit++)
    for (guint i = 0; i < 32 && input->data[bit / 8] & 0x80 >> bit % 8; i++)
      hash ^= (guint32)(key[(bit + i) / 8] >> (7 - (bit + i) % 8) & 1) << (31 - i);
  return hash;
}

/* A queue pair hashes one version of IP, and the low bits of a Toeplitz hash are the table's index:
 * create_rss_raw_qp_tir() in drivers/infiniband/hw/mlx5/qp.c, and mlx5e_calc_indir_rqns() in
 * drivers/net/ethernet/mellanox/mlx5/core/en/rqt.c. */
Wq *choose_wq(const Qp *qp, const guint8 *ip) {
  const gboolean ipv4 = ip[0] >> 4 == 4;
  const guint size = ipv4 ? 4 : 16;
  const guint8 *addresses = ip + (ipv4 ? 12 : 8), *ports = ip + (ipv4 ? (ip[0] & 15) * 4 : 40);
  g_autoptr(GByteArray) input = g_byte_array_new();
  if (qp->hash_fields & (ipv4 ? IBV_RX_HASH_SRC_IPV4 : IBV_RX_HASH_SRC_IPV6))
    g_byte_array_append(input, addresses, size);
  if (qp->hash_fields & (ipv4 ? IBV_RX_HASH_DST_IPV4 : IBV_RX_HASH_DST_IPV6))
    g_byte_array_append(input, addresses + size, size);
  if (qp->hash_fields & IBV_RX_HASH_SRC_PORT_UDP)
    g_byte_array_append(input, ports, 2);
  if (qp->hash_fields & IBV_RX_HASH_DST_PORT_UDP)
    g_byte_array_append(input, ports + 2, 2);
  Wq *wq = qp->table->entries[toeplitz(qp->hash_key, input) % qp->table->size];
  if (qp->hash_fields)
    write_log("hashed %u %u", ports[0] << 8 | ports[1], wq->wq.wq_num);
  return wq;
}
