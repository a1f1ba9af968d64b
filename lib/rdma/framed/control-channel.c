/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/framed/control-channel.h"

#include "base/waker.h"

#include <poll.h>

/* Long enough for a lost packet to be sent again twice, and short enough for stopping. */
#define LINGER (600 * DQ_MILLISECOND)
#define MOST_GRANTS 64

static void listen_again(DqTalk *self) {
  const gsize offset = self->receives++ % DQ_INBOX_NOTES * DQ_NOTE_SIZE;
  dq_channel_receive(self->channel, self->inbox, self->inbox->region->data + offset, DQ_NOTE_SIZE);
}

static gboolean make_box(DqTalk *self, gsize notes, DqKey **key, GError **error) {
  return dq_keyring_make(&self->channel->keyring, DQ_HOST_MEMORY, notes * DQ_NOTE_SIZE,
                         DQ_ACCESS_NONE, NULL, key, error) == DQ_OK;
}

gboolean dq_talk_open(DqTalk *self, DqChannel *channel, gboolean listens, GError **error) {
  dq_talk_clear(self);
  *self = (DqTalk){channel, .in = g_byte_array_new(), g_byte_array_new()};
  if (channel->sends)
    channel->credits = 0;
  if (!make_box(self, DQ_OUTBOX_NOTES, &self->outbox, error) ||
      (listens && !make_box(self, DQ_INBOX_NOTES, &self->inbox, error)))
    return FALSE;
  while (listens && self->receives < DQ_INBOX_NOTES)
    listen_again(self);
  return TRUE;
}

void dq_talk_clear(DqTalk *self) {
  g_clear_pointer(&self->in, g_byte_array_unref);
  g_clear_pointer(&self->out, g_byte_array_unref);
  *self = (DqTalk){0};
}

void dq_talk_object(DqTalk *self, const char *what) {
  dq_channel_break(self->channel, "it broke the protocol with %s", what);
}

guint8 *dq_talk_feed(DqTalk *self, gsize size) {
  if (self->in_done)
    g_byte_array_remove_range(self->in, 0, self->in_done);
  self->in_done = 0;
  return g_byte_array_set_size(self->in, self->in->len + size)->data + self->in->len - size;
}

void dq_talk_hear(DqTalk *self) {
  const DqCompletion *received = &self->channel->received;
  const guint8 *note = self->inbox->region->data + self->heard++ % DQ_INBOX_NOTES * DQ_NOTE_SIZE;
  if (!received->has_immediate && received->length)
    memcpy(dq_talk_feed(self, received->length), note, received->length);
  listen_again(self);
}

gboolean dq_talk_next(DqTalk *self, DqRecord *record) {
  const char *problem = NULL;
  *record = (DqRecord){0};
  if (self->channel->broken || self->in_done == self->in->len)
    return FALSE;
  const DqStatus status = dq_record_read(self->in->data + self->in_done,
                                         self->in->len - self->in_done, record, &problem);
  if (status == DQ_OK && record->type != DQ_RECORD_ERROR) {
    self->in_done += record->length;
    return TRUE;
  }
  if (status == DQ_OK)
    dq_channel_break(self->channel, "it says \"%s\"", record->text);
  else if (status == DQ_FAILED)
    dq_talk_object(self, problem);
  dq_record_clear(record);
  return FALSE;
}

static gboolean follows(const DqState *now, const DqState *old, guint64 announced) {
  return now->credits >= old->credits && now->landed >= old->landed && now->taken >= old->taken &&
         now->taken <= now->landed && now->landed <= announced &&
         (!now->ended || now->taken == announced);
}

static gboolean is_block(const DqExtent *extent) {
  return extent->size > 0 && extent->size <= 1024 * DQ_GIB &&
         extent->address + extent->size > extent->address;
}

void dq_talk_hear_receiver(DqTalk *self, guint64 announced, GArray *grants) {
  dq_talk_hear(self);
  for (DqRecord record; dq_talk_next(self, &record); dq_record_clear(&record)) {
    if (record.type == DQ_RECORD_STATE && follows(&record.state, &self->state, announced))
      self->state = record.state;
    else if (record.type == DQ_RECORD_GRANT && is_block(&record.extent) &&
             grants->len < MOST_GRANTS)
      g_array_append_val(grants, record.extent);
    else
      dq_talk_object(self, "a record that does not follow from those before");
  }
  self->channel->credits = self->state.credits;
}

gsize dq_talk_say(DqTalk *self, const DqRecord *record) {
  const gsize before = self->out->len;
  dq_record_write(record, self->out);
  return self->out->len - before;
}

gboolean dq_talk_flush(DqTalk *self) {
  while (self->out_done < self->out->len) {
    const guint slot = self->said % DQ_OUTBOX_NOTES;
    if (self->sent_by[slot] > self->channel->completed)
      return FALSE;
    const gsize length = MIN(self->out->len - self->out_done, DQ_NOTE_SIZE);
    const guint8 *note = memcpy(self->outbox->region->data + slot * DQ_NOTE_SIZE,
                                self->out->data + self->out_done, length);
    self->sent_by[slot] =
        dq_channel_queue(self->channel, (DqWork){DQ_OP_SEND, length, note, self->outbox});
    self->said++;
    self->out_done += length;
  }
  g_byte_array_set_size(self->out, 0);
  self->out_done = 0;
  return TRUE;
}

void dq_talk_linger(DqTalk *self) {
  DqChannel *channel = self->channel;
  const gint64 deadline = dq_now() + LINGER;
  while (channel->up && !(dq_talk_flush(self) && channel->completed == channel->queued) &&
         dq_now() < deadline) {
    dq_channel_post(channel);
    if (dq_channel_next(channel, TRUE, NULL) == DQ_CHANNEL_IDLE)
      dq_waker_wait(NULL, channel->fd, POLLIN, deadline);
  }
}
