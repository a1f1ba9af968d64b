/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Each write holds whole packets and goes through the page cache. Direct I/O cuts at its own
 * boundaries, and a capture has no index that would say how far to trust it. */

#include "io/side-files.h"
#include "io/syncer.h"
#include "record/files.h"

#define WRITE_SIZE (DQ_MIB / 4)

typedef struct {
  DqSegment segment;
  DqReport *report;
  DqOutput output;
  DqEncoder *encoder;
  guint64 written, synced;
  GByteArray *pending;
  guint packets;     /* How many are pending. */
  guint header_size; /* Until the file has begun, @pending starts with its header. */
  DqSyncer syncer;
} CaptureFile;

static gboolean find_last_packet(CaptureFile *self, GError **error) {
  const char *path = self->output.file.path;
  g_autoptr(GMappedFile) mapped = g_mapped_file_new(path, FALSE, NULL);
  const guint8 *bytes = mapped ? (const guint8 *)g_mapped_file_get_contents(mapped) : NULL;
  gsize whole;
  const DqFileFormat *format = self->encoder->format;
  if (!bytes || !format->find_end(self->encoder, bytes, g_mapped_file_get_length(mapped), &whole))
    return dq_fail(error, DQ_ERROR_READ,
                   "Cannot append to \"%s\": it is no readable %s in this machine's byte order. "
                   "Choose another location.",
                   path, format->title);
  self->written = whole;
  return TRUE;
}

/* The file's header is on the disk before any packet, so that the file opens after a power cut. */
static gboolean begin(CaptureFile *self, GError **error) {
  DqFile *file = &self->output.file;
  const DqFileFormat *format = self->encoder->format;
  if (!dq_output_begin(&self->output, FALSE, error) ||
      !dq_file_move_tail(file, self->written, self->report, error) ||
      (self->written && format->prepare_append && !format->prepare_append(file, error)))
    return FALSE;
  const guint64 start = self->written;
  if (!dq_file_write(file, self->pending->data, self->header_size, &self->written, error)) {
    dq_file_cut(file, start, NULL);
    return FALSE;
  }
  g_byte_array_remove_range(self->pending, 0, self->header_size);
  dq_report_add(self->report, DQ_RECORD_BYTES, self->header_size);
  self->synced = self->written;
  return dq_file_sync(file, error) && dq_output_publish(&self->output, error);
}

static gboolean write_pending(CaptureFile *self, GError **error) {
  const DqFile *file = &self->output.file;
  if ((!self->output.has_begun && !begin(self, error)) ||
      !dq_output_prepare(&self->output, self->written, self->written + self->pending->len, error))
    return FALSE;
  guint64 end = self->written;
  if (!dq_file_write(file, self->pending->data, self->pending->len, &end, error)) {
    dq_file_cut(file, self->written, NULL);
    dq_file_sync(file, NULL);
    return FALSE;
  }
  dq_report_add(self->report, DQ_RECORD_BYTES, self->pending->len);
  dq_report_add(self->report, DQ_RECORD_PACKETS, self->packets);
  self->written = end;
  g_byte_array_set_size(self->pending, 0);
  self->packets = 0;
  return TRUE;
}

static gboolean sync_data(gpointer data, GError **error) {
  return dq_file_sync(&((CaptureFile *)data)->output.file, error);
}

static gboolean flush(DqSegment *segment, DqFlush how, GError **error) {
  CaptureFile *self = (CaptureFile *)segment;
  if (!self->output.has_begun && !self->packets &&
      (how != DQ_FLUSH_END || !dq_output_may_be_empty(&self->output)))
    return TRUE;
  if (!write_pending(self, error) || !dq_output_check(&self->output, self->written, error))
    return FALSE;
  const DqStatus status = how == DQ_FLUSH_PAUSE ? dq_syncer_poll(&self->syncer, error) : DQ_AGAIN;
  if (status == DQ_OK && self->written > self->synced) {
    self->synced = self->written;
    dq_syncer_start(&self->syncer);
  }
  return status != DQ_FAILED;
}

static gboolean write_packets(DqSegment *segment, const DqRecord *record, GError **error) {
  CaptureFile *self = (CaptureFile *)segment;
  DqRecord one = *record;
  for (one.count = 1; one.first < record->first + record->count; one.first++) {
    if (!dq_encoder_add_packets(self->encoder, self->pending, &one, error)) {
      if (flush(segment, DQ_FLUSH_CUT, NULL))
        segment->sync(segment, NULL);
      return FALSE;
    }
    self->packets++;
    if (self->pending->len >= WRITE_SIZE && !write_pending(self, error))
      return FALSE;
  }
  segment->size = self->written + self->pending->len;
  return TRUE;
}

static gboolean sync_file(DqSegment *segment, GError **error) {
  CaptureFile *self = (CaptureFile *)segment;
  return dq_syncer_wait(&self->syncer, error) && sync_data(self, error);
}

static void free_file(DqSegment *segment) {
  CaptureFile *self = (CaptureFile *)segment;
  dq_syncer_wait(&self->syncer, NULL);
  dq_output_close(&self->output);
  dq_encoder_free(self->encoder);
  g_clear_pointer(&self->pending, g_byte_array_unref);
  g_free(self);
}

DqSegment *dq_capture_file_open(DqTarget *target, const DqRecordSettings *settings,
                                DqReport *report, GError **error) {
  CaptureFile *self = g_new(CaptureFile, 1);
  *self = (CaptureFile){
      .segment = {.write = write_packets, .flush = flush, .sync = sync_file, .free = free_file},
      .report = report,
      .encoder = dq_encoder_new(settings, report),
      .syncer = {.sync = sync_data, .user_data = self}};
  if (!dq_output_open(&self->output, target, settings, report, error) ||
      (settings->append && self->output.file.size && !find_last_packet(self, error))) {
    free_file(&self->segment);
    return NULL;
  }
  self->pending = dq_encoder_begin(self->encoder, self->written);
  self->header_size = self->pending->len;
  self->segment.size = self->written + self->pending->len;
  return &self->segment;
}
