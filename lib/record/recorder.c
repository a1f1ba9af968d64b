/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/recorder.h"

#include "base/log.h"
#include "data/timing.h"
#include "dsp/compress/chunker.h"
#include "formats/names.h"
#include "io/syncer.h"
#include "record/record-copy.h"
#include "record/retune-parts.h"

struct DqRecorder {
  const DqRecordSettings *settings;
  const DqFileFormat *format;
  DqDestination *destination;
  DqReport *report;
  gboolean has_begun, has_ended;

  DqSegment *segment; /* NULL between segments. */
  gboolean is_empty;
  gint64 first_time; /* In the segment. */
  guint64 size_limit;

  /* Syncing and removing take long, so the segment before is closed on a thread. */
  DqSyncer closer;
  DqSegment *closing;
  DqDestination *closing_destination;
  DqRelocation *relocation; /* The one that waits for @closing, or NULL. */

  gboolean is_stopped, has_gap;
  gboolean has_skipped_retune; /* In that gap. */
  gboolean has_pause;          /* A trigger has left out frames in that gap, from this index on. */
  guint64 paused_from;
  gboolean is_on_sensor_clock;

  /* While it is stopped, the latest records are kept for pre-trigger-ms. They are copies, because
   * upstream's pools are far smaller. */
  GQueue history;
  guint64 history_cost;
  DqRecordCopier copier;
};

static void drop_oldest(DqRecorder *self) {
  g_autofree DqRecord *oldest = g_queue_pop_head(&self->history);
  self->history_cost -= dq_record_cost(oldest);
  dq_record_clear(oldest);
}

void dq_recorder_skip(DqRecorder *self, gboolean had_retunes) {
  dq_report_add(self->report, DQ_RECORD_SKIPPED, 1);
  self->has_gap = TRUE;
  self->has_skipped_retune |= had_retunes;
}

static void count_skipped(DqRecorder *self, const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  if (info && !self->has_pause)
    self->paused_from = info->index;
  self->has_pause |= info != NULL;
  dq_recorder_skip(self, info && info->retunes);
}

/* Drops the history that is no longer needed, or has no room, once @cost bytes come at @time. */
static void trim_history(DqRecorder *self, gint64 time, gsize cost) {
  const DqRecordSettings *settings = self->settings;
  for (const DqRecord *oldest; (oldest = g_queue_peek_head(&self->history)); drop_oldest(self)) {
    const DqRecord *next = g_queue_peek_nth(&self->history, 1);
    /* The oldest record is needed until the one after it is pre-trigger-ms old. */
    const gint64 span = time - (next ? dq_record_time(next) : time);
    if (ABS(span) < settings->pre_trigger_ms * DQ_MILLISECOND) {
      if (self->history_cost + cost <= settings->pre_trigger_size)
        return;
      if (dq_report_first(self->report, DQ_RECORD_SKIPPED))
        dq_report_notice(self->report, DQ_NOTICE_WARNING,
                         "pre-trigger-size=%lu holds only %ld ms of pre-trigger-ms=%u. Raise it.",
                         settings->pre_trigger_size,
                         (time - dq_record_time(oldest)) / DQ_MILLISECOND,
                         settings->pre_trigger_ms);
    }
    count_skipped(self, oldest);
  }
}

static gboolean add_to_history(DqRecorder *self, const DqRecord *record, GError **error) {
  const gsize cost = dq_record_cost(record);
  DqRecord copy;
  trim_history(self, dq_record_time(record), cost);
  if (!dq_record_copy(&self->copier, record, &copy, error))
    return FALSE;
  self->history_cost += cost;
  g_queue_push_tail(&self->history, g_memdup2(&copy, sizeof copy));
  return TRUE;
}

static gboolean close_segment(gpointer data, GError **error) {
  DqRecorder *self = data;
  DqSegment *segment = self->closing;
  DqDestination *destination = self->closing_destination;
  const gboolean is_synced = !segment || !segment->sync || segment->sync(segment, error);
  if (segment)
    segment->free(segment);
  g_atomic_int_set(&destination->is_closing, FALSE);
  const gboolean is_closed =
      is_synced && (!destination->prune || destination->prune(destination, error));
  DqRelocation *relocation = g_steal_pointer(&self->relocation);
  if (relocation) {
    relocation->error = is_closed ? NULL : g_error_copy(*error);
    relocation->done(relocation);
  }
  return is_closed;
}

/* Whether the format wants @record in a new segment, and the destination can give it one. */
static gboolean needs_next_file(const DqRecorder *self, const DqRecord *record) {
  return (self->destination->is_numbered || self->destination->goes_on_at_breaks) &&
         self->format->needs_next_file && record->frame.type &&
         self->format->needs_next_file(self->segment->encoder, record);
}

/* Ends the segment, if there is one, and opens one for the record @next, if there is one. */
static gboolean rotate(DqRecorder *self, const DqRecord *next, GError **error) {
  const gboolean go_on = next != NULL;
  if (next && next->frame.type && self->segment && self->format->look_ahead)
    self->format->look_ahead(self->segment->encoder, next, self->segment->size);
  if (!dq_syncer_wait(&self->closer, error) ||
      (self->segment && !self->segment->flush(self->segment, DQ_FLUSH_END, error)))
    return FALSE;
  if (self->segment)
    dq_log_info(self->report, "Rotating after %lu bytes, because %s", self->segment->size,
                !go_on                     ? "recording was stopped"
                : self->segment->is_sealed ? "the segment takes no more"
                : needs_next_file(self, next)
                    ? "the format cannot hold the next frame in this file"
                    : "the next data would pass a limit of size or duration");
  self->closing = self->segment;
  self->closing_destination = self->destination;
  self->segment =
      go_on ? self->destination->open_next(self->destination, dq_record_time(next), error) : NULL;
  self->is_empty = TRUE;

  g_atomic_int_set(&self->destination->is_closing, TRUE);
  dq_syncer_start(&self->closer);
  return !go_on || self->segment;
}

/* @segment stays NULL if its name has to wait for the time of its data. */
static gboolean open_first(const DqRecordSettings *settings, DqDestination *destination,
                           DqSegment **segment, GError **error) {
  return dq_names_are_timed(settings) || (*segment = destination->open_next(destination, 0, error));
}

DqRecorder *dq_recorder_new(const DqRecordSettings *settings, DqDestination *destination,
                            DqReport *report, GError **error) {
  DqSegment *segment = NULL;
  if (!open_first(settings, destination, &segment, error))
    return NULL;
  DqRecorder *self = g_new(DqRecorder, 1);
  *self = (DqRecorder){
      .settings = settings,
      .format = dq_file_format_to_record(settings),
      .destination = destination,
      .report = report,
      .segment = segment,
      .is_empty = TRUE,
      /* The smaller of two limits, where 0 means none: 0 less one is the largest number. */
      .size_limit = MIN(settings->max_file_size - 1, destination->largest - 1) + 1,
      .closer = {.sync = close_segment, .user_data = self},
      .is_stopped = settings->wait_for_start};
  return self;
}

void dq_recorder_free(DqRecorder *self) {
  dq_syncer_wait(&self->closer, NULL);
  /* If it was the file before this one that failed, this one can still be saved. */
  if (self->segment && self->closer.has_failed &&
      self->segment->flush(self->segment, DQ_FLUSH_CUT, NULL))
    self->segment->sync(self->segment, NULL);
  if (self->segment)
    self->segment->free(self->segment);
  dq_record_copier_clear(&self->copier);
  while (self->history.length)
    drop_oldest(self);
  g_free(self);
}

static gboolean fits(const DqRecorder *self, guint64 size, gint64 time) {
  const guint64 duration = self->settings->max_file_duration;
  return (!self->size_limit || size <= self->size_limit) &&
         (!duration || (guint64)ABS(time - self->first_time) < duration);
}

/* How many packets of @record still fit the segment. For a frame it is 1 or 0. An empty segment
 * takes one in any case. */
static guint count_fitting(DqRecorder *self, const DqRecord *record) {
  const DqBurst *burst = record->burst;
  guint64 size = self->segment->size;
  guint count = 0;
  if (self->is_empty)
    self->first_time = dq_record_time(record);
  if (!burst)
    return self->is_empty || (fits(self, size + record->frame.size, dq_record_time(record)) &&
                              !needs_next_file(self, record));
  for (; count < record->count; count++) {
    size += self->format->measure_packet(burst, record->first + count);
    if (!fits(self, size, burst->packets[record->first + count].time))
      break;
  }
  return count ? count : (guint)self->is_empty;
}

/* An encoder upstream sends its header only once, so the later files of a series lack it. */
static void warn_of_ending(DqRecorder *self, const DqRecord *first) {
  if (!first->frame.gpu &&
      !dq_ending_check(self->settings, first->frame.data, first->frame.size, NULL) &&
      dq_report_first(self->report, DQ_RECORD_FILES))
    dq_report_notice(
        self->report, DQ_NOTICE_WARNING,
        "The next file of location=%s lacks the header that its ending promises, because "
        "the encoder has sent only one. Join the files, or record to a single one.",
        self->settings->location);
}

/* The frame after a gap announces the retunes in that gap, so that a format expects its rate. */
static DqFrameInfo *announce_tuning(const DqFrame *frame) {
  const DqFrameInfo *info = frame->info;
  if (!info || !frame->type || info->retunes == DQ_MAX_RETUNES ||
      (info->retunes && dq_frame_info_retunes(info)->sample <= 0))
    return NULL;
  g_autofree DqRetune *retunes = g_new(DqRetune, info->retunes + 1);
  retunes[0] = (DqRetune){.frequency = frame->type->frequency, .rate = frame->type->rate};
  memcpy(retunes + 1, dq_frame_info_retunes(info), info->retunes * sizeof *retunes);
  return dq_frame_info_set_retunes(dq_frame_info_copy(info), retunes, info->retunes + 1);
}

static gboolean write_to_segments(gpointer recorder, const DqRecord *record, GError **error) {
  DqRecorder *self = recorder;
  DqRecord rest = *record;
  for (guint left = record->burst ? record->count : 1; left; left -= rest.count) {
    rest.count = left;
    rest.count = self->segment && !self->segment->is_sealed ? count_fitting(self, &rest) : 0;
    if (rest.count && self->is_empty && !rest.burst)
      warn_of_ending(self, &rest);
    if (!(rest.count ? self->segment->write(self->segment, &rest, error)
                     : rotate(self, &rest, error)))
      return FALSE;
    self->is_empty &= rest.count == 0;
    rest.first += rest.count;
  }
  return TRUE;
}

static gboolean write_in_parts(DqRecorder *self, const DqRecord *record, GError **error) {
  return record->frame.info->retunes
             ? dq_record_cut_at_retunes(record, self->settings, write_to_segments, self, error)
             : write_to_segments(self, record, error);
}

/* The readers of these formats know no holes. They would take a processing element's default fill
 * value for a strong pulse, and NaN would spoil every sum. So that value becomes zero. */
static gboolean write_unbroken(DqRecorder *self, const DqRecord *record, GError **error) {
  const DqFrame *frame = &record->frame;
  const guint bits = frame->type->bits;
  guint64 fill = 0;
  if ((bits == 8 || bits == 16 || bits == 32) && !dq_chunk_read_fill(frame, &fill, error))
    return FALSE;
  if (!fill || fill != dq_chunk_fill(frame->type))
    return write_in_parts(self, record, error);
  DqRecord zeroed = {0};
  const gboolean is_written =
      dq_record_copy_with_zero_holes(&self->copier, record, &zeroed, error) &&
      write_in_parts(self, &zeroed, error);
  dq_record_clear(&zeroed);
  return is_written;
}

static gboolean write_record(DqRecorder *self, const DqRecord *given, GError **error) {
  DqRecord record = *given;
  record.discont |= self->has_gap;
  record.follows_pause = self->has_pause;
  record.paused_from = self->paused_from;
  g_auto(DqFrame) announced = {.info = self->has_skipped_retune ? announce_tuning(&record.frame)
                                                                : NULL};
  if (announced.info)
    record.frame.info = announced.info;
  self->has_gap = self->has_skipped_retune = self->has_pause = FALSE;
  self->has_begun = TRUE;
  self->has_ended = FALSE;
  return self->format->is_unbroken && record.frame.type ? write_unbroken(self, &record, error)
                                                        : write_to_segments(self, &record, error);
}

/* @record is the first with a sensor time. The arrival times that durations are measured from move
 * to its clock, so that the step between the clocks does not count as time that has passed. */
static void change_clock(DqRecorder *self, const DqRecord *record) {
  const gint64 lead = record->sensor_time - record->time;
  self->is_on_sensor_clock = TRUE;
  self->first_time = dq_time_add(self->first_time, lead);
  for (GList *link = self->history.head; link; link = link->next) {
    DqRecord *kept = link->data;
    kept->has_sensor_time = TRUE;
    kept->sensor_time = dq_time_add(kept->time, lead);
  }
}

gboolean dq_recorder_write(DqRecorder *self, const DqRecord *record, GError **error) {
  if (record->has_sensor_time && !self->is_on_sensor_clock)
    change_clock(self, record);
  if (!self->is_stopped)
    return write_record(self, record, error);
  if (self->settings->pre_trigger_ms)
    return add_to_history(self, record, error);
  count_skipped(self, record);
  return TRUE;
}

gboolean dq_recorder_trigger(DqRecorder *self, gboolean start, GError **error) {
  if (self->is_stopped != start)
    return TRUE;
  self->is_stopped = !start;
  dq_log_info(self->report, "Recording %s, with %u buffers of history", start ? "starts" : "stops",
              self->history.length);
  if (!start && self->segment && self->destination->is_numbered && !self->is_empty)
    return rotate(self, NULL, error);
  for (; self->history.length; drop_oldest(self))
    if (!write_record(self, g_queue_peek_head(&self->history), error))
      return FALSE;
  return TRUE;
}

/* A series or a triggered recording without data leaves an earlier one alone. */
static DqFlush choose_ending(const DqRecorder *self) {
  return !self->has_begun && (self->destination->is_numbered ||
                              dq_record_settings_are_selective(self->settings))
             ? DQ_FLUSH_CUT
             : DQ_FLUSH_END;
}

/* Returns NULL, with the error in @relocation, if the location cannot be used. */
static DqDestination *open_location(DqRecorder *self, DqRelocation *relocation,
                                    DqSegment **segment) {
  GError **error = &relocation->error;
  if (self->has_ended) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS, "The recording has already ended.");
    return NULL;
  }
  DqDestination *destination = relocation->open(relocation->settings, self->report, error);
  if (!destination || open_first(relocation->settings, destination, segment, error))
    return destination;
  destination->free(destination);
  return NULL;
}

gboolean dq_recorder_relocate(DqRecorder *self, DqRelocation *relocation, GError **error) {
  DqSegment *segment = NULL;
  DqDestination *destination = NULL;
  if (!dq_syncer_wait(&self->closer, &relocation->error) ||
      ((destination = open_location(self, relocation, &segment)) && self->segment &&
       !self->segment->flush(self->segment, choose_ending(self), &relocation->error))) {
    if (segment)
      segment->free(segment);
    if (destination)
      destination->free(destination);
    g_propagate_error(error, g_error_copy(relocation->error));
    relocation->done(relocation);
    return FALSE;
  }
  if (!destination) {
    relocation->done(relocation);
    return TRUE;
  }
  dq_log_info(self->report, "Going on at \"%s\"", relocation->settings->location);
  self->closing = self->segment;
  self->closing_destination = self->destination;
  self->relocation = relocation;
  self->settings = relocation->settings;
  self->destination = relocation->destination = destination;
  self->segment = segment;
  self->is_empty = TRUE;
  self->has_begun = FALSE;
  dq_syncer_start(&self->closer);
  return TRUE;
}

gboolean dq_recorder_flush(DqRecorder *self, DqFlush how, GError **error) {
  DqSegment *segment = self->segment;
  for (; how != DQ_FLUSH_PAUSE && self->history.length; drop_oldest(self))
    count_skipped(self, g_queue_peek_head(&self->history));
  self->has_ended |= how == DQ_FLUSH_END;
  if (how == DQ_FLUSH_END)
    how = choose_ending(self);
  if ((how != DQ_FLUSH_PAUSE || !g_atomic_int_get(&self->closer.is_running)) &&
      !dq_syncer_wait(&self->closer, error))
    return FALSE;
  if (segment && !segment->flush(segment, how, error))
    return FALSE;
  return how == DQ_FLUSH_PAUSE ||
         ((!segment || !segment->sync || segment->sync(segment, error)) &&
          (!self->destination->prune || self->destination->prune(self->destination, error)));
}
