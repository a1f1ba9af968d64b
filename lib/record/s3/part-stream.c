/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/part-stream.h"

#include "base/lock.h"

DqS3Part *dq_s3_part_new(guint number, gsize capacity, guint64 *total) {
  DqS3Part *self = g_atomic_rc_box_new(DqS3Part);
  *self = (DqS3Part){.number = number, .bytes = g_malloc(MAX(capacity, 1))};
  self->total = total;
  return self;
}

static void clear_part(gpointer part) {
  DqS3Part *self = part;
  __atomic_sub_fetch(self->total, self->size, __ATOMIC_RELAXED);
  g_free(self->bytes);
}

void dq_s3_part_unref(gpointer self) {
  g_atomic_rc_box_release_full(self, clear_part);
}

void dq_s3_part_append(DqS3Part *self, const void *bytes, gsize size) {
  memcpy(self->bytes + self->size, bytes, size);
  self->size += size;
  __atomic_add_fetch(self->total, size, __ATOMIC_RELAXED);
}

void dq_part_stream_init(DqPartStream *self, DqS3Uploader *uploader, const char *location) {
  *self = (DqPartStream){.uploader = uploader,
                         .sending = g_ptr_array_new_with_free_func(dq_s3_part_unref),
                         .refused = g_ptr_array_new_with_free_func(dq_s3_part_unref)};
  dq_multipart_init(&self->multipart, location);
}

void dq_part_stream_clear(DqPartStream *self) {
  g_clear_pointer(&self->head, dq_s3_part_unref);
  g_clear_pointer(&self->filling, dq_s3_part_unref);
  g_ptr_array_unref(self->sending);
  g_ptr_array_unref(self->refused);
  dq_multipart_clear(&self->multipart);
}

void dq_part_stream_set_opened(DqPartStream *self, char *id) {
  DQ_LOCK(&self->uploader->lock);
  self->multipart.id = id;
  self->has_opened = TRUE;
  g_cond_broadcast(&self->uploader->changed);
}

static gboolean await_id(DqPartStream *self) {
  DQ_LOCK(&self->uploader->lock);
  while (!self->has_opened)
    g_cond_wait(&self->uploader->changed, &self->uploader->lock);
  return self->multipart.id != NULL;
}

static void run_part_job(gpointer data) {
  DqS3Part *part = data;
  DqPartStream *self = part->sender;
  DqS3Uploader *uploader = self->uploader;
  g_autoptr(GError) error = NULL;
  char *etag = await_id(self) ? dq_multipart_send(uploader->client, &self->multipart, part->number,
                                                  part->bytes, part->size, &error)
                              : NULL;
  if (error)
    dq_s3_uploader_fail_recoverably(uploader, "send a part of", self->multipart.location, error);
  if (etag)
    dq_s3_uploader_count(uploader, self->counts_bytes ? part->size : 0, 1, 0);

  DQ_LOCK(&uploader->lock);
  if (etag)
    dq_multipart_set_etag(&self->multipart, part->number, etag);
  else
    g_ptr_array_add(self->refused, g_atomic_rc_box_acquire(part));
  g_ptr_array_remove(self->sending, part);
  g_cond_broadcast(&uploader->changed);
}

/* It takes @part. */
static void send_part(DqPartStream *self, DqS3Part *part) {
  part->sender = self;
  g_mutex_lock(&self->uploader->lock);
  g_ptr_array_add(self->sending, part);
  g_mutex_unlock(&self->uploader->lock);
  dq_s3_uploader_push(self->uploader, run_part_job, part);
}

void dq_part_stream_append(DqPartStream *self, const void *bytes, gsize size) {
  const guint part_size = self->uploader->settings->part_size;
  for (gsize done = 0, count; done < size; done += count) {
    if (!self->filling)
      self->filling =
          dq_s3_part_new(self->size / part_size + 1, part_size, &self->uploader->buffered);
    count = MIN(size - done, part_size - self->filling->size);
    dq_s3_part_append(self->filling, (const guint8 *)bytes + done, count);
    self->size += count;
    if (self->filling->size < part_size)
      continue;
    if (self->filling->number == 1 && self->holds_head)
      self->head = g_steal_pointer(&self->filling);
    else
      send_part(self, g_steal_pointer(&self->filling));
  }
}

/* A copy is sent because a checkpoint may be reading the part, and because a series of small
 * objects must not keep a whole part's memory for each. */
static void send_copy(DqPartStream *self, const DqS3Part *part, GBytes *header) {
  DqS3Part *copy = dq_s3_part_new(part->number, part->size, part->total);
  dq_s3_part_append(copy, part->bytes, part->size);
  if (header && part->number == 1)
    memcpy(copy->bytes, g_bytes_get_data(header, NULL), g_bytes_get_size(header));
  send_part(self, copy);
}

void dq_part_stream_end(DqPartStream *self, GBytes *header) {
  g_autoptr(DqS3Part) head = g_steal_pointer(&self->head), last = g_steal_pointer(&self->filling);
  if (last)
    send_copy(self, last, header);
  if (head)
    send_copy(self, head, header);
  /* An upload needs at least one part. */
  if (self->size == 0)
    send_part(self, dq_s3_part_new(1, 0, &self->uploader->buffered));
}

gboolean dq_part_stream_has_settled(const DqPartStream *self, guint count) {
  for (guint i = 0; i < self->sending->len; i++) {
    const DqS3Part *part = self->sending->pdata[i];
    if (part->number <= count && !(part->number == 1 && self->holds_head))
      return FALSE;
  }
  return self->has_opened;
}
