/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga: each buffer is written into the next page of a ring. */
#include "hsb/hsb.h"
#include "rdma/page-writer.h"

/* The receiver tells what has arrived by whole words, so a frame's last one is padded. */
#define WORD 8

typedef struct {
  DqSendProtocol protocol;
  DqPageWriter page_writer;
  gboolean has_warned;
} Fpga;

static gboolean check(DqSendProtocol *protocol, const DqRdmaBuffer *buffer, GError **error) {
  Fpga *self = (Fpga *)protocol;
  const DqFrameInfo *info = buffer->frame.info;
  const guint64 most = self->page_writer.ring.frame_size;
  if (info && (info->missing || !info->slots) && !self->has_warned) {
    self->has_warned = TRUE;
    dq_report_notice(self->page_writer.connection->report, DQ_NOTICE_WARNING,
                     "A frame %s holes, and wire=fpga carries no mask: they arrive as zeros. Use "
                     "wire=framed, or set incomplete=drop on cudareorder.",
                     info->slots ? "has" : "may have");
  }
  return buffer->frame.size <= most ||
         dq_refuse(error,
                   "A buffer of %zu bytes does not fit frame-size=%lu. Raise it at both ends.",
                   buffer->frame.size, most);
}

static gboolean place(DqSendProtocol *protocol, DqPendingSend *send) {
  DqPageWriter *page_writer = &((Fpga *)protocol)->page_writer;
  const DqRdmaBuffer *buffer = &send->buffer;
  const guint page = send->number % page_writer->ring.count;
  const guint64 offset = page * page_writer->ring.stride;
  const gsize whole = buffer->frame.size / WORD * WORD;
  g_autoptr(GError) error = NULL;
  if (!dq_page_writer_can_close(page_writer))
    return FALSE;
  if (whole)
    dq_page_writer_write(page_writer, buffer->frame.data, send->mr, offset, whole);
  if (whole < buffer->frame.size) {
    guint8 *word = memset(dq_page_writer_spare_word(page_writer), 0, WORD);
    if (!dq_copy_to_host(buffer->frame.region, word, buffer->frame.data + whole,
                         buffer->frame.size - whole, &error))
      dq_connection_break(page_writer->connection, "%s", error->message);
    dq_page_writer_write(page_writer, word, page_writer->extras, offset + whole, WORD);
  }
  dq_page_writer_close(page_writer, page, buffer->frame.size,
                       buffer->frame.info ? buffer->frame.info->time : dq_wall_time());
  send->last_work = page_writer->connection->queued;
  return TRUE;
}

DqSendProtocol *dq_hsb_send_new(const DqRdmaSettings *settings, DqConnection *connection,
                                DqReport *report, GError **error) {
  Fpga self = {{place, .check = check, .least_packet = G_MAXSIZE}};
  return dq_page_writer_init(&self.page_writer, connection, settings, report, error)
             ? g_memdup2(&self, sizeof self)
             : NULL;
}
