/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending through a NIC: each payload gets its headers, and is lent to it where it can be. */
#include "base/lock.h"
#include "engines/addressing.h"
#include "engines/nic/device.h"

#define NAP (20 * DQ_MICROSECOND)
/* Links take seconds to come up. After that, a NIC that takes nothing for so long has stopped. */
#define TIMEOUT (15 * DQ_SECOND)

typedef struct {
  DqTx tx;
  DqDevice *device;
  DqReport *report;
  DqNicPlan plan;
  guint queue;
  DqHeaderTemplate header_template;
  gboolean was_up; /* Since the device last started. */
  guint starts;
  gint64 stuck_since;
  DqNicOutFrame frames[DQ_NIC_BATCH];
  double rate; /* For the NIC to pace at. 0 once it has refused. */
  gboolean can_pace;
} NicTx;

/* Gives the NIC, started, for this thread's use until release(). */
static DqNic *acquire(NicTx *self, GError **error) {
  DqDevice *device = self->device;
  for (g_rw_lock_reader_lock(&device->lock); !device->started;
       g_rw_lock_reader_lock(&device->lock)) {
    g_rw_lock_reader_unlock(&device->lock);
    if (!dq_device_start(device, &self->plan, error))
      return NULL;
  }
  self->was_up &= self->starts == device->starts;
  self->starts = device->starts;
  g_mutex_lock(&device->tx_locks[self->queue % device->nic->tx_queues]);
  return device->nic;
}

static void release(NicTx *self) {
  g_mutex_unlock(&self->device->tx_locks[self->queue % self->device->nic->tx_queues]);
  g_rw_lock_reader_unlock(&self->device->lock);
}

static gboolean offloads(const NicTx *self, const DqNic *nic) {
  return nic->checksums && self->header_template.udp && !self->header_template.outer_ip &&
         self->plan.offload != DQ_OFFLOAD_OFF;
}

static gboolean needs_sum(const NicTx *self, const DqNic *nic) {
  return (self->header_template.udp || self->header_template.outer_udp) && !offloads(self, nic);
}

static gboolean lends(const NicTx *self, DqNic *nic, DqBurst *burst) {
  const guint least_head = burst->memory.kind == DQ_MEMORY_DEVICE ? MAX(nic->least_head, 1) : 1;
  return self->header_template.size >= least_head && nic->ops->reaches &&
         nic->ops->reaches(nic, self->queue % nic->tx_queues, burst, burst->bytes / burst->count);
}

static gboolean reaches(DqTx *tx, DqBurst *burst) {
  NicTx *self = (NicTx *)tx;
  DqNic *nic = acquire(self, NULL);
  if (!nic)
    return FALSE;
  gboolean reached = !needs_sum(self, nic) && lends(self, nic, burst);
  release(self);
  return reached;
}

static DqStatus await_nic(NicTx *self, gboolean progressed, GError **error) {
  gint64 now = dq_now();
  self->stuck_since = progressed ? 0 : self->stuck_since ? self->stuck_since : now;
  if (progressed)
    return DQ_OK;
  self->tx.deadline = now + (now - self->stuck_since < DQ_MILLISECOND ? NAP : DQ_MILLISECOND);
  /* A private link is only ever held up by its reader. */
  if (now - self->stuck_since < TIMEOUT || self->device->nic->is_private)
    return DQ_AGAIN;
  return dq_fail_status(
      error, DQ_ERROR_WRITE,
      "%s has sent nothing for %ld s. Check the cable, and that the link is up (`ip link "
      "set NAME up`).",
      self->device->uri, TIMEOUT / DQ_SECOND);
}

/* A NIC's rate limit holds for a whole queue, so it is lifted once a second sink uses that. */
static void pace(NicTx *self, DqNic *nic, const DqNicTxBatch *batch) {
  const guint queue = self->queue % nic->tx_queues;
  __auto_type users = &self->device->tx_users[queue];
  users->sink = users->sink ? users->sink : self;
  users->is_shared |= users->sink != self;
  const char *why = nic->ops->pace(nic, queue, batch, users->is_shared ? 0 : self->rate);
  if (users->is_shared)
    why = "another sink sends on the same queue, where each needs a `queue` of its own";
  if (!why || self->rate == 0)
    return;
  self->rate = 0;
  nic->ops->pace(nic, queue, batch, 0);
  dq_report_label(self->report, "pacer", "software");
  dq_report_notice(self->report, DQ_NOTICE_INFO,
                   "Packets for %s are paced in software, because %s.", self->device->uri, why);
}

static void leave_queue(NicTx *self) {
  DqDevice *device = self->device;
  for (guint queue = 0; queue < DQ_MAX_QUEUES; queue++) {
    DQ_LOCK(&device->tx_locks[queue]);
    if (device->tx_users[queue].sink == self)
      memset(&device->tx_users[queue], 0, sizeof device->tx_users[queue]);
  }
}

/* Returns the number of packets taken, or -1. */
static int hand_over(NicTx *self, DqNic *nic, DqBurst *burst, const DqPacket *packets, guint count,
                     GError **error) {
  const DqHeaderTemplate *header_template = &self->header_template;
  const guint link_size =
      header_template->size ? header_template->link_size : DQ_ETHERNET_HEADER + 4;
  const guint room = nic->mtu + link_size - MIN(header_template->size, nic->mtu + link_size);
  const guint least = header_template->size ? 0 : DQ_ETHERNET_HEADER;
  const gboolean offloaded = offloads(self, nic);
  DqNicTxBatch batch = {self->frames, 0, header_template->size,
                        offloaded ? header_template->link_size : 0,
                        offloaded ? header_template->udp - header_template->ip : 0};
  for (const DqPacket *packet = packets;
       batch.count < MIN(count, DQ_NIC_BATCH) && packet->length <= room && packet->length >= least;
       packet++) {
    DqNicOutFrame *frame = &self->frames[batch.count++];
    frame->data = packet->data;
    frame->size = packet->length;
    dq_header_template_write(header_template, frame->head,
                             needs_sum(self, nic) ? packet->data : NULL, packet->length);
  }
  if (batch.count == 0) {
    dq_report_loss(self->report, DQ_TX_DROPPED_OVERSIZE, 1,
                   "A packet of %u bytes was dropped because an MTU of %u takes from %u to %u. "
                   "Raise the link's MTU, or send packets that fit.",
                   packets->length, nic->mtu, least, room);
    return 1;
  }
  if (burst->memory.kind == DQ_MEMORY_DEVICE || lends(self, nic, burst))
    batch.lender = burst;
  if (nic->ops->pace)
    pace(self, nic, &batch);
  int taken = nic->ops->send(nic, self->queue % nic->tx_queues, &batch, error);
  for (int i = 0; i < taken; i++)
    dq_report_add(self->report, DQ_TX_BYTES, packets[i].length);
  dq_report_add(self->report, DQ_TX_PACKETS, MAX(taken, 0));
  dq_report_add(self->report, DQ_TX_COPIED, batch.lender ? 0 : MAX(taken, 0));
  return taken;
}

static gboolean check_link(NicTx *self, DqNic *nic, GError **error) {
  dq_report_label(self->report, "offload", offloads(self, nic) ? "hardware" : "software");
  self->can_pace = nic->ops->pace != NULL;
  if (self->rate && self->can_pace)
    dq_report_label(self->report, "pacer", "hardware");
  self->was_up = nic->ops->is_up(nic);
  return !needs_sum(self, nic) || self->plan.offload != DQ_OFFLOAD_REQUIRE ||
         dq_refuse(error,
                   "offload=require cannot be met, because %s does not complete these packets' "
                   "checksums. Set offload=auto.",
                   self->device->uri);
}

static DqStatus send_packets(DqTx *tx, DqBurst *burst, guint first, guint count, guint *taken,
                             GError **error) {
  NicTx *self = (NicTx *)tx;
  DQ_DEFER_NOTICES();
  DqNic *nic = acquire(self, error);
  if (!nic)
    return DQ_FAILED;
  int result = self->was_up || check_link(self, nic, error) ? 0 : -1;
  if (result == 0 && self->was_up)
    result = hand_over(self, nic, burst, burst->packets + first, count, error);
  DqStatus status = result < 0 ? DQ_FAILED : await_nic(self, result > 0, error);
  release(self);
  *taken = MAX(result, 0);
  return status;
}

static DqStatus flush(DqTx *tx, GError **error) {
  NicTx *self = (NicTx *)tx;
  if (!self->was_up)
    return DQ_OK;
  DqNic *nic = acquire(self, error);
  if (!nic)
    return DQ_FAILED;
  DqStatus status = await_nic(self, nic->ops->is_idle(nic, self->queue % nic->tx_queues), error);
  release(self);
  return status;
}

static void set_rate(DqTx *tx, double rate) {
  NicTx *self = (NicTx *)tx;
  self->rate = self->plan.offload == DQ_OFFLOAD_OFF ? 0 : rate;
  if (self->rate && self->can_pace)
    dq_report_label(self->report, "pacer", "hardware");
}

static void close_tx(DqTx *tx) {
  leave_queue((NicTx *)tx);
  g_clear_pointer(&tx->offer, dq_region_unref);
  dq_device_unref(((NicTx *)tx)->device);
  g_free(tx);
}

static gboolean prepare_header_template(NicTx *self, const DqTxSettings *settings, GError **error) {
  DqLinkIdentity link = {0};
  DqHeaderTemplatePlan plan;
  if (settings->raw)
    return (!dq_text_is_set(settings->destination) && !dq_text_is_set(settings->vlan) &&
            !dq_text_is_set(settings->tunnel) && !settings->ethertype) ||
           dq_refuse(error, "raw=true adds no headers. Leave out destination, ethertype, vlan and "
                            "tunnel.");
  g_rw_lock_reader_lock(&self->device->lock);
  const DqNic *nic = self->device->nic;
  if (nic) {
    link = (DqLinkIdentity){.ifindex = nic->ifindex, .is_private = nic->is_private};
    memcpy(link.mac, nic->mac, DQ_MAC_SIZE);
    self->tx.offer = nic->offer ? dq_region_ref(nic->offer) : NULL;
  }
  g_rw_lock_reader_unlock(&self->device->lock);
  if (!dq_addressing_plan(&plan, settings, &link, error))
    return FALSE;
  dq_header_template_init(&self->header_template, &plan);
  return TRUE;
}

DqTx *dq_nic_open_tx(const DqTxSettings *settings, DqReport *report, GError **error) {
  DqDevice *device = dq_device_get(&settings->link, error);
  if (!device)
    return NULL;
  NicTx *self = g_new(NicTx, 1);
  *self = (NicTx){
      {send_packets, close_tx, -1, .reaches = reaches, .flush = flush, .set_rate = set_rate},
      device,
      report,
      {.memory = DQ_HOST_MEMORY,
       .mtu = settings->link.mtu,
       .offload = settings->link.offload,
       .report = report},
      settings->link.queue,
      .rate = settings->link.offload == DQ_OFFLOAD_OFF ? 0 : settings->rate};
  if (prepare_header_template(self, settings, error))
    return &self->tx;
  close_tx(&self->tx);
  return NULL;
}
