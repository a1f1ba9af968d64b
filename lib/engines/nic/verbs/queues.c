/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making the receive queues: of the best kind that is wanted, and that the NIC accepts. */
#include "engines/nic/verbs/verbs.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>

#define MOST_DEPTH 8192

static void divide_buffers(DqVerbs *self, gsize size) {
  const guint most = MIN(MIN(self->limits.max_qp_wr, self->limits.max_cqe), MOST_DEPTH);
  if (self->kind == DQ_VERBS_STRIDING) {
    dq_striding_divide_buffers(self, size);
    return;
  }
  self->buffer_size = self->slot_size;
  self->buffers = dq_nic_divide_buffers(&self->nic, size, self->slot_size, most);
  self->depth = self->completions = self->nic.ring;
}

/* This and the next three return errno's value, or 0. */
static int make_cq(DqVerbs *self, DqVerbsRx *rx) {
  rx->channel = ibv_create_comp_channel(self->context);
  if (!rx->channel || fcntl(rx->channel->fd, F_SETFL, O_NONBLOCK) != 0)
    return dq_verbs_errno();
  struct ibv_cq_init_attr_ex wanted = {
      .cqe = self->completions,
      .channel = rx->channel,
      .wc_flags =
          IBV_WC_EX_WITH_BYTE_LEN | (self->has_times ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP : 0)};
  rx->cq = ibv_create_cq_ex(self->context, &wanted);
  return rx->cq ? 0 : dq_verbs_errno();
}

static int make_wq(DqVerbs *self, guint queue, guint parts) {
  DqVerbsRx *rx = &self->rx[queue];
  struct ibv_cq *cq = ibv_cq_ex_to_cq(rx->cq);
  struct ibv_wq_init_attr wanted = {
      .wq_type = IBV_WQT_RQ, .max_wr = self->depth, .max_sge = parts, .pd = self->pd, .cq = cq};
  struct ibv_wq_attr ready = {.attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY};
  struct mlx5dv_obj object = {.cq = {.in = cq, .out = &rx->entries}};
  const gboolean is_striding = self->kind == DQ_VERBS_STRIDING;
  rx->wq = is_striding ? dq_striding_make_wq(self, &wanted) : ibv_create_wq(self->context, &wanted);
  int result = rx->wq ? ibv_modify_wq(rx->wq, &ready) : dq_verbs_errno();
  if (result == 0)
    result = self->mlx5.init_obj(&object, MLX5DV_OBJ_CQ);
  if (result == 0 && is_striding)
    result = dq_striding_attach(self, queue);
  if (result == 0 && !(rx->qp = dq_verbs_get_hash_qp(self, queue, 1, 0)))
    result = dq_verbs_errno();
  return result;
}

static int make_queue(DqVerbs *self, guint queue, guint parts) {
  DqVerbsRx *rx = &self->rx[queue];
  rx->unused = g_array_sized_new(FALSE, FALSE, sizeof(guint), self->buffers);
  for (guint buffer = (queue + 1) * self->buffers; buffer-- > queue * self->buffers;)
    g_array_append_val(rx->unused, buffer);
  if (self->has_times &&
      !dq_verbs_clock_init(&rx->clock, self->context, self->features.hca_core_clock))
    return EOPNOTSUPP;
  const int result = make_cq(self, rx);
  if (result != 0)
    return result;
  if (self->kind != DQ_VERBS_QUEUE_PAIRS)
    return make_wq(self, queue, parts);
  const struct ibv_qp_cap capacity = {.max_recv_wr = self->depth, .max_recv_sge = parts};
  rx->qp = dq_verbs_make_qp(self, ibv_cq_ex_to_cq(rx->cq), capacity);
  return rx->qp ? 0 : dq_verbs_errno();
}

/* A NIC that lacks the free-running format of timestamps refuses only the queue that would use it,
 * so each kind is tried with them and then without. */
static int make_queues(DqVerbs *self, const DqNicPlan *plan, DqVerbsQueueKind kind) {
  const guint parts = plan->split && self->limits.max_sge > 1 ? 2 : 1;
  int result = 0;
  self->kind = kind;
  divide_buffers(self, plan->size);
  for (guint attempt = 0; attempt < 2; attempt++) {
    self->has_times = attempt == 0;
    result = 0;
    for (guint queue = 0; queue < self->nic.rx_queues && result == 0; queue++)
      result = make_queue(self, queue, parts);
    dq_log_info(plan->report, "Making %s %s timestamps: %s",
                (const char *[]){"queue pairs", "work queues", "striding queues"}[kind],
                self->has_times ? "with" : "without", g_strerror(result));
    if (result == 0)
      break;
    dq_verbs_close_queues(self);
  }
  return result;
}

static gboolean try_striding(DqVerbs *self, const DqNicPlan *plan) {
  const char *obstacle = dq_striding_find_obstacle(self, plan);
  const int result = obstacle ? 0 : make_queues(self, plan, DQ_VERBS_STRIDING);
  g_autofree char *why = result ? g_strdup_printf("the NIC refuses them (%s)", g_strerror(result))
                                : g_strdup(obstacle);
  dq_report_label(plan->report, "striding", why ? "off" : "on");
  if (why)
    dq_report_notice(plan->report, DQ_NOTICE_WARNING,
                     "verbs://%s uses ordinary receive queues in place of striding ones, because "
                     "%s. Leave striding out.",
                     self->name, why);
  return !why;
}

gboolean dq_verbs_open_queues(DqVerbs *self, const DqNicPlan *plan, GError **error) {
  const gboolean hashes = plan->queues > 1 && plan->offload != DQ_OFFLOAD_OFF;
  gboolean is_made = plan->striding && try_striding(self, plan);
  if (!is_made && hashes && dq_verbs_has_rss(self))
    is_made = make_queues(self, plan, DQ_VERBS_WORK_QUEUES) == 0;
  const int result = is_made ? 0 : make_queues(self, plan, DQ_VERBS_QUEUE_PAIRS);
  if (result != 0)
    return dq_verbs_fail(self, "make a raw packet queue pair", result, error);
  dq_report_label(plan->report, "timestamps", self->has_times ? "hardware" : "software");
  if (!self->has_times)
    dq_report_notice(plan->report, DQ_NOTICE_INFO,
                     "Packets have the time of the poll, because verbs://%s gives no timestamps "
                     "from a counter that can be read.",
                     self->name);
  return TRUE;
}

void dq_verbs_close_queues(DqVerbs *self) {
  g_clear_pointer(&self->hash_qps, g_ptr_array_unref);
  for (DqVerbsRx *rx = self->rx; rx < self->rx + DQ_MAX_QUEUES; rx++) {
    if (rx->wq)
      ibv_destroy_wq(rx->wq);
    else if (rx->qp)
      ibv_destroy_qp(rx->qp);
    if (rx->cq)
      ibv_destroy_cq(ibv_cq_ex_to_cq(rx->cq));
    if (rx->channel)
      ibv_destroy_comp_channel(rx->channel);
    g_clear_pointer(&rx->unused, g_array_unref);
    g_free(rx->striding);
    *rx = (DqVerbsRx){0};
  }
}
