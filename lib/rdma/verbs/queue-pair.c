/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/verbs/verbs.h"

#include "net/verbs/mlx5.h"
#include "net/verbs/register.h"

#include <errno.h>
#include <glib-unix.h>

#define RECEIVE_ID G_MAXUINT64
#define INLINE_SIZE 220
#define MOST_POLLED 64
#define MOST_GIDS 1024

const DqRdmaDriver DQ_RDMA_DRIVER = {dq_verbs_new_connector, dq_verbs_open_unreliable};

static int register_mr(DqQueuePair *queue_pair, DqMr *mr) {
  DqVerbsQueuePair *self = (DqVerbsQueuePair *)queue_pair;
  const int access = (mr->access & DQ_ACCESS_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
                     (mr->access & DQ_ACCESS_READ ? IBV_ACCESS_REMOTE_READ : 0) |
                     (mr->access & DQ_ACCESS_RELAXED ? IBV_ACCESS_RELAXED_ORDERING : 0) |
                     (mr->access & DQ_ACCESS_ATOMIC && self->limits.atomic_cap != IBV_ATOMIC_NONE
                          ? IBV_ACCESS_REMOTE_ATOMIC
                          : 0);
  struct ibv_mr *made = dq_verbs_register_at(self->pd, mr->region, mr->address, access, &mr->way);
  if (!made)
    return errno ? errno : EFAULT;
  g_hash_table_add(self->regions, made);
  mr->handle = made;
  mr->local = made->lkey;
  mr->remote = made->rkey;
  return 0;
}

static void deregister(gpointer mr) {
  ibv_dereg_mr(mr);
}

static void deregister_mr(DqQueuePair *queue_pair, DqMr *mr) {
  g_hash_table_remove(((DqVerbsQueuePair *)queue_pair)->regions, mr->handle);
}

static int receive(DqQueuePair *queue_pair, const DqMr *mr, const guint8 *data, guint32 length) {
  struct ibv_sge piece = {mr ? dq_mr_address(mr, data) : 0, length, mr ? mr->local : 0};
  struct ibv_recv_wr request = {RECEIVE_ID, NULL, &piece, length > 0}, *bad;
  return ibv_post_recv(((DqVerbsQueuePair *)queue_pair)->qp, &request, &bad);
}

static void translate(const DqQueuePair *queue_pair, const DqWork *work,
                      struct ibv_send_wr *request, struct ibv_sge *piece) {
  static const enum ibv_wr_opcode opcodes[] = {
      [DQ_OP_SEND] = IBV_WR_SEND,
      [DQ_OP_SEND_IMMEDIATE] = IBV_WR_SEND_WITH_IMM,
      [DQ_OP_WRITE_IMMEDIATE] = IBV_WR_RDMA_WRITE_WITH_IMM,
      [DQ_OP_WRITE] = IBV_WR_RDMA_WRITE,
      [DQ_OP_READ] = IBV_WR_RDMA_READ,
      [DQ_OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
      [DQ_OP_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
  };
  const DqMr *mr = work->mr;
  const gboolean is_inline =
      !mr || (work->opcode < DQ_OP_READ && work->length <= queue_pair->max_inline &&
              mr->region->memory.kind != DQ_MEMORY_DEVICE);
  *piece = is_inline ? (struct ibv_sge){(guintptr)work->data, work->length}
                     : (struct ibv_sge){dq_mr_address(mr, work->data), work->length, mr->local};
  *request = (struct ibv_send_wr){
      .wr_id = work->id,
      .next = request + 1,
      .sg_list = piece,
      .num_sge = work->length > 0,
      .opcode = opcodes[work->opcode],
      .send_flags = (work->signalled ? IBV_SEND_SIGNALED : 0) |
                    (is_inline && work->length ? IBV_SEND_INLINE : 0),
      .imm_data = htonl(work->immediate),
      .wr.rdma = {work->remote_address, work->remote_key},
  };
  if (work->opcode >= DQ_OP_FETCH_ADD) {
    request->wr.atomic.compare_add = work->operand;
    request->wr.atomic.swap = work->swap;
    request->wr.atomic.rkey = work->remote_key;
  }
}

static int post(DqQueuePair *queue_pair, const DqWork *works, guint count, GError **error) {
  struct ibv_send_wr requests[DQ_MOST_POSTED], *bad;
  struct ibv_sge pieces[DQ_MOST_POSTED];
  for (guint i = 0; i < count; i++)
    translate(queue_pair, &works[i], &requests[i], &pieces[i]);
  requests[count - 1].next = NULL;
  int result = ibv_post_send(((DqVerbsQueuePair *)queue_pair)->qp, requests, &bad);
  if (result == 0)
    return (int)count;
  g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE, "%s refuses a request: %s", queue_pair->name,
              g_strerror(result));
  return -1;
}

/* Of a completion that failed. Providers differ in their status for a message that does not fit. */
static gboolean is_overflow(const struct ibv_wc *done) {
  return done->wr_id == RECEIVE_ID && done->status != IBV_WC_WR_FLUSH_ERR &&
         done->status != IBV_WC_LOC_PROT_ERR;
}

static const char *explain(const struct ibv_wc *done) {
  if (done->status == IBV_WC_WR_FLUSH_ERR)
    return "the queue pair stopped, as it does after a request that it has no right to";
  if (done->status == IBV_WC_LOC_PROT_ERR)
    return "the device cannot reach a buffer; for GPU memory, check the IOMMU and ACS settings, or "
           "set memory=pinned";
  if (is_overflow(done))
    return "a message was larger than its buffer";
  switch (done->status) {
  case IBV_WC_RETRY_EXC_ERR: return "it does not answer";
  case IBV_WC_REM_INV_REQ_ERR:
  case IBV_WC_REM_OP_ERR: return "it refused a message, as it does one larger than its buffers";
  default: return ibv_wc_status_str(done->status);
  }
}

static guint poll_queue(DqQueuePair *queue_pair, DqCompletion *completions, guint most) {
  struct ibv_wc done[MOST_POLLED];
  int count = ibv_poll_cq(((DqVerbsQueuePair *)queue_pair)->cq, MIN(most, MOST_POLLED), done);
  if (count < 0) {
    completions[0] = (DqCompletion){"the completion queue cannot be read"};
    return 1;
  }
  for (int i = 0; i < count; i++) {
    const gboolean is_receive = done[i].wr_id == RECEIVE_ID;
    completions[i] = done[i].status != IBV_WC_SUCCESS
                         ? (DqCompletion){explain(&done[i]), is_overflow(&done[i])}
                         : (DqCompletion){NULL,
                                          is_receive,
                                          done[i].opcode == IBV_WC_RECV_RDMA_WITH_IMM,
                                          is_receive && done[i].wc_flags & IBV_WC_WITH_IMM,
                                          done[i].byte_len,
                                          ntohl(done[i].imm_data),
                                          done[i].wr_id};
  }
  return count;
}

static void arm(DqQueuePair *queue_pair) {
  DqVerbsQueuePair *self = (DqVerbsQueuePair *)queue_pair;
  struct ibv_cq *cq;
  void *unused;
  if (ibv_get_cq_event(self->events, &cq, &unused) == 0)
    ibv_ack_cq_events(cq, 1);
  ibv_req_notify_cq(self->cq, 0);
}

static void close_queue_pair(DqQueuePair *queue_pair) {
  DqVerbsQueuePair *self = (DqVerbsQueuePair *)queue_pair;
  if (self->qp)
    ibv_destroy_qp(self->qp);
  g_hash_table_unref(self->regions);
  if (self->cq)
    ibv_destroy_cq(self->cq);
  if (self->events)
    ibv_destroy_comp_channel(self->events);
  if (self->pd)
    ibv_dealloc_pd(self->pd);
  if (self->owns_context)
    ibv_close_device(self->context);
  g_free(self);
}

/* By default an mlx5 device puts a message of up to 32 bytes into its completion, and ibv_poll_cq()
 * copies it to the buffer with the CPU. That crashes if the buffer is in a GPU's memory. */
static gboolean make_qp(DqVerbsQueuePair *self, enum ibv_qp_type type, guint inline_size) {
  const DqMlx5 mlx5 = dq_mlx5_find(self->context);
  struct mlx5dv_qp_init_attr no_scatter = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                           .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
  struct ibv_qp_init_attr_ex wanted = {.send_cq = self->cq,
                                       .recv_cq = self->cq,
                                       .cap = {.max_send_wr = DQ_SEND_DEPTH + 1,
                                               .max_recv_wr = DQ_RECEIVE_DEPTH,
                                               .max_send_sge = 1,
                                               .max_recv_sge = 1,
                                               .max_inline_data = inline_size},
                                       .qp_type = type,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = self->pd};
  self->qp = mlx5.create_qp ? mlx5.create_qp(self->context, &wanted, &no_scatter)
                            : ibv_create_qp_ex(self->context, &wanted);
  self->queue_pair.max_inline = inline_size;
  return self->qp != NULL;
}

/* rdma_create_qp() takes no options for a provider, so the queue pair is made apart from @id. Once
 * it is that id's, librdmacm takes it through the later states. */
static gboolean attach(struct ibv_qp *qp, struct rdma_cm_id *id) {
  struct ibv_qp_attr wanted = {.qp_state = IBV_QPS_INIT};
  int mask = 0;
  if (rdma_init_qp_attr(id, &wanted, &mask) != 0)
    return FALSE;
  const int result = ibv_modify_qp(qp, &wanted, mask);
  id->qp = result == 0 ? qp : NULL;
  errno = result;
  return result == 0;
}

/* A protection domain of its own keeps a peer from all memory but this connection's. */
static gboolean make_queues(DqVerbsQueuePair *self, struct rdma_cm_id *id) {
  self->pd = ibv_alloc_pd(self->context);
  self->events = self->pd ? ibv_create_comp_channel(self->context) : NULL;
  if (!self->events)
    return FALSE;
  self->cq =
      ibv_create_cq(self->context, DQ_SEND_DEPTH + 1 + DQ_RECEIVE_DEPTH, NULL, self->events, 0);
  /* No call tells how much a device can send inline. */
  const enum ibv_qp_type type = id ? IBV_QPT_RC : IBV_QPT_UC;
  return self->cq &&
         (make_qp(self, type, INLINE_SIZE) || make_qp(self, type, 32) || make_qp(self, type, 0)) &&
         (!id || attach(self->qp, id));
}

DqVerbsQueuePair *dq_verbs_queue_pair_new(struct ibv_context *context, guint8 port,
                                          struct rdma_cm_id *id, GError **error) {
  DqVerbsQueuePair *self = g_new(DqVerbsQueuePair, 1);
  struct ibv_port_attr limits = {0};
  *self = (DqVerbsQueuePair){
      {register_mr, receive, deregister_mr, post, poll_queue, arm, close_queue_pair},
      context,
      .regions = g_hash_table_new_full(NULL, NULL, deregister, NULL)};
  self->queue_pair.name = g_intern_string(ibv_get_device_name(context->device));
  int result = ibv_query_device(context, &self->limits);
  result = result ? result : ibv_query_port(context, port, &limits);
  errno = result;
  if (result != 0 || !make_queues(self, id)) {
    g_set_error(
        error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_FAILED),
        "Cannot make a queue pair on %s: %s. %s.", self->queue_pair.name, g_strerror(errno),
        !id && errno == EOPNOTSUPP
            ? "wire=fpga needs unreliable connections, which not every device has; use uri=udp://"
            : "Check the device with `ibv_devinfo`, and run `ulimit -l unlimited`");
    close_queue_pair(&self->queue_pair);
    return NULL;
  }
  g_unix_set_fd_nonblocking(self->events->fd, TRUE, NULL);
  self->queue_pair.fd = self->events->fd;
  self->queue_pair.number = self->qp->qp_num;
  self->queue_pair.mtu = 128U << limits.active_mtu;
  self->queue_pair.max_message = MIN(limits.max_msg_sz, DQ_GIB);
  return self;
}

gboolean dq_verbs_find_gid(struct ibv_context *context, const DqAddress *local, int index,
                           struct ibv_gid_entry *found) {
  g_autofree struct ibv_gid_entry *table = g_new(struct ibv_gid_entry, MOST_GIDS);
  const gssize count = ibv_query_gid_table(context, table, MOST_GIDS, 0);
  for (gssize i = 0; i < count; i++) {
    *found = table[i];
    if (found->gid_type == IBV_GID_TYPE_ROCE_V2 &&
        (index < 0 || found->gid_index == (guint)index) &&
        (!local || memcmp(local, &found->gid, sizeof *local) == 0))
      return TRUE;
  }
  return FALSE;
}
