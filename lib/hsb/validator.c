/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "hsb/validator.h"

#include "base/log.h"

gboolean dq_hsb_validator_init(DqHsbValidator *self, DqReceiveProtocol *protocol,
                               const DqRdmaSettings *settings, DqMemory memory, DqReport *report,
                               GError **error) {
  *self = (DqHsbValidator){protocol, settings, report};
  protocol->qp_number = settings->qp_number;
  protocol->rkey = settings->rkey;
  if (dq_ring_init(&protocol->ring, settings, error) &&
      (self->allowed = dq_peers_parse(&settings->link, error)))
    self->assembly = dq_assembly_new(&protocol->ring, memory, settings->pool_size, report);
  return self->assembly != NULL;
}

void dq_hsb_validator_clear(DqHsbValidator *self) {
  g_clear_pointer(&self->assembly, dq_assembly_free);
  g_clear_pointer(&self->allowed, g_array_unref);
}

static gboolean is_addressed(DqHsbValidator *self, const DqRocePacket *packet) {
  const gboolean has_rkey = packet->starts && packet->total;
  if (self->learns && has_rkey) {
    self->protocol->qp_number = packet->qp;
    self->protocol->rkey = packet->rkey;
    self->learns = FALSE;
    dq_log_info(self->report, "Took queue pair %u and its rkey from the first write", packet->qp);
  }
  return packet->qp == self->protocol->qp_number &&
         (!has_rkey || packet->rkey == self->protocol->rkey);
}

DqStatus dq_hsb_validator_pass(DqHsbValidator *self, const DqTuple *tuple, DqPacket given,
                               GError **error) {
  const guint8 *bytes = given.data;
  const gsize size = given.length;
  DqRocePacket packet;
  if (!dq_peers_allow(self->allowed, &tuple->source))
    dq_report_loss(self->report, DQ_RDMA_DROPPED_FOREIGN, 1,
                   "Packets from %s are dropped, because allow-peer does not list it.",
                   dq_address_text(&tuple->source).text);
  else if (!dq_roce_parse(bytes, size, &packet))
    dq_report_loss(self->report, DQ_RDMA_DROPPED_MALFORMED, 1,
                   "A packet of %zu bytes from %s is no unreliable-connected RoCE write. Check the "
                   "sender.",
                   size, dq_address_text(&tuple->source).text);
  else if (self->settings->check_icrc && !dq_roce_is_intact(bytes, size, tuple, &self->cache))
    dq_report_loss(
        self->report, DQ_RDMA_DROPPED_CHECKSUM, 1,
        "A packet from %s has a wrong ICRC. Check the link; for a sender that makes none, "
        "or behind NAT, set check-icrc=false.",
        dq_address_text(&tuple->source).text);
  else if (!is_addressed(self, &packet))
    dq_report_loss(self->report, DQ_RDMA_DROPPED_FOREIGN, 1,
                   "A packet for queue pair %u has the wrong number or key. Give the sender this "
                   "source's qp-number=%u and its rkey.",
                   packet.qp, self->protocol->qp_number);
  else {
    self->protocol->activity++;
    return dq_assembly_add(self->assembly, &packet, tuple, given.time, error);
  }
  return DQ_OK;
}
