/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga: each buffer is written into the next page of a ring. */
#include "rdma/page-writer.h"
#include "rdma/send-protocol.h"

/* The receiver tells what has arrived by whole words, so a frame's last one is padded. */
#define WORD 8

typedef struct {
  DqSendProtocol wire;
  DqPageWriter page_writer;
  gboolean has_warned;
} Fpga;

static gboolean check(DqSendProtocol *wire, const DqRdmaBuffer *buffer, GError **error) {
  Fpga *self = (Fpga *)wire;
  const guint64 most = self->page_writer.ring.frame_size;
  if (buffer->frame && buffer->frame->missing && !self->has_warned) {
    self->has_warned = TRUE;
    dq_report_notice(self->page_writer.connection->report, DQ_NOTICE_WARNING,
                     "A frame has holes, and wire=fpga carries no mask: they arrive as zeros. Use "
                     "wire=framed, or set incomplete=drop on cudareorder.");
  }
  return buffer->size <= most ||
         dq_refuse(error,
                   "A buffer of %zu bytes does not fit frame-size=%lu. Raise it at both ends.",
                   buffer->size, most);
}

static gboolean place(DqSendProtocol *wire, DqPendingSend *send) {
  DqPageWriter *page_writer = &((Fpga *)wire)->page_writer;
  const DqRdmaBuffer *buffer = &send->buffer;
  const guint page = send->number % page_writer->ring.count;
  const guint64 offset = page * page_writer->ring.stride;
  const gsize whole = buffer->size / WORD * WORD;
  g_autoptr(GError) error = NULL;
  if (!dq_page_writer_can_close(page_writer))
    return FALSE;
  if (whole)
    dq_page_writer_write(page_writer, buffer->data, send->key, offset, whole);
  if (whole < buffer->size) {
    guint8 *word = memset(dq_page_writer_spare_word(page_writer), 0, WORD);
    if (!dq_copy_to_host(buffer->region, word, buffer->data + whole, buffer->size - whole, &error))
      dq_connection_break(page_writer->connection, "%s", error->message);
    dq_page_writer_write(page_writer, word, page_writer->extras, offset + whole, WORD);
  }
  dq_page_writer_close(page_writer, page, buffer->size,
                       buffer->frame ? buffer->frame->time : dq_wall_time());
  send->last_work = page_writer->connection->queued;
  return TRUE;
}

DqSendProtocol *dq_fpga_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                 DqReport *report, GError **error) {
  Fpga self = {{place, .check = check, .least_packet = G_MAXSIZE}};
  return dq_page_writer_init(&self.page_writer, connection, settings, report, error)
             ? g_memdup2(&self, sizeof self)
             : NULL;
}
