/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reliable connections between two queue pairs of one process. */
#include "rigs/doubles/verbs.h"

#define SCATTER_SIZE 32

typedef struct {
  struct ibv_send_wr request;
  struct ibv_sge part;
  guint64 number;
  guint8 inlined[256];
} Request;

static gboolean takes_receive(enum ibv_wr_opcode opcode) {
  return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
         opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* With scatter to the CQE a short message is not written to its buffer, but left to the provider:
 * see cs_res in create_user_qp() of drivers/infiniband/hw/mlx5/qp.c. */
static void receive_message(Qp *qp, const struct ibv_send_wr *request, guint8 *bytes, guint size) {
  g_autofree Receive *receive = g_queue_pop_head(&qp->receives);
  const gboolean is_write = request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  Completion done = {.wc = {.wr_id = receive->id,
                            .opcode = is_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
                            .byte_len = size,
                            .imm_data = request->imm_data,
                            .wc_flags = request->opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM}};
  if (!is_write && size) {
    REQUIRE(size <= receive->parts[0].length);
    if (qp->scatters && size <= SCATTER_SIZE) {
      memcpy(done.scattered, bytes, size);
      done.scatter_to = (guint8 *)receive->parts[0].addr;
    } else {
      dma(qp->qp.pd, &receive->parts[0], bytes, size, IBV_ACCESS_LOCAL_WRITE);
    }
  }
  complete(qp->qp.recv_cq, (struct mlx5_cqe64){0}, &done);
}

static void run_atomic(Qp *qp, const Request *work) {
  const __typeof__(work->request.wr.atomic) *atomic = &work->request.wr.atomic;
  const struct ibv_sge remote = {.addr = atomic->remote_addr, .length = 8, .lkey = atomic->rkey};
  guint64 word;
  dma(qp->peer->qp.pd, &remote, (guint8 *)&word, 8, IBV_ACCESS_REMOTE_ATOMIC);
  dma(qp->qp.pd, &work->part, (guint8 *)&word, 8, IBV_ACCESS_LOCAL_WRITE);
  if (work->request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
    word += atomic->compare_add;
  else if (word == atomic->compare_add)
    word = atomic->swap;
  dma(qp->peer->qp.pd, &remote, (guint8 *)&word, 8, IBV_ACCESS_REMOTE_WRITE);
}

static void run_transfer(Qp *qp, const Request *work) {
  const struct ibv_send_wr *request = &work->request;
  const guint size = work->part.length;
  const struct ibv_sge remote = {
      .addr = request->wr.rdma.remote_addr, .length = size, .lkey = request->wr.rdma.rkey};
  const gboolean reads = request->opcode == IBV_WR_RDMA_READ;
  g_autofree guint8 *bytes = g_malloc(MAX(size, 1));
  if (size && reads)
    dma(qp->peer->qp.pd, &remote, bytes, size, IBV_ACCESS_REMOTE_READ);
  if (request->send_flags & IBV_SEND_INLINE)
    memcpy(bytes, work->inlined, size);
  else if (size)
    dma(qp->qp.pd, &work->part, bytes, size, reads ? IBV_ACCESS_LOCAL_WRITE : 0);
  if (size &&
      (request->opcode == IBV_WR_RDMA_WRITE || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM))
    dma(qp->peer->qp.pd, &remote, bytes, size, IBV_ACCESS_REMOTE_WRITE);
  if (takes_receive(request->opcode))
    receive_message(qp->peer, request, bytes, size);
}

void run_waiting(Qp *qp) {
  for (Request *work; qp->peer && (work = g_queue_peek_head(&qp->waiting));) {
    const enum ibv_wr_opcode opcode = work->request.opcode;
    const Completion done = {
        .wc = {.wr_id = work->request.wr_id}, .sender = qp, .sent = work->number};
    if (takes_receive(opcode) && qp->peer->receives.length == 0)
      return;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
      run_atomic(qp, work);
    else
      run_transfer(qp, work);
    if (work->request.send_flags & IBV_SEND_SIGNALED)
      complete(qp->qp.send_cq, (struct mlx5_cqe64){0}, &done);
    g_free(g_queue_pop_head(&qp->waiting));
  }
}

/* Inline data is read by the CPU: set_data_inl_seg() in providers/mlx5/qp.c. */
void send_reliably(Qp *qp, const struct ibv_send_wr *request) {
  Request *work = g_new(Request, 1);
  *work = (Request){.request = *request, .number = qp->sent};
  if (request->num_sge)
    work->part = request->sg_list[0];
  if (request->send_flags & IBV_SEND_INLINE && work->part.addr) {
    REQUIRE(work->part.length <= MIN(qp->capacity.max_inline_data, sizeof work->inlined));
    memcpy(work->inlined, (const void *)work->part.addr, work->part.length);
  }
  g_queue_push_tail(&qp->waiting, work);
  run_waiting(qp);
}
