/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=plain: each buffer, or each packet of a burst, is one bare message. */
#include "rdma/send-protocol.h"

typedef struct {
  DqSendProtocol protocol;
  DqConnection *connection;
  gboolean has_split;
} Plain;

static guint64 send_message(Plain *self, const DqPendingSend *send, const guint8 *data,
                            gsize size) {
  DqConnection *connection = self->connection;
  const guint requested = connection->settings->message_size, most = connection->qp->max_message;
  if (size > most && (!requested || requested > most) && !self->has_split) {
    self->has_split = TRUE;
    dq_report_notice(connection->report, DQ_NOTICE_INFO,
                     "A buffer of %zu bytes goes as several messages, because %s sends at most %u.",
                     size, connection->qp->name, most);
  }
  return dq_connection_queue_split(connection, (DqWork){DQ_OP_SEND, 0, data, send->mr}, size,
                                   requested ? MIN(requested, most) : most);
}

static gboolean place(DqSendProtocol *protocol, DqPendingSend *send) {
  const DqRdmaBuffer *buffer = &send->buffer;
  if (!buffer->burst)
    send->last_work = send_message((Plain *)protocol, send, buffer->frame.data, buffer->frame.size);
  for (gsize i = 0, offset = 0; buffer->burst && i < buffer->burst->count; i++) {
    const DqPacket *packet = &buffer->burst->packets[i];
    send->last_work =
        send_message((Plain *)protocol, send,
                     send->scattered ? packet->data : buffer->frame.data + offset, packet->length);
    offset += packet->length;
  }
  return TRUE;
}

DqSendProtocol *dq_plain_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                  DqReport *report, GError **error) {
  dq_report_label(report, "mode", dq_mode_name(DQ_MODE_SEND));
  return dq_connection_init(connection, settings, TRUE, report, error)
             ? g_memdup2(&(Plain){{place}, connection}, sizeof(Plain))
             : NULL;
}
