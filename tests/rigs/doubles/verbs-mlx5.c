/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The mlx5 provider's own calls, and striding receive queues. */
#include "rigs/doubles/verbs.h"

#define FILLER 0x80000000
#define FAULTY_FRAME 100

/* The limits are those of mlx5_ib_query_device() in drivers/infiniband/hw/mlx5/main.c. */
static const struct mlx5dv_striding_rq_caps striding_caps = {
    .min_single_stride_log_num_of_bytes = 6,
    .max_single_stride_log_num_of_bytes = 13,
    .min_single_wqe_log_num_of_strides = 9,
    .max_single_wqe_log_num_of_strides = 16,
    .supported_qpts = 1 << IBV_QPT_RAW_PACKET};

bool mlx5dv_is_supported(struct ibv_device *device) {
  return !lacks("mlx5");
}

int mlx5dv_query_device(struct ibv_context *context, struct mlx5dv_context *answer) {
  REQUIRE(!lacks("mlx5"));
  answer->comp_mask &= MLX5DV_CONTEXT_MASK_STRIDING_RQ;
  if (answer->comp_mask && !lacks("striding"))
    answer->striding_rq_caps = striding_caps;
  return 0;
}

/* As create_qp() in providers/mlx5/verbs.c. */
struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted,
                                struct mlx5dv_qp_init_attr *options) {
  REQUIRE(!lacks("mlx5") && wanted->comp_mask == IBV_QP_INIT_ATTR_PD);
  Qp *qp = (Qp *)ibv_create_qp_ex(context, wanted);
  if (qp && options->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS &&
      options->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE)
    qp->scatters = FALSE;
  return (struct ibv_qp *)qp;
}

/* As create_wq() and mlx5_calc_rwq_size() in providers/mlx5/verbs.c. */
struct ibv_wq *mlx5dv_create_wq(struct ibv_context *context, struct ibv_wq_init_attr *wanted,
                                struct mlx5dv_wq_init_attr *options) {
  const guint log_size = options->striding_rq_attrs.single_stride_log_num_of_bytes;
  const guint log_count = options->striding_rq_attrs.single_wqe_log_num_of_strides;
  REQUIRE(!lacks("mlx5") && !lacks("striding") && wanted->max_sge == 1 &&
          options->comp_mask == MLX5DV_WQ_INIT_ATTR_MASK_STRIDING_RQ &&
          !options->striding_rq_attrs.two_byte_shift_en);
  REQUIRE(log_size >= striding_caps.min_single_stride_log_num_of_bytes &&
          log_size <= striding_caps.max_single_stride_log_num_of_bytes &&
          log_count >= striding_caps.min_single_wqe_log_num_of_strides &&
          log_count <= striding_caps.max_single_wqe_log_num_of_strides);
  Wq *wq = (Wq *)create_wq(context, wanted);
  if (!wq)
    return NULL;
  wq->strides = 1U << log_count;
  wq->stride_size = 1U << log_size;
  wq->requests = g_new0(struct mlx5_mprq_wqe, wq->depth);
  /* Every stride can have a completion: mlx5_rxq_cqe_num() in DPDK's
   * drivers/net/mlx5/mlx5_rxq.c. */
  REQUIRE(((Cq *)wanted->cq)->size >= wq->depth * wq->strides);
  return &wq->wq;
}

/* As mlx5dv_get_cq() and mlx5dv_get_rwq() in providers/mlx5/mlx5.c. */
int mlx5dv_init_obj(struct mlx5dv_obj *object, uint64_t types) {
  Cq *cq = (Cq *)object->cq.in;
  Wq *wq = (Wq *)object->rwq.in;
  REQUIRE(!lacks("mlx5") && !(types & ~(MLX5DV_OBJ_CQ | MLX5DV_OBJ_RWQ)));
  if (types & MLX5DV_OBJ_CQ)
    *object->cq.out = (struct mlx5dv_cq){.buf = cq->entries,
                                         .dbrec = cq->record,
                                         .cqe_cnt = cq->size,
                                         .cqe_size = cq->entry_size,
                                         .cq_uar = cq->registers,
                                         .cqn = cq->number};
  if (types & MLX5DV_OBJ_RWQ)
    *object->rwq.out = (struct mlx5dv_rwq){.buf = wq->requests,
                                           .dbrec = &wq->record,
                                           .wqe_cnt = wq->depth,
                                           .stride = sizeof *wq->requests};
  return 0;
}

/* The doorbell record counts the requests in 16 bits: mlx5_post_wq_recv() in providers/mlx5/qp.c.
 */
static gboolean has_buffer(Wq *wq) {
  const guint16 posted = GUINT32_FROM_BE(__atomic_load_n(&wq->record, __ATOMIC_ACQUIRE)) - wq->next;
  REQUIRE(posted <= wq->depth);
  return posted > 0;
}

/* The byte count has a filler bit, the strides and the length (struct mpwrq_cqe_bc in
 * include/linux/mlx5/device.h). wqe_id is the request's number, and wqe_counter the first stride:
 * mlx5_rx_burst_mprq() in DPDK's drivers/net/mlx5/mlx5_rx.c. */
static void use_strides(Wq *wq, struct mlx5_cqe64 entry, guint strides, guint32 rest) {
  const gboolean is_faulty = !(rest & FILLER) && ++wq->frames == FAULTY_FRAME;
  entry.byte_cnt = GUINT32_TO_BE(strides << 16 | rest);
  entry.wqe_id = GUINT16_TO_BE(wq->next);
  entry.wqe_counter = GUINT16_TO_BE(wq->used + (is_faulty && lacks("order")));
  if (is_faulty && lacks("health")) {
    entry.op_own = MLX5_CQE_RESP_ERR << 4;
    ((guint8 *)&entry)[offsetof(struct mlx5_err_cqe, syndrome)] = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
  }
  complete(wq->wq.cq, entry, NULL);
  wq->used = (wq->used + strides) % wq->strides;
  wq->next += wq->used == 0;
}

/* A frame never spans two buffers. A filler takes the strides that are too few for it:
 * mlx5e_handle_rx_cqe_mpwrq() in drivers/net/ethernet/mellanox/mlx5/core/en_rx.c. */
gboolean place_in_strides(Wq *wq, guint8 *frame, guint size, struct mlx5_cqe64 entry) {
  const guint strides = (size + wq->stride_size - 1) / wq->stride_size;
  if (wq->used + strides > wq->strides) {
    write_log("filler %u", wq->strides - wq->used);
    use_strides(wq, entry, wq->strides - wq->used, FILLER | size);
  }
  if (!has_buffer(wq))
    return FALSE;
  const struct mlx5_wqe_data_seg *buffer = &wq->requests[wq->next % wq->depth].dseg;
  const struct ibv_sge part = {.addr = GUINT64_FROM_BE(buffer->addr) +
                                       (gsize)wq->used * wq->stride_size,
                               .length = strides * wq->stride_size,
                               .lkey = GUINT32_FROM_BE(buffer->lkey)};
  REQUIRE(GUINT32_FROM_BE(buffer->byte_count) == wq->strides * wq->stride_size);
  dma(wq->wq.pd, &part, frame, size, IBV_ACCESS_LOCAL_WRITE);
  use_strides(wq, entry, strides, size);
  return TRUE;
}
