/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/sigmf/captures.h"

#include "data/timing.h"
#include "formats/json.h"

#define NO_NUMBER G_MAXUINT64
#define NO_TIME (-1)
/* A sample rate that does not fit the sensor's clock would make a capture of every frame. */
#define MOST_CLOCK_STEPS 10000

typedef struct {
  guint64 offset;
  guint64 number; /* Of its first sample in the sender's stream, or NO_NUMBER. */
  gint64 time;    /* Or NO_TIME. */
  double frequency, rate;
  gboolean is_sensor_time;
  gboolean is_break;  /* It does not follow on from the samples before. */
  gboolean is_retune; /* The sensor announced it. */
} Capture;

struct DqSigmfCaptures {
  DqSigmfLimit *limit;
  guint64 sample_size;
  GArray *list;
  guint64 next_index;
  double rate, announced_rate; /* The last that a frame had, and that a retune gave. */
  guint clock_steps;
  gboolean has_retuned, has_warned;
};

DqSigmfCaptures *dq_sigmf_captures_new(DqSigmfLimit *limit, guint64 sample_size) {
  DqSigmfCaptures *self = g_new(DqSigmfCaptures, 1);
  *self = (DqSigmfCaptures){.limit = limit,
                            .sample_size = sample_size,
                            .list = g_array_new(FALSE, FALSE, sizeof(Capture))};
  return self;
}

void dq_sigmf_captures_free(DqSigmfCaptures *self) {
  g_array_unref(self->list);
  g_free(self);
}

static Capture *at(const DqSigmfCaptures *self, guint number) {
  return &g_array_index(self->list, Capture, number);
}

static Capture *last(const DqSigmfCaptures *self) {
  return at(self, self->list->len - 1);
}

double dq_sigmf_captures_rate(const DqSigmfCaptures *self) {
  return at(self, 0)->rate;
}

static gboolean follows_on(const DqSigmfCaptures *self, const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  /* The pieces that an application cuts from one frame share its index. */
  const gboolean is_piece = info->is_renumbered && info->index + 1 == self->next_index;
  return self->list->len && !record->discont && (info->index == self->next_index || is_piece);
}

gboolean dq_sigmf_captures_expect_rate(const DqSigmfCaptures *self, const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  const double rate = record->frame.type->rate;
  for (guint i = 0; i < info->retunes; i++)
    if (dq_frame_info_retunes(info)[i].rate == rate)
      return TRUE;
  /* The frame that listed the retune may have been dropped on the way. */
  return !rate || !self->rate || rate == self->rate || rate == self->announced_rate ||
         (self->has_retuned && !follows_on(self, record));
}

/* The number and time of a capture that begins at @sample of the frame. */
static Capture describe_sample(const DqSigmfCaptures *self, const DqFrame *frame, gint64 sample) {
  const DqFrameInfo *info = frame->info;
  Capture capture = {.is_sensor_time = info->sensor_time >= 0};
  if (info->is_renumbered ||
      !g_uint64_checked_mul(&capture.number, info->index, frame->size / self->sample_size) ||
      __builtin_add_overflow(capture.number, sample, &capture.number))
    capture.number = NO_NUMBER;
  /* The arrival is that of the first packet that came, which need not be the frame's first. */
  const guint absent = dq_frame_info_find(info, 0, TRUE);
  const double lead = absent < info->slots ? (double)absent / info->slots : 0;
  const gint64 start =
      capture.is_sensor_time
          ? info->sensor_time
          : dq_time_add(info->time, -llround((double)dq_duration_of(frame->type) * lead));
  gint64 delay;
  const gboolean is_known = (capture.is_sensor_time || start >= DQ_EARLIEST_TIME) &&
                            dq_frame_find_delay(frame, sample, &delay) && delay >= -start;
  capture.time = is_known ? dq_time_add(start, delay) : NO_TIME;
  return capture;
}

/* Whether the last capture fails to give the sensor's time of the frame at @offset, by more than
 * half of that frame. */
static gboolean has_clock_stepped(const DqSigmfCaptures *self, const DqFrame *frame,
                                  guint64 offset) {
  const Capture *capture = last(self);
  const gint64 time = frame->info->sensor_time;
  if (time < 0 || self->clock_steps == MOST_CLOCK_STEPS)
    return FALSE;
  if (!capture->is_sensor_time || capture->time == NO_TIME)
    return TRUE;
  if (!capture->rate)
    return FALSE;
  const guint64 samples = (offset - capture->offset) / self->sample_size;
  const gint64 expected =
      dq_time_add(capture->time, dq_time_of_samples((double)samples, capture->rate));
  return ABS(time - expected) > MAX(dq_duration_of(frame->type) / 2, DQ_MICROSECOND);
}

/* The new capture has the frequency and rate of the one before it. */
static gboolean insert(DqSigmfCaptures *self, guint number, Capture capture, guint64 offset) {
  capture.offset = offset;
  capture.frequency = number ? at(self, number - 1)->frequency : 0;
  capture.rate = number ? at(self, number - 1)->rate : 0;
  if (!dq_sigmf_limit_take(self->limit, offset))
    return FALSE;
  g_array_insert_val(self->list, number, capture);
  return TRUE;
}

/* Finds the offset of the sample that was taken @count before the one at @end, and the @number of
 * its capture. For a sample that the file lacks, it finds the next one that is there. */
static guint64 count_back(const DqSigmfCaptures *self, guint64 end, guint64 count, guint *number) {
  for (*number = self->list->len - 1;; --*number) {
    const Capture *capture = at(self, *number);
    const guint64 length = (end - capture->offset) / self->sample_size;
    if (count <= length)
      return end - count * self->sample_size;
    end = capture->offset;
    count -= length;
    if (*number == 0)
      return end;
    if (!capture->is_break)
      continue;
    const Capture *before = capture - 1;
    const guint64 held = (end - before->offset) / self->sample_size;
    if (capture->number == NO_NUMBER || capture->number < before->number ||
        capture->number - before->number < held || count <= capture->number - before->number - held)
      return end;
    count -= capture->number - before->number - held;
  }
}

/* A value that the sensor tells for the first time also holds for the samples before. */
static void fill_in(DqSigmfCaptures *self, double frequency, double rate) {
  for (guint i = self->list->len; frequency && i-- > 0 && !at(self, i)->frequency;)
    at(self, i)->frequency = frequency;
  for (guint i = self->list->len; rate && i-- > 0 && !at(self, i)->rate;)
    at(self, i)->rate = rate;
}

static void set_tuning(Capture *capture, double frequency, double rate) {
  capture->frequency = frequency;
  capture->rate = rate;
}

/* @offset is that of the frame which lists the retune. */
static void apply_retune(DqSigmfCaptures *self, const DqFrame *frame, guint64 offset,
                         const DqRetune *retune) {
  guint number = self->list->len - 1;
  const guint64 place = retune->sample < 0
                            ? count_back(self, offset, -(guint64)retune->sample, &number)
                            : offset + retune->sample * self->sample_size;
  fill_in(self, retune->frequency, retune->rate);
  const Capture *old = at(self, number);
  const double frequency = retune->frequency ? retune->frequency : old->frequency;
  const double rate = retune->rate ? retune->rate : old->rate;
  if ((frequency == old->frequency && rate == old->rate) ||
      (place > old->offset &&
       !insert(self, ++number, describe_sample(self, frame, retune->sample), place)))
    return;
  at(self, number)->is_retune = TRUE;
  do
    set_tuning(at(self, number++), frequency, rate);
  while (number < self->list->len && !at(self, number)->is_retune);
}

/* Applies the frame's retunes from the sample @first up to @end. */
static void apply_retunes(DqSigmfCaptures *self, const DqFrame *frame, guint64 offset, gint64 first,
                          gint64 end) {
  for (guint i = 0; i < frame->info->retunes; i++) {
    const DqRetune *retune = &dq_frame_info_retunes(frame->info)[i];
    if (retune->sample >= first && retune->sample < end)
      apply_retune(self, frame, offset, retune);
  }
}

/* Makes the last capture agree with the type and the time of the frame at @offset. If it @is_told,
 * the sensor's retunes still hold for what the type leaves unknown. */
static void apply_type(DqSigmfCaptures *self, const DqFrame *frame, guint64 offset,
                       gboolean is_told) {
  const DqFrameType *type = frame->type;
  fill_in(self, type->frequency, type->rate);
  const double frequency = is_told && !type->frequency ? last(self)->frequency : type->frequency;
  const double rate = is_told && !type->rate ? last(self)->rate : type->rate;
  const gboolean is_tuned = last(self)->frequency == frequency && last(self)->rate == rate;
  if (last(self)->offset < offset) {
    if (is_tuned && !has_clock_stepped(self, frame, offset))
      return;
    self->clock_steps += is_tuned;
    if (!insert(self, self->list->len, describe_sample(self, frame, 0), offset))
      return;
  }
  set_tuning(last(self), frequency, rate);
}

static void warn_of_second_rate(DqSigmfCaptures *self) {
  const double first = dq_sigmf_captures_rate(self), rate = last(self)->rate;
  if (self->has_warned || !rate || rate == first)
    return;
  self->has_warned = TRUE;
  dq_report_notice(self->limit->report, DQ_NOTICE_WARNING,
                   "The sample rate changes from %.10g Hz to %.10g Hz at sample %lu, and SigMF has "
                   "one rate a file. The captures from there give theirs as " DQ_SIGMF_RATE
                   ", which other programs ignore. In a series, as with max-file-size, the first "
                   "whole frame at a new rate begins a file.",
                   first, rate, last(self)->offset / self->sample_size);
}

void dq_sigmf_captures_add(DqSigmfCaptures *self, const DqRecord *record, guint64 offset) {
  const DqFrame *frame = &record->frame;
  const DqFrameInfo *info = frame->info;
  const gboolean is_told = (self->has_retuned && follows_on(self, record)) ||
                           (info->retunes && dq_frame_info_retunes(info)->sample <= 0);
  if (!follows_on(self, record) &&
      insert(self, self->list->len, describe_sample(self, frame, 0), offset))
    last(self)->is_break = TRUE;
  if (!self->limit->is_full) {
    apply_retunes(self, frame, offset, G_MININT64, 1);
    apply_type(self, frame, offset, is_told);
    apply_retunes(self, frame, offset, 1, (gint64)(frame->size / self->sample_size));
    warn_of_second_rate(self);
  }
  self->next_index = info->index + 1;
  self->rate = frame->type->rate;
  self->has_retuned |= info->retunes > 0;
  if (info->retunes)
    self->announced_rate = dq_frame_info_retunes(info)[info->retunes - 1].rate;
}

void dq_sigmf_captures_look_ahead(DqSigmfCaptures *self, const DqRecord *record, guint64 end) {
  const DqFrame *frame = &record->frame;
  if (!follows_on(self, record) || self->limit->is_full)
    return;
  apply_retunes(self, frame, end, G_MININT64, 0);
  fill_in(self, frame->type->frequency, frame->type->rate);
  for (guint i = 0; i < frame->info->retunes; i++) {
    const DqRetune *retune = &dq_frame_info_retunes(frame->info)[i];
    fill_in(self, retune->frequency, retune->rate);
  }
  warn_of_second_rate(self);
}

static void write_capture(const DqSigmfCaptures *self, GString *text, const Capture *capture) {
  dq_sigmf_begin_entry(text, capture->offset / self->sample_size);
  if (capture->number <= G_MAXINT64)
    g_string_append_printf(text, ", \"core:global_index\": %lu", capture->number);
  if (capture->frequency != 0)
    dq_json_add_real(g_string_append(text, ", \"core:frequency\": "), capture->frequency);
  if (capture->time != NO_TIME) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(capture->time / DQ_SECOND);
    g_autofree char *seconds = g_date_time_format(time, "%FT%T");
    g_string_append_printf(text, ", \"core:datetime\": \"%s.%09ldZ\"", seconds,
                           capture->time % DQ_SECOND);
    if (capture->is_sensor_time)
      g_string_append(text, ", \"" DQ_SIGMF_CLOCK "\": \"" DQ_SIGMF_SENSOR_CLOCK "\"");
  }
  if (capture->rate != dq_sigmf_captures_rate(self))
    dq_json_add_real(g_string_append(text, ", \"" DQ_SIGMF_RATE "\": "), capture->rate);
  if (capture->is_retune && !capture->is_break)
    g_string_append(text, ", \"" DQ_SIGMF_RETUNE "\": true");
  g_string_append_c(text, '}');
}

void dq_sigmf_captures_write(const DqSigmfCaptures *self, GString *text, guint64 end) {
  for (guint i = 0; i < self->list->len && (i == 0 || at(self, i)->offset < end); i++)
    write_capture(self, text, at(self, i));
}
