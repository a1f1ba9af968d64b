/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=plain: each buffer, or each packet of a burst, is one bare message. */
#include "rdma/send-protocol.h"

typedef struct {
  DqSendWire wire;
  DqChannel *channel;
  gboolean has_split;
} Plain;

static guint64 send_message(Plain *self, const DqLoad *load, const guint8 *data, gsize size) {
  DqChannel *channel = self->channel;
  const guint asked = channel->settings->message_size, most = channel->pair->max_message;
  if (size > most && (!asked || asked > most) && !self->has_split) {
    self->has_split = TRUE;
    dq_report_notice(channel->report, DQ_NOTICE_INFO,
                     "A buffer of %zu bytes goes as several messages, because %s sends at most %u.",
                     size, channel->pair->name, most);
  }
  return dq_channel_queue_split(channel, (DqWork){DQ_OP_SEND, 0, data, load->key}, size,
                                asked ? MIN(asked, most) : most);
}

static gboolean place(DqSendWire *wire, DqLoad *load) {
  const DqCargo *cargo = &load->cargo;
  if (!cargo->has_packets)
    load->last_work = send_message((Plain *)wire, load, cargo->data, cargo->size);
  for (gsize i = 0, offset = 0; cargo->has_packets && i < cargo->burst->count; i++) {
    const DqPacket *packet = &cargo->burst->packets[i];
    load->last_work = send_message(
        (Plain *)wire, load, load->scattered ? packet->data : cargo->data + offset, packet->length);
    offset += packet->length;
  }
  return TRUE;
}

DqSendWire *dq_plain_send_new(const DqRdmaSettings *settings, DqChannel *channel, DqReport *report,
                              GError **error) {
  dq_report_label(report, "mode", dq_mode_name(DQ_MODE_SEND));
  return dq_channel_init(channel, settings, TRUE, report, error)
             ? g_memdup2(&(Plain){{place}, channel}, sizeof(Plain))
             : NULL;
}
