/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packetize/packetizer.h"

#include "base/log.h"

const char *const dq_packetize_counters[] = {"frames",          "packets", "bytes",  "bursts",
                                             "context-packets", "missing", "marked", "discarded",
                                             "breaks",          NULL};

struct DqPacketizer {
  DqPacketFormat format;
  DqTimeline timeline;
  DqCutter cutter;
  DqReport *report;
  double rate; /* That the timeline has. */

  /* Of the last frame. A @lane_size of 0 says that there was none. */
  guint64 index, lane_size;
  gboolean was_renumbered;
};

gboolean dq_packetizer_check(const DqPacketizeSettings *settings, GError **error) {
  g_auto(DqPacketFormat) format;
  return dq_packet_format_init(&format, settings, error);
}

DqPacketizer *dq_packetizer_new(const DqPacketizeSettings *settings, DqReport *report,
                                DqWaker *waker, DqBurstFunc deliver, gpointer user_data,
                                GError **error) {
  DqPacketizer *self = g_new0(DqPacketizer, 1);
  self->report = report;
  self->timeline = (DqTimeline){.format = &self->format, .report = report};
  self->cutter = (DqCutter){.format = &self->format,
                            .timeline = &self->timeline,
                            .report = report,
                            .deliver = deliver,
                            .user_data = user_data,
                            .discont = TRUE};
  if (!dq_packet_format_init(&self->format, settings, error) ||
      !dq_cutter_init(&self->cutter, waker, error))
    g_clear_pointer(&self, dq_packetizer_free);
  return self;
}

void dq_packetizer_free(DqPacketizer *self) {
  if (self->cutter.filled)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The last %u bytes of each lane were discarded, because the stream was cut "
                     "off before they filled a packet.",
                     self->cutter.filled);
  dq_cutter_clear(&self->cutter);
  dq_packet_format_clear(&self->format);
  g_free(self);
}

void dq_packetizer_set_live(DqPacketizer *self, gboolean is_live) {
  self->timeline.is_live = is_live;
}

/* Gives the bytes of each number whose order output-format reverses, or 0. */
static gboolean find_swap_size(const DqPacketizer *self, const DqFrameType *type, guint *size,
                               GError **error) {
  const DqFrameType *wanted = &self->format.samples;
  const guint payload_size = self->format.settings->shared.payload_size;
  const gboolean swaps = *wanted->format && type->big_endian != wanted->big_endian;
  *size = swaps ? type->bits / 8 : 0;
  if (*wanted->format &&
      (type->kind != wanted->kind || type->bits != wanted->bits || (swaps && type->bits % 8)))
    return dq_refuse(error,
                     "output-format=%s does not fit frames of %s, because only the order of bytes "
                     "can change here. Correct it, or convert them with daqiricalibrate first.",
                     wanted->format, type->format);
  return !*size || payload_size % *size == 0 ||
         dq_refuse(error,
                   "payload-size=%u is no whole number of %s samples. Make it a multiple of %u.",
                   payload_size, wanted->format, *size);
}

static gboolean check_frame(const DqPacketizer *self, const DqFrame *frame, GError **error) {
  const guint lanes = self->format.rules.lanes;
  if (frame->type->lanes != lanes)
    return dq_refuse(error,
                     "The frames have %u lane%s, and the settings name %u. Set lane to the field "
                     "that tells them apart, and list a value for each in lanes.",
                     frame->type->lanes, frame->type->lanes == 1 ? "" : "s", lanes);
  return frame->info->slots || self->format.settings->assume_valid ||
         dq_refuse(error,
                   "A frame has no mask, so its holes are unknown and could be sent as data. "
                   "Keep stock converters out of its way, or set assume-valid=true.");
}

/* Numbered frames and frames of one packet bring every timestamp with them. */
static gboolean check_rate(const DqPacketizer *self, guint64 lane_size, GError **error) {
  const DqRules *rules = &self->format.rules;
  const DqReorderSettings *given = &self->format.settings->shared;
  return !rules->clock.ticks.count || self->timeline.byte_time || rules->by_frame ||
         (lane_size == given->payload_size && !self->cutter.filled) ||
         dq_refuse(error,
                   "time=%s needs the sample rate, and the frames have none. Set sample-rate.",
                   given->time);
}

static double choose_rate(const DqPacketizer *self, double own) {
  const double given = self->format.settings->shared.sample_rate;
  return given ? given : own;
}

/* The samples of one packet all have one rate and one format. */
static DqStatus set_format(DqPacketizer *self, const DqFrameType *type, double rate,
                           GError **error) {
  DqCutter *cutter = &self->cutter;
  const guint64 bits = (guint64)dq_frame_type_sample_bits(type) * type->channels;
  guint swap_size;
  if (!find_swap_size(self, type, &swap_size, error))
    return DQ_FAILED;
  if (rate == self->rate && bits == cutter->sample_bits && swap_size == cutter->swap_size)
    return DQ_OK;
  const DqStatus status = self->format.rules.by_frame ? DQ_OK : dq_cutter_finish(cutter, error);
  if (status != DQ_OK)
    return status;
  self->rate = rate;
  cutter->sample_bits = bits;
  cutter->swap_size = swap_size;
  return dq_timeline_set_rate(&self->timeline, rate, bits, error) ? DQ_OK : DQ_FAILED;
}

/* How a frame follows the one before it. */
typedef enum {
  JOIN_FOLLOWS,
  JOIN_GAP,     /* The indices say how many frames are missing. */
  JOIN_RESTART, /* It is the first, or its index has gone back. */
  JOIN_UNKNOWN, /* There is a break, and nothing says how much is missing. */
} Join;

static Join find_join(const DqPacketizer *self, const DqFrameInfo *info, guint64 lane_size) {
  if (!self->lane_size)
    return JOIN_RESTART;
  if (info->is_renumbered || self->was_renumbered || info->index == self->index + 1)
    return info->discont ? JOIN_UNKNOWN : JOIN_FOLLOWS;
  if (info->index <= self->index)
    return JOIN_RESTART;
  return lane_size == self->lane_size && info->index - self->index <= G_MAXINT64 / lane_size
             ? JOIN_GAP
             : JOIN_UNKNOWN;
}

/* Ends what came before a break, and sets the counters for what follows, but for a gap's. */
static DqStatus take_break(DqPacketizer *self, Join join, guint64 index, guint64 lane_size,
                           GError **error) {
  DqCutter *cutter = &self->cutter;
  const guint size = self->format.settings->shared.payload_size;
  const DqStatus status = join == JOIN_GAP ? DQ_OK : dq_cutter_finish(cutter, error);
  if (self->lane_size) {
    dq_log_info(self->report, "A break lies between the frames %lu and %lu", self->index, index);
    dq_report_add(self->report, DQ_PACKETIZE_BREAKS, 1);
  }
  if (join == JOIN_GAP && self->format.invalid.count &&
      dq_report_first(self->report, DQ_PACKETIZE_BREAKS))
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "No frames came between %lu and %lu, so no marked packets stand for them, and "
                     "a reader must go by the headers. To have them, raise cudareorder's max-gap "
                     "and keep incomplete frames.",
                     self->index, index);
  dq_cutter_flush(cutter);
  cutter->discont = TRUE;
  if (join == JOIN_RESTART) {
    const DqWide offset = (DqWide)index * lane_size;
    cutter->next.offset = (guint64)offset;
    cutter->next.number = (guint64)((offset + size - 1) / size);
  } else if (join == JOIN_UNKNOWN) {
    /* Without this, a receiver would join the samples on both sides. */
    cutter->next.offset += size;
    cutter->next.number++;
    dq_timeline_advance(&self->timeline, size);
  }
  return status;
}

static void number_frame(DqPacketizer *self, const DqFrameInfo *info) {
  DqPacketValues *next = &self->cutter.next;
  next->frame = info->is_renumbered && self->lane_size ? next->frame + 1 : info->index;
  next->number = next->offset = 0;
}

/* Brings the counters and the timeline to the first sample of @frame, which has this @rate. */
static DqStatus begin_frame(DqPacketizer *self, const DqFrame *frame, double rate, GError **error) {
  const DqFrameInfo *info = frame->info;
  const guint64 lane_size = frame->size / frame->type->lanes;
  const Join join = find_join(self, info, lane_size);
  const gboolean is_numbered = self->format.rules.by_frame;
  const guint64 gap = join == JOIN_GAP ? (info->index - self->index - 1) * lane_size : 0;
  DqStatus status =
      join == JOIN_FOLLOWS ? DQ_OK : take_break(self, join, info->index, lane_size, error);
  if (gap)
    dq_timeline_skip(&self->timeline, gap);
  if (status == DQ_OK)
    status = set_format(self, frame->type, rate, error);
  if (status != DQ_OK || !check_rate(self, lane_size, error))
    return status == DQ_OK ? DQ_FAILED : status;
  dq_timeline_begin_frame(&self->timeline, info, join == JOIN_RESTART || join == JOIN_UNKNOWN);
  if (is_numbered)
    number_frame(self, info);
  self->index = info->index;
  self->lane_size = lane_size;
  self->was_renumbered = info->is_renumbered;
  return gap && !is_numbered ? dq_cutter_skip(&self->cutter, gap, error) : DQ_OK;
}

/* Applies to @tuning the frame's retunes from @next on that hold by the byte @at of a lane. Returns
 * the byte at which the next one holds, or the end of the lane. */
static guint64 follow_retunes(const DqPacketizer *self, const DqFrame *frame, guint64 at,
                              guint *next, DqRetune *tuning) {
  const DqFrameType *type = frame->type;
  const guint64 lane_size = frame->size / type->lanes;
  for (; *next < frame->info->retunes; ++*next) {
    const DqRetune *retune = &dq_frame_info_retunes(frame->info)[*next];
    const DqWide byte =
        (DqWide)retune->sample * dq_frame_type_sample_bits(type) * type->channels / 8;
    if (byte > at)
      return (guint64)MIN(byte, lane_size);
    tuning->frequency = retune->frequency ? retune->frequency : tuning->frequency;
    tuning->rate = retune->rate ? choose_rate(self, retune->rate) : tuning->rate;
  }
  return lane_size;
}

/* Cuts the frame, in a piece for each of its tunings. */
static DqStatus cut_frame(DqPacketizer *self, const DqFrame *frame, const DqLaneReader *reader,
                          GError **error) {
  DqRetune tuning = {.frequency = frame->type->frequency,
                     .rate = choose_rate(self, frame->type->rate)};
  DqStatus status = DQ_OK;
  guint next = 0;
  for (guint64 at = 0, end; status == DQ_OK && at < reader->lane_size; at = end) {
    end = follow_retunes(self, frame, at, &next, &tuning);
    status = at == 0 ? begin_frame(self, frame, tuning.rate, error)
                     : set_format(self, frame->type, tuning.rate, error);
    if (status == DQ_OK && at == 0 && !dq_cutter_set_kept(&self->cutter, frame->info, error))
      status = DQ_FAILED;
    if (status == DQ_OK)
      status = dq_cutter_tune(&self->cutter, tuning, error);
    if (status == DQ_OK)
      status = dq_cutter_add(&self->cutter, reader, at, end, error);
    dq_timeline_advance(&self->timeline, end - at);
  }
  return status;
}

DqStatus dq_packetizer_add(DqPacketizer *self, const DqFrame *frame, GError **error) {
  g_auto(DqLaneReader) reader = {0};
  if (!check_frame(self, frame, error) || !dq_lane_reader_init(&reader, frame, error))
    return DQ_FAILED;
  DqStatus status = cut_frame(self, frame, &reader, error);
  if (status == DQ_OK && self->format.rules.by_frame)
    status = dq_cutter_finish(&self->cutter, error);
  if (status == DQ_OK) {
    dq_report_add(self->report, DQ_PACKETIZE_FRAMES, 1);
    dq_cutter_flush(&self->cutter);
  }
  return status;
}

DqStatus dq_packetizer_finish(DqPacketizer *self, GError **error) {
  const DqStatus status = dq_cutter_finish(&self->cutter, error);
  if (status == DQ_OK)
    dq_cutter_flush(&self->cutter);
  return status;
}
