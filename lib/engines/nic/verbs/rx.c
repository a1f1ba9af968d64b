/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Polling a receive queue. Unless it is a striding one, each buffer is a slot for one frame, whose
 * handle is the slot's number, plus one. */
#include "engines/nic/verbs/verbs.h"

static guint8 *slot_at(const DqVerbs *self, gsize slot) {
  return self->slots.region->data + slot * self->slot_size;
}

static guint8 *head_at(const DqVerbs *self, gsize slot) {
  return self->nic.split ? self->heads.region->data + slot * self->head_size : NULL;
}

static gboolean post_slots(DqVerbs *self, DqVerbsRx *rx, GError **error) {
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
    int result = rx->wq ? ibv_post_wq_recv(rx->wq, requests, &refused)
                        : ibv_post_recv(rx->qp, requests, &refused);
    if (result != 0)
      return dq_verbs_fail(self, "post buffers", result, error);
    g_array_set_size(rx->unused, rx->unused->len - count);
    rx->posted += count;
  }
  return TRUE;
}

gboolean dq_verbs_refill(DqVerbs *self, DqVerbsRx *rx, GError **error) {
  if (!rx->striding)
    return post_slots(self, rx, error);
  dq_striding_refill(self, rx);
  return TRUE;
}

/* Of the completion that is being polled. The provider passes the NIC's checksum result on only for
 * a queue pair, so for a work queue it is read from the entry, which stays until the poll ends. */
static gboolean is_verified(DqVerbsRx *rx) {
  return rx->wq ? dq_cqe_is_verified(dq_cqe_at(&rx->entries, rx->consumed))
                : (ibv_wc_read_wc_flags(rx->cq) & IBV_WC_IP_CSUM_OK) != 0;
}

static int poll_slots(DqVerbs *self, DqVerbsRx *rx, DqNicFrame *frames, GError **error) {
  struct ibv_cq_ex *cq = rx->cq;
  int count = 0, result = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
  const gboolean started = result == 0;
  while (result == 0 && cq->status == IBV_WC_SUCCESS) {
    frames[count++] =
        (DqNicFrame){.data = slot_at(self, cq->wr_id),
                     .head = head_at(self, cq->wr_id),
                     .handle = GSIZE_TO_POINTER(cq->wr_id + 1),
                     .time = self->has_times ? (gint64)ibv_wc_read_completion_ts(cq) : 0,
                     .size = ibv_wc_read_byte_len(cq),
                     .vlan = DQ_UNTAGGED,
                     .is_verified = self->nic.verifies && is_verified(rx)};
    rx->consumed++;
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

static int poll_queue(DqVerbs *self, DqVerbsRx *rx, DqNicFrame *frames, GError **error) {
  const int count = rx->striding ? dq_striding_poll(self, rx, frames, error)
                                 : poll_slots(self, rx, frames, error);
  if (count > 0 && self->has_times)
    dq_verbs_clock_convert(&rx->clock, frames, count);
  return count;
}

int dq_verbs_receive(DqNic *nic, guint queue, DqNicFrame *frames, GError **error) {
  DqVerbs *self = (DqVerbs *)nic;
  DqVerbsRx *rx = &self->rx[queue];
  struct ibv_cq *cq = ibv_cq_ex_to_cq(rx->cq);
  if (!dq_verbs_refill(self, rx, error))
    return -1;
  int count = poll_queue(self, rx, frames, error);
  if (count != 0)
    return count;
  /* A completion from before the request raises no event, so the queue is polled after it. */
  while (ibv_get_cq_event(rx->channel, &cq, &(void *){0}) == 0) {
    ibv_ack_cq_events(cq, 1);
    rx->armed = FALSE;
    rx->events++;
  }
  if (errno != EAGAIN && errno != EINTR) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ, "verbs://%s has gone: %s. See dmesg.", self->name,
                g_strerror(errno));
    return -1;
  }
  if (rx->armed)
    return 0;
  if (rx->striding)
    dq_striding_arm(rx);
  rx->armed = rx->striding || ibv_req_notify_cq(cq, 0) == 0;
  return poll_queue(self, rx, frames, error);
}

void dq_verbs_release(DqNic *nic, guint queue, gpointer const *handles, guint count) {
  for (guint i = 0; i < count; i++) {
    guint slot = GPOINTER_TO_SIZE(handles[i]) - 1;
    g_array_append_val(((DqVerbs *)nic)->rx[queue].unused, slot);
  }
}

void dq_verbs_review(DqNic *nic, DqReport *report) {
  DqVerbs *self = (DqVerbs *)nic;
  for (guint queue = 0; queue < nic->rx_queues && !self->has_warned_of_times; queue++) {
    if (!g_atomic_int_get(&self->rx[queue].clock.has_failed))
      continue;
    self->has_warned_of_times = TRUE;
    dq_report_label(report, "timestamps", "software");
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "Packets now have the time of the poll, because the timestamps of verbs://%s "
                     "do not come from its free-running counter. Update the kernel, or switch the "
                     "NIC's real-time clock off.",
                     self->name);
  }
}
