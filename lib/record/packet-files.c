/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Each packet is written as a draft, and gets its name once the disk has its bytes. */
#include "base/log.h"
#include "io/side-files.h"
#include "io/syncer.h"
#include "record/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
  DqSegment segment;
  const DqRecordSettings *settings;
  DqReport *report;
  DqSeries *series;
  DqFile folder;
  DqFile model; /* The last file of an earlier series, whose permissions the new ones get. */
  gboolean has_begun;
  DqEncoder *encoder;
  GByteArray *frame;

  DqSyncer syncer;
  /* Pairs of a draft's path and the name that it will get. The syncer owns @syncing while it runs.
   */
  GPtrArray *drafts, *syncing;
} PacketFiles;

static gboolean write_draft(PacketFiles *self, const guint8 *data, gsize size, GError **error) {
  g_auto(DqTarget) target = {0};
  g_auto(DqFile) draft = {0};
  if (!dq_series_next(self->series, 0, &target, error))
    return FALSE;
  if (!self->has_begun)
    self->model = dq_file_peek(target.model);
  self->has_begun = TRUE;
  if (!dq_series_begin(self->series, error) ||
      !dq_file_open_beside(&draft, target.path, DQ_DRAFT, &self->model, error))
    return FALSE;
  if (!dq_file_write(&(DqFile){.path = target.path, .fd = draft.fd}, data, size, &draft.size,
                     error)) {
    unlink(draft.path);
    return FALSE;
  }
  dq_target_mark(&target, &draft, TRUE);
  g_ptr_array_add(self->drafts, g_strdup(draft.path));
  g_ptr_array_add(self->drafts, g_steal_pointer(&target.path));
  return TRUE;
}

static gboolean write_packet(PacketFiles *self, const DqBurst *burst, guint index, GError **error) {
  const guint8 *data = burst->packets[index].data;
  gsize size = burst->packets[index].length;
  if (self->settings->from_link) {
    if (!self->encoder->format->add_packet(self->encoder, g_byte_array_set_size(self->frame, 0),
                                           burst, index, error))
      return FALSE;
    data = self->frame->data;
    size = self->frame->len;
  }
  const gsize skip = MIN(size, self->settings->packet_offset);
  if (skip == size && dq_report_first(self->report, DQ_RECORD_BYTES))
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "A packet of %zu bytes has none after packet-offset=%u, so its file is empty.",
                     size, self->settings->packet_offset);
  if (!write_draft(self, data + skip, size - skip, error))
    return FALSE;
  dq_report_add(self->report, DQ_RECORD_BYTES, size - skip);
  dq_report_add(self->report, DQ_RECORD_PACKETS, 1);
  dq_report_add(self->report, DQ_RECORD_FILES, 1);
  return TRUE;
}

static gboolean name_drafts(gpointer data, GError **error) {
  PacketFiles *self = data;
  g_autoptr(GPtrArray) drafts = g_steal_pointer(&self->syncing);
  if (syncfs(self->folder.fd) != 0)
    return dq_file_fail(self->folder.path, "sync", error);
  for (guint i = 0; i < drafts->len; i += 2)
    if (!dq_file_name_draft(drafts->pdata[i], drafts->pdata[i + 1], error))
      return FALSE;
  fsync(self->folder.fd);
  dq_log_debug(self->report, "Completed %u files of packets in \"%s\"", drafts->len / 2,
               self->folder.path);
  return TRUE;
}

static void hand_over_drafts(PacketFiles *self) {
  self->syncing = self->drafts;
  self->drafts = g_ptr_array_new_with_free_func(g_free);
}

static gboolean sync_files(DqSegment *segment, GError **error) {
  PacketFiles *self = (PacketFiles *)segment;
  if (!dq_syncer_wait(&self->syncer, error))
    return FALSE;
  if (!self->drafts->len)
    return TRUE;
  hand_over_drafts(self);
  return name_drafts(self, error);
}

static gboolean write_packets(DqSegment *segment, const DqRecord *record, GError **error) {
  for (guint i = 0; i < record->count; i++)
    if (!write_packet((PacketFiles *)segment, record->burst, record->first + i, error)) {
      sync_files(segment, NULL);
      return FALSE;
    }
  return TRUE;
}

static gboolean flush(DqSegment *segment, DqFlush how, GError **error) {
  PacketFiles *self = (PacketFiles *)segment;
  if (self->has_begun && !dq_file_has_name(&self->folder))
    return dq_fail(error, DQ_ERROR_WRITE,
                   "\"%s\" was removed while it was being recorded to. Find what did that, and "
                   "record again.",
                   self->folder.path);
  const DqStatus status = how == DQ_FLUSH_PAUSE ? dq_syncer_poll(&self->syncer, error) : DQ_AGAIN;
  if (status == DQ_OK && self->drafts->len) {
    hand_over_drafts(self);
    dq_syncer_start(&self->syncer);
  }
  return status != DQ_FAILED;
}

static void free_files(DqSegment *segment) {
  PacketFiles *self = (PacketFiles *)segment;
  dq_syncer_wait(&self->syncer, NULL);
  dq_file_close(&self->folder);
  dq_file_close(&self->model);
  dq_encoder_free(self->encoder);
  g_byte_array_unref(self->frame);
  g_ptr_array_unref(self->drafts);
  g_free(self);
}

/* No file stays open that could be locked. A folder takes only read locks, so each recorder locks
 * the byte of it that its name hashes to, and then looks whether another has done the same. */
static gboolean lock_name(const PacketFiles *self, GError **error) {
  g_autofree char *name = g_path_get_basename(self->settings->location);
  struct flock own = {.l_type = F_RDLCK, .l_start = g_str_hash(name), .l_len = 1}, other = own;
  other.l_type = F_WRLCK;
  return fcntl(self->folder.fd, F_OFD_SETLK, &own) != 0 ||
         fcntl(self->folder.fd, F_OFD_GETLK, &other) != 0 || other.l_type == F_UNLCK ||
         dq_fail(error, DQ_ERROR_BUSY,
                 "location=%s is being recorded by another pipeline. Choose another location.",
                 self->settings->location);
}

DqSegment *dq_packet_files_open(DqSeries *series, const DqRecordSettings *settings,
                                DqReport *report, GError **error) {
  PacketFiles *self = g_new(PacketFiles, 1);
  char *path = g_path_get_dirname(settings->location);
  *self = (PacketFiles){
      .segment = {.write = write_packets, .flush = flush, .sync = sync_files, .free = free_files},
      .settings = settings,
      .report = report,
      .series = series,
      .folder = {.path = path, .fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)},
      .encoder = dq_encoder_new(settings, report),
      .frame = g_byte_array_new(),
      .syncer = {.sync = name_drafts, .user_data = self},
      .drafts = g_ptr_array_new_with_free_func(g_free)};
  if (self->folder.fd < 0 || access(path, W_OK) != 0)
    dq_file_fail(self->folder.path, "write to", error);
  else if (lock_name(self, error))
    return &self->segment;
  free_files(&self->segment);
  return NULL;
}
