/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/pipe.h"

#include "base/log.h"
#include "formats/names.h"

#include <sys/stat.h>

struct DqPipe {
  DqFile file;
  DqReport *report;
  DqEncoder *encoder;
  GByteArray *pending; /* The bytes of a capture that are being written. */
  gsize sent;          /* How many of those the pipe has taken. */
};

gboolean dq_is_pipe(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

DqPipe *dq_pipe_new(const DqRecordSettings *settings, DqReport *report, GError **error) {
  if (dq_file_format_is_array(dq_file_format_to_record(settings)) ||
      dq_names_are_numbered(settings) || dq_record_settings_are_selective(settings)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "location=%s is a pipe or a device, which takes one unbroken stream of raw bytes, "
                "pcap or pcapng. Record to a file.",
                settings->location);
    return NULL;
  }
  DqPipe *self = g_new(DqPipe, 1);
  *self = (DqPipe){.report = report, .encoder = dq_encoder_new(settings, report)};
  self->pending = dq_encoder_begin(self->encoder, 0);
  dq_log_info(report, "Writing \"%s\" with write, because it is a pipe or a device",
              settings->location);
  dq_report_label(report, "io", "write");
  if (!dq_file_open(&self->file, settings->location, FALSE, error))
    g_clear_pointer(&self, dq_pipe_free);
  return self;
}

void dq_pipe_free(DqPipe *self) {
  dq_file_close(&self->file);
  g_byte_array_unref(self->pending);
  dq_encoder_free(self->encoder);
  g_free(self);
}

static DqStatus send_bytes(DqPipe *self, const guint8 *data, gsize size, gsize *done,
                           DqWaker *waker, GError **error) {
  const gsize before = *done;
  const DqStatus status = dq_file_stream(&self->file, data, size, done, waker, error);
  dq_report_add(self->report, DQ_RECORD_BYTES, *done - before);
  return status;
}

/* What a flush has cut off stays pending, so that the reader never gets half a packet. */
static DqStatus send_packets(DqPipe *self, const DqRecord *record, gsize *is_added, DqWaker *waker,
                             GError **error) {
  if (record && !*is_added) {
    if (!dq_encoder_add_packets(self->encoder, self->pending, record, error))
      return DQ_FAILED;
    dq_report_add(self->report, DQ_RECORD_PACKETS, record->count);
  }
  *is_added = TRUE;
  const DqStatus status =
      send_bytes(self, self->pending->data, self->pending->len, &self->sent, waker, error);
  if (status == DQ_OK)
    self->sent = g_byte_array_set_size(self->pending, 0)->len;
  return status;
}

DqStatus dq_pipe_write(DqPipe *self, const DqRecord *record, gsize *progress, DqWaker *waker,
                       GError **error) {
  DqStatus status = DQ_OK;
  if (dq_file_format_is_capture(self->encoder->format))
    status = send_packets(self, record, progress, waker, error);
  else if (record)
    status = send_bytes(self, record->frame.data, record->frame.size, progress, waker, error);
  dq_report_add(self->report, DQ_RECORD_FRAMES, record && record->frame.info && status == DQ_OK);
  dq_report_publish(self->report);
  return status;
}
