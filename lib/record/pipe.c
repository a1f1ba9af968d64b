/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/pipe.h"

#include "formats/names.h"
#include "formats/pcap.h"

#include <sys/stat.h>

struct DqPipe {
  DqFile file;
  DqReport *report;
  DqPcap pcap;
  GByteArray *pending; /* For a capture. */
  gsize sent;          /* Of that. */
};

gboolean dq_is_pipe(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

DqPipe *dq_pipe_new(const DqRecordSettings *settings, DqReport *report, GError **error) {
  if (dq_recording_is_array(settings->format) || dq_names_are_numbered(settings) ||
      settings->wait_for_start) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "location=%s is a pipe or a device, which takes one unbroken stream of raw bytes, "
                "pcap or pcapng. Record to a file.",
                settings->location);
    return NULL;
  }
  DqPipe *self = g_new(DqPipe, 1);
  *self = (DqPipe){.report = report, .pcap.format = settings->format};
  if (dq_recording_holds_packets(settings->format)) {
    self->pending = g_byte_array_new();
    dq_pcap_add_header(&self->pcap, self->pending, settings->description);
  }
  dq_report_label(report, "io", "write");
  if (!dq_file_open(&self->file, settings->location, FALSE, error))
    g_clear_pointer(&self, dq_pipe_free);
  return self;
}

void dq_pipe_free(DqPipe *self) {
  dq_file_close(&self->file);
  g_clear_pointer(&self->pending, g_byte_array_unref);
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
    if (!dq_pcap_add_packets(&self->pcap, self->pending, record, error))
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
  if (self->pending)
    status = send_packets(self, record, progress, waker, error);
  else if (record)
    status = send_bytes(self, record->bytes.data, record->bytes.size, progress, waker, error);
  dq_report_add(self->report, DQ_RECORD_FRAMES, record && record->info && status == DQ_OK);
  dq_report_publish(self->report);
  return status;
}
