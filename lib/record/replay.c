/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/replay.h"

#include "record/replay-pattern.h"
#include "record/replay-set.h"

struct DqReplay {
  const DqReplaySettings *settings;
  DqReport *report;
  DqReader *reader;
  DqReplayFile *file; /* It has either this or @set, which owns the @frame_index. */
  DqReplaySet *set;
  DqFrameIndex *frame_index;
  guint64 size;
  guint64 position; /* Atomic. */
};

static gboolean open_file(DqReplay *self, GError **error) {
  self->file = dq_replay_file_open(self->settings, self->report, error);
  if (!self->file)
    return FALSE;
  dq_reader_prepare(self->reader, &self->file->input);
  self->frame_index = self->file->frames;
  self->size = self->file->file.size;
  return TRUE;
}

static gboolean open_set(DqReplay *self, GError **error) {
  g_auto(GStrv) names = dq_replay_pattern_expand(self->settings, error);
  self->set =
      names ? dq_replay_set_new(self->settings, names, self->reader, self->report, error) : NULL;
  if (!self->set)
    return FALSE;
  self->frame_index = dq_replay_set_frame_index(self->set);
  self->size = dq_replay_set_size(self->set);
  return TRUE;
}

DqReplay *dq_replay_new(const DqReplaySettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error) {
  if (!dq_replay_check(settings, error))
    return NULL;
  DqReplay *self = g_new(DqReplay, 1);
  *self = (DqReplay){.settings = settings,
                     .report = report,
                     .reader = dq_reader_new(memory, report, waker, error)};
  if (!self->reader ||
      !(dq_replay_is_pattern(settings) ? open_set(self, error) : open_file(self, error)))
    g_clear_pointer(&self, dq_replay_free);
  dq_report_publish(report);
  return self;
}

void dq_replay_free(DqReplay *self) {
  g_clear_pointer(&self->file, dq_replay_file_free);
  g_clear_pointer(&self->set, dq_replay_set_free);
  g_clear_pointer(&self->reader, dq_reader_free);
  g_free(self);
}

DqFrameIndex *dq_replay_frame_index(const DqReplay *self) {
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
  return all ? self->size : __atomic_load_n(&self->position, __ATOMIC_RELAXED);
}

/* A time of 0 stands for an unknown one, so the times are one period ahead of the PTS. They do not
 * come from the host's clock, because the packets of two files must stay side by side. */
static DqBurst *cut_packets(DqFrame *piece, guint size, gint64 pts) {
  const gint64 period = DQ_UNTIMED_PACKET_PERIOD;
  DqBurst *burst = dq_burst_new(piece->size / size);
  for (gint64 time = pts + period; !dq_burst_is_full(burst); time += period)
    dq_burst_add(burst, (DqPacket){.data = piece->data + burst->bytes,
                                   .time = time,
                                   .length = size,
                                   .header_length = DQ_PLAIN_IPV4_HEADERS});
  burst->memory = piece->region->memory;
  burst->region = piece->region;
  burst->ready = g_steal_pointer(&piece->ready);
  dq_burst_set_owner(burst, piece->owner_ops->unref, g_steal_pointer(&piece->owner));
  return burst;
}

DqStatus dq_replay_read(DqReplay *self, guint64 number, DqRecord *record, GError **error) {
  DqFrame *frame = &record->frame;
  guint64 offset;
  DqFrameIndex *frame_index = self->frame_index;
  if (number >= frame_index->count && frame_index->failure)
    g_propagate_error(error, g_error_copy(frame_index->failure));
  if (number >= frame_index->count)
    return frame_index->failure ? DQ_FAILED : DQ_END;
  if (!frame_index->get(frame_index, number, record, &offset, error))
    return DQ_FAILED;
  DqReplayFile *file = self->set ? dq_replay_set_find_file(self->set, number) : self->file;
  const DqStatus status = dq_reader_read(self->reader, &file->input, offset, frame, error);
  if (status != DQ_OK) {
    dq_frame_clear(frame);
    return status;
  }
  if (self->set)
    dq_replay_set_report_break(self->set, number);
  if (self->settings->packet_size)
    record->burst = cut_packets(frame, self->settings->packet_size, record->pts);
  const double share = (double)(number + 1) / (double)frame_index->count;
  __atomic_store_n(&self->position,
                   self->set || frame_index->read_samples ? (guint64)(share * (double)self->size)
                                                          : offset + frame->size,
                   __ATOMIC_RELAXED);
  dq_report_add(self->report, DQ_REPLAY_BYTES, frame->size);
  dq_report_add(self->report, DQ_REPLAY_FRAMES, frame->info != NULL);
  dq_report_add(self->report, DQ_REPLAY_PACKETS, record->burst ? record->burst->count : 0);
  dq_report_publish(self->report);
  return DQ_OK;
}
