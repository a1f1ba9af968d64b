/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga: each buffer is written into the next page of a ring. */
#include "rdma/page-writer.h"
#include "rdma/send-protocol.h"

/* The receiver tells what has arrived by whole words, so a frame's last one is padded. */
#define WORD 8

typedef struct {
  DqSendWire wire;
  DqScribe scribe;
  gboolean has_warned;
} Fpga;

static gboolean check(DqSendWire *wire, const DqCargo *cargo, GError **error) {
  Fpga *self = (Fpga *)wire;
  const guint64 most = self->scribe.ring.frame_size;
  if (cargo->frame && cargo->frame->missing && !self->has_warned) {
    self->has_warned = TRUE;
    dq_report_notice(self->scribe.channel->report, DQ_NOTICE_WARNING,
                     "A frame has holes, and wire=fpga carries no mask: they arrive as zeros. Use "
                     "wire=framed, or set incomplete=drop on cudareorder.");
  }
  return cargo->size <= most ||
         dq_refuse(error,
                   "A buffer of %zu bytes does not fit frame-size=%lu. Raise it at both ends.",
                   cargo->size, most);
}

static gboolean place(DqSendWire *wire, DqLoad *load) {
  DqScribe *scribe = &((Fpga *)wire)->scribe;
  const DqCargo *cargo = &load->cargo;
  const guint page = load->number % scribe->ring.count;
  const guint64 offset = page * scribe->ring.stride;
  const gsize whole = cargo->size / WORD * WORD;
  g_autoptr(GError) error = NULL;
  if (!dq_scribe_can_close(scribe))
    return FALSE;
  if (whole)
    dq_scribe_write(scribe, cargo->data, load->key, offset, whole);
  if (whole < cargo->size) {
    guint8 *word = memset(dq_scribe_spare_word(scribe), 0, WORD);
    if (!dq_copy_to_host(cargo->region, word, cargo->data + whole, cargo->size - whole, &error))
      dq_channel_break(scribe->channel, "%s", error->message);
    dq_scribe_write(scribe, word, scribe->extras, offset + whole, WORD);
  }
  dq_scribe_close(scribe, page, cargo->size, cargo->frame ? cargo->frame->time : dq_wall_time());
  load->last_work = scribe->channel->queued;
  return TRUE;
}

DqSendWire *dq_fpga_send_new(const DqRdmaSettings *settings, DqChannel *channel, DqReport *report,
                             GError **error) {
  Fpga self = {{place, .check = check, .least_packet = G_MAXSIZE}};
  return dq_scribe_init(&self.scribe, channel, settings, report, error)
             ? g_memdup2(&self, sizeof self)
             : NULL;
}
