/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A receive queue. A frame's handle is its slot's number, plus one. */
#include "engines/verbs/verbs.h"

#include <errno.h>
#include <fcntl.h>

static guint8 *slot_at(const DqVerbs *self, gsize slot) {
  return self->slots.region->data + slot * self->slot_size;
}

static guint8 *head_at(const DqVerbs *self, gsize slot) {
  return self->nic.split ? self->heads.region->data + slot * self->head_size : NULL;
}

static gboolean refill(DqVerbs *self, DqVerbsRx *rx, GError **error) {
  const guint split = self->nic.split;
  struct ibv_recv_wr requests[DQ_NIC_BATCH], *refused;
  struct ibv_sge parts[DQ_NIC_BATCH][2];
  for (guint count;
       (count = MIN(MIN(self->nic.ring - rx->posted, rx->unused->len), DQ_NIC_BATCH));) {
    for (guint i = 0; i < count; i++) {
      guint slot = g_array_index(rx->unused, guint, rx->unused->len - 1 - i);
      parts[i][0] =
          (struct ibv_sge){(guintptr)head_at(self, slot), split, split ? self->heads.mr->lkey : 0};
      parts[i][1] = (struct ibv_sge){(guintptr)slot_at(self, slot) + split, self->slot_size - split,
                                     self->slots.mr->lkey};
      requests[i] = (struct ibv_recv_wr){slot, i + 1 < count ? &requests[i + 1] : NULL,
                                         parts[i] + !split, split ? 2 : 1};
    }
    int result = ibv_post_recv(rx->qp, requests, &refused);
    if (result != 0)
      return dq_verbs_fail(self, "post buffers", result, error);
    g_array_set_size(rx->unused, rx->unused->len - count);
    rx->posted += count;
  }
  return TRUE;
}

static int poll_queue(DqVerbs *self, DqVerbsRx *rx, DqNicFrame *frames, GError **error) {
  struct ibv_cq_ex *cq = rx->cq;
  int count = 0, result = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
  const gboolean started = result == 0;
  while (result == 0 && cq->status == IBV_WC_SUCCESS) {
    frames[count++] = (DqNicFrame){
        .data = slot_at(self, cq->wr_id),
        .head = head_at(self, cq->wr_id),
        .handle = GSIZE_TO_POINTER(cq->wr_id + 1),
        .time = self->has_times ? (gint64)ibv_wc_read_completion_wallclock_ns(cq) : 0,
        .size = ibv_wc_read_byte_len(cq),
        .vlan = DQ_UNTAGGED,
        .is_verified = self->nic.verifies && ibv_wc_read_wc_flags(cq) & IBV_WC_IP_CSUM_OK};
    result = count < DQ_NIC_BATCH ? ibv_next_poll(cq) : ENOENT;
  }
  const char *failure = result == 0 ? ibv_wc_status_str(cq->status) : g_strerror(result);
  if (started)
    ibv_end_poll(cq);
  rx->posted -= count;
  if (result == ENOENT)
    return count;
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "Receiving on verbs://%s failed: %s. If the link's MTU was raised, start again; "
              "otherwise see dmesg.",
              self->name, failure);
  return -1;
}

int dq_verbs_receive(DqNic *nic, guint queue, DqNicFrame *frames, GError **error) {
  DqVerbs *self = (DqVerbs *)nic;
  DqVerbsRx *rx = &self->rx[queue];
  struct ibv_cq *cq = ibv_cq_ex_to_cq(rx->cq);
  if (!refill(self, rx, error))
    return -1;
  int count = poll_queue(self, rx, frames, error);
  if (count != 0)
    return count;
  /* A completion from before the request raises no event, so the queue is polled after it. */
  while (ibv_get_cq_event(rx->channel, &cq, &(void *){0}) == 0) {
    ibv_ack_cq_events(cq, 1);
    rx->armed = FALSE;
  }
  if (errno != EAGAIN && errno != EINTR) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ, "verbs://%s has gone: %s. See dmesg.", self->name,
                g_strerror(errno));
    return -1;
  }
  if (rx->armed)
    return 0;
  rx->armed = ibv_req_notify_cq(cq, 0) == 0;
  return poll_queue(self, rx, frames, error);
}

void dq_verbs_release(DqNic *nic, guint queue, gpointer const *handles, guint count) {
  for (guint i = 0; i < count; i++) {
    guint slot = GPOINTER_TO_SIZE(handles[i]) - 1;
    g_array_append_val(((DqVerbs *)nic)->rx[queue].unused, slot);
  }
}

static struct ibv_cq_ex *make_cq(DqVerbs *self, DqVerbsRx *rx, gboolean with_times) {
  struct ibv_cq_init_attr_ex wanted = {
      .cqe = self->nic.ring,
      .channel = rx->channel,
      .wc_flags = IBV_WC_EX_WITH_BYTE_LEN |
                  (with_times ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK : 0)};
  self->has_times = with_times;
  return ibv_create_cq_ex(self->context, &wanted);
}

gboolean dq_verbs_open_rx(DqVerbs *self, guint queue, guint slots, GError **error) {
  DqVerbsRx *rx = &self->rx[queue];
  rx->unused = g_array_sized_new(FALSE, FALSE, sizeof(guint), slots);
  for (guint slot = (queue + 1) * slots; slot-- > queue * slots;)
    g_array_append_val(rx->unused, slot);
  rx->channel = ibv_create_comp_channel(self->context);
  if (!rx->channel || fcntl(rx->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
      (!(rx->cq = make_cq(self, rx, queue == 0 || self->has_times)) &&
       !(rx->cq = make_cq(self, rx, FALSE))))
    return dq_verbs_fail(self, "make a completion queue", errno, error);
  struct ibv_qp_cap capacity = {.max_recv_wr = self->nic.ring,
                                .max_recv_sge = self->nic.split ? 2 : 1};
  rx->qp = dq_verbs_make_qp(self, ibv_cq_ex_to_cq(rx->cq), capacity, error);
  return rx->qp && refill(self, rx, error);
}

void dq_verbs_close_rx(DqVerbsRx *rx) {
  if (rx->qp)
    ibv_destroy_qp(rx->qp);
  if (rx->cq)
    ibv_destroy_cq(ibv_cq_ex_to_cq(rx->cq));
  if (rx->channel)
    ibv_destroy_comp_channel(rx->channel);
  g_clear_pointer(&rx->unused, g_array_unref);
}
