/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/replay.h"

#include "base/text.h"
#include "formats/names.h"
#include "formats/npy.h"
#include "io/reader.h"
#include "reorder/layout.h"

/* Packets in a file have no times. */
#define PACKET_PERIOD DQ_MICROSECOND
#define LARGEST_BURST (16 * DQ_MIB)

const char *const dq_replay_counters[] = {"bytes", "frames", "packets", "unlisted-bytes", NULL};

struct DqReplay {
  const DqReplaySettings *settings;
  DqReport *report;
  DqFile file;
  DqFrameIndex *frame_index;
  DqReader *reader;
  guint64 position; /* Atomic. */
};

gboolean dq_replay_check(const DqReplaySettings *settings, GError **error) {
  if (!dq_text_is_set(settings->location))
    return dq_refuse(error, "location is not set. Name the recording to read.");
  const DqRecordingFormat format = dq_recording_format(settings->format, settings->location);
  if (dq_recording_holds_packets(format))
    return dq_refuse(error, "location=%s is a capture. Read it with daqirisrc.",
                     settings->location);
  if (!settings->format && dq_name_ends_in(settings->location, ".sigmf"))
    return dq_refuse(error, "location=%s is an archive. Unpack it with tar, and name its %s.",
                     settings->location, DQ_SIGMF_DATA);
  if (settings->packet_size && format != DQ_RECORDING_RAW)
    return dq_refuse(error, "packet-size=%u is for raw files. Leave it out, or set format=raw.",
                     settings->packet_size);
  return dq_check_range("packet-size", settings->packet_size, 0, DQ_MAX_PAYLOAD, error) &&
         dq_check_range("burst-size", settings->burst_size, 1, DQ_MAX_BURST, error) &&
         dq_check_range("frame-samples", settings->frame_samples, 1, DQ_GIB, error);
}

static DqFrameIndex *list_packets(DqReplay *self) {
  const guint size = self->settings->packet_size;
  const guint64 count = MIN(self->settings->burst_size, LARGEST_BURST / size);
  const guint64 rest = self->file.size % size;
  dq_report_add(self->report, DQ_REPLAY_UNLISTED, rest);
  if (rest)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The last %lu bytes of \"%s\" are no whole packet, and are left out. Check "
                     "packet-size=%u, which includes each packet's own header.",
                     rest, self->file.path, size);
  return dq_frame_index_from_bytes(self->file.size - rest, count * size,
                                   (gint64)count * PACKET_PERIOD);
}

static gboolean check_own_npy(const DqFile *file, const char *index, GError **error) {
  return dq_npy_is_own(file) ||
         dq_fail(error, DQ_ERROR_READ,
                 "\"%s\" has been saved anew since \"%s\" was written. Move that index away.",
                 file->path, index);
}

static char *name_samples(const DqReplaySettings *settings) {
  const char *name = settings->location;
  return settings->format != DQ_RECORDING_RAW && dq_name_ends_in(name, DQ_SIGMF_META)
             ? g_strdup_printf("%.*s" DQ_SIGMF_DATA, (int)(strlen(name) - strlen(DQ_SIGMF_META)),
                               name)
             : g_strdup(name);
}

/* @usual is the file of samples unless the metadata names another. */
static DqFrameIndex *open_sigmf(DqReplay *self, const char *usual, GError **error) {
  const char *location = self->settings->location;
  const gboolean names_meta = dq_name_ends_in(location, DQ_SIGMF_META);
  g_autofree char *meta = names_meta ? g_strdup(location) : dq_name_of_meta(usual);
  g_autofree char *dataset = dq_sigmf_find_dataset(meta, usual, self->report, error);
  if (dataset && !names_meta && !g_str_equal(dataset, usual)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "\"%s\" describes \"%s\" by its core:dataset, and not \"%s\". Set location to the "
                "metadata, or correct core:dataset.",
                meta, dataset, usual);
    return NULL;
  }
  if (!dataset || !dq_file_open_to_read(&self->file, dataset, error))
    return NULL;
  g_autofree char *index = dq_name_of_index(dataset);
  if (dq_file_has_data(index))
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "\"%s\" is read as \"%s\" describes it, without the holes that \"%s\" may "
                     "list. To have those, set location to the samples.",
                     dataset, meta, index);
  const DqSubject subject = {
      .settings = self->settings, .file = &self->file, .report = self->report};
  return dq_frame_index_from_sigmf(&subject, meta, error);
}

static DqFrameIndex *list_contents(DqReplay *self, GError **error) {
  const DqReplaySettings *settings = self->settings;
  const DqRecordingFormat format = dq_recording_format(settings->format, self->file.path);
  const DqSubject subject = {settings, &self->file, self->report,
                             format == DQ_RECORDING_NPY ? DQ_NPY_HEADER : 0};
  g_autofree char *index = dq_name_of_index(self->file.path);
  if (settings->packet_size)
    return list_packets(self);
  if (dq_file_has_data(index))
    return format != DQ_RECORDING_NPY || check_own_npy(&self->file, index, error)
               ? dq_frame_index_from_index(&subject, index, error)
               : NULL;
  if (format == DQ_RECORDING_NPY)
    return dq_frame_index_from_npy(&subject, error);
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "\"%s\" is read as plain bytes, because \"%s\" is not there. For a file of "
                   "packets, set packet-size.",
                   self->file.path, index);
  return dq_frame_index_from_bytes(self->file.size, DQ_MIB, DQ_UNTIMED_PERIOD);
}

static DqFrameIndex *open_contents(DqReplay *self, GError **error) {
  g_autofree char *path = name_samples(self->settings), *index = dq_name_of_index(path);
  if (dq_recording_format(self->settings->format, path) == DQ_RECORDING_SIGMF &&
      !self->settings->packet_size && !dq_file_has_data(index))
    return open_sigmf(self, path, error);
  return dq_file_open_to_read(&self->file, path, error) ? list_contents(self, error) : NULL;
}

DqReplay *dq_replay_new(const DqReplaySettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error) {
  if (!dq_replay_check(settings, error))
    return NULL;
  DqReplay *self = g_new(DqReplay, 1);
  *self = (DqReplay){settings, report};
  self->frame_index = open_contents(self, error);
  if (self->frame_index)
    self->reader = dq_reader_new(&self->file, memory, report, waker, error);
  dq_report_publish(report);
  if (!self->reader)
    g_clear_pointer(&self, dq_replay_free);
  return self;
}

void dq_replay_free(DqReplay *self) {
  g_clear_pointer(&self->reader, dq_reader_free);
  if (self->frame_index) {
    g_clear_error(&self->frame_index->failure);
    self->frame_index->free(self->frame_index);
  }
  dq_file_close(&self->file);
  g_free(self);
}

DqFrameIndex *dq_replay_contents(const DqReplay *self) {
  return self->frame_index;
}

guint64 dq_replay_find(const DqReplay *self, gint64 pts) {
  DqFrameIndex *frame_index = self->frame_index;
  guint64 low = 0;
  if (pts >= frame_index->end_pts)
    return frame_index->count;
  for (guint64 high = frame_index->count; high - low > 1;)
    *(frame_index->find_pts(frame_index, (low + high) / 2) <= pts ? &low : &high) =
        (low + high) / 2;
  while (low &&
         frame_index->find_pts(frame_index, low - 1) == frame_index->find_pts(frame_index, low))
    low--;
  return low;
}

guint64 dq_replay_progress(const DqReplay *self, gboolean all) {
  return all ? self->file.size : __atomic_load_n(&self->position, __ATOMIC_RELAXED);
}

static DqBurst *cut_packets(DqFrame *piece, guint size, gint64 time) {
  DqBurst *burst = dq_burst_new(piece->size / size);
  for (; !dq_burst_is_full(burst); time += PACKET_PERIOD)
    dq_burst_add(burst, (DqPacket){piece->data + burst->bytes, time, size, DQ_PLAIN_IPV4_HEADERS});
  burst->memory = piece->region->memory;
  burst->region = piece->region;
  burst->ready = g_steal_pointer(&piece->ready);
  dq_burst_set_owner(burst, piece->owner_ops->unref, g_steal_pointer(&piece->owner));
  return burst;
}

DqStatus dq_replay_read(DqReplay *self, guint64 number, DqListing *listing, DqFrame *frame,
                        DqBurst **burst, GError **error) {
  DqFrameIndex *frame_index = self->frame_index;
  if (number >= frame_index->count && frame_index->failure)
    g_propagate_error(error, g_error_copy(frame_index->failure));
  if (number >= frame_index->count)
    return frame_index->failure ? DQ_FAILED : DQ_END;
  if (!frame_index->get(frame_index, number, listing, error))
    return DQ_FAILED;
  const DqStatus status =
      dq_reader_read(self->reader, listing->offset, listing->size, frame, error);
  frame->info = g_steal_pointer(&listing->info);
  if (status != DQ_OK) {
    dq_frame_clear(frame);
    return status;
  }
  *burst = self->settings->packet_size
               ? cut_packets(frame, self->settings->packet_size, listing->pts)
               : NULL;
  __atomic_store_n(&self->position, listing->offset + listing->size, __ATOMIC_RELAXED);
  dq_report_add(self->report, DQ_REPLAY_BYTES, listing->size);
  dq_report_add(self->report, DQ_REPLAY_FRAMES, frame->info != NULL);
  dq_report_add(self->report, DQ_REPLAY_PACKETS, *burst ? (*burst)->count : 0);
  dq_report_publish(self->report);
  return DQ_OK;
}
