/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counting what the sequencer leaves out, and telling the user why. Each kind is told once. */
#include "reorder/sequencer-state.h"

/* This many excluded feeds get a warning each. */
#define NAMED_FEEDS 8

/* The bits of DqSequencer.warned. The lower ones are for breaks, by their verdicts. */
typedef enum { COPY = DQ_VERDICTS, CONFLICT, LATE, LAG } Topic;

static gboolean is_first(DqSequencer *self, guint topic) {
  const gboolean first = !(self->warned & 1U << topic);
  self->warned |= 1U << topic;
  return first;
}

/* Gives the notice "SUBJECT in lane 7 from 192.0.2.1:5004 REST", with what is known of the feed. */
G_GNUC_PRINTF(5, 6)
static void notify(DqSequencer *self, DqNoticeLevel level, const DqFeed *feed, const char *subject,
                   const char *rest, ...) {
  g_autoptr(GString) text = g_string_new(subject);
  va_list arguments;
  g_autofree char *lane = dq_rules_name_lane(self->rules, feed->lane);
  if (self->rules->axes.count)
    g_string_append_printf(text, " in lane %s", lane);
  if (feed->sender)
    g_string_append_printf(text, " from %s", dq_senders_name(self->senders, feed->sender));
  va_start(arguments, rest);
  g_string_append_vprintf(g_string_append_c(text, ' '), rest, arguments);
  va_end(arguments);
  dq_report_notice(self->report, level, "%s", text->str);
}

#define warn(self, ...) notify(self, DQ_NOTICE_WARNING, __VA_ARGS__)

static const char *advise_on_late(const DqSequencer *self) {
  if (self->settings->timeout_us)
    return "Raise timeout-us, or window.";
  return self->settings->window ? "Raise window, or leave it unset so that it grows as needed."
                                : "Check the sender's clock and the path, or set window to more "
                                  "frames than such a packet is behind.";
}

void dq_count_unplaced(DqSequencer *self, const DqFeed *feed, DqLookup lookup, DqWide frame) {
  DqReport *report = self->report;
  if (lookup == DQ_FOUND_TOO_FAR) {
    dq_report_add(report, DQ_REORDER_STRAY, 1);
    if (dq_report_first(report, DQ_REORDER_STRAY))
      warn(self, feed, "A stray packet",
           "was left out: it is far ahead, and the stream does not follow it. Check match and "
           "%s.",
           self->by_frame           ? "frame"
           : self->rules->by_offset ? "byte-offset"
                                    : "sequence");
    return;
  }
  dq_report_add(report, frame < self->window->next ? DQ_REORDER_LATE : DQ_REORDER_DUPLICATE, 1);
  dq_report_add(report, DQ_REORDER_DISCARDED, lookup != DQ_FOUND_COPY);
  if (lookup == DQ_FOUND_COPY && is_first(self, COPY))
    notify(self, DQ_NOTICE_INFO, feed, "A duplicate packet",
           "was left out. It is a copy, so nothing is lost.");
  else if (lookup == DQ_FOUND_CONFLICT && feed->state == DQ_FEED_MEMBER && is_first(self, CONFLICT))
    warn(self, feed, "A packet",
         "was left out, and is lost: its slot was filled by one with other bytes. Check that "
         "%s, frame and lane tell all packets apart.",
         self->rules->by_offset ? "byte-offset" : "sequence, sequence-step");
  else if (lookup > DQ_FOUND_CONFLICT && is_first(self, LATE))
    warn(self, feed, "A late packet", "was left out, and is lost: its frame had left. %s",
         advise_on_late(self));
}

void dq_count_excluded(DqSequencer *self, const DqFeed *feed, guint packets) {
  const gboolean is_rival = feed->state == DQ_FEED_RIVAL;
  dq_report_add(self->report, is_rival ? DQ_REORDER_DUPLICATE : DQ_REORDER_STRAY, packets);
  dq_report_add(self->report, DQ_REORDER_DISCARDED, is_rival ? packets : 0);
}

void dq_warn_of_rival(DqSequencer *self, const DqFeed *rival) {
  if (self->named_feeds++ < NAMED_FEEDS)
    warn(self, rival, "The packets",
         "conflict with those from %s, which came first, so they are left out and lost. Tell the "
         "two senders apart with lane, or keep one with flows or match.",
         dq_senders_name(self->senders, self->lanes[rival->lane].primary->sender));
}

void dq_warn_of_lost_sync(DqSequencer *self, const DqFeed *feed) {
  const char *end = "so they are left out and lost. Set that sender's clock or counter right.";
  const DqWide lead = dq_frame_of(self, feed->probation.top) - self->window->newest;
  dq_log_probation(self, feed, "out of sync", "the other feeds have not followed this one.");
  if (self->named_feeds++ >= NAMED_FEEDS)
    return;
  if (feed->probation.verdict == DQ_VERDICT_OFF_GRID)
    warn(self, feed, "The packets", "have left the others' grid of timestamps, %s", end);
  else
    warn(self, feed, "The packets", "are %.0f frames %s the others, %s", (double)ABS(lead),
         lead > 0 ? "ahead of" : "behind", end);
}

void dq_report_lag(DqSequencer *self, const DqFeed *feed) {
  if (is_first(self, LAG))
    notify(self, DQ_NOTICE_INFO, feed, "The packets",
           "are %.0f frames behind the others, so the window has grown to wait for them. If that "
           "is no delay on their path, a sender's clock is wrong.",
           (double)(self->window->newest - dq_frame_of(self, feed->front)));
}

void dq_log_probation(DqSequencer *self, const DqFeed *feed, const char *event, const char *why) {
  const DqProbation *held = &feed->probation;
  const guint *found = held->found;
  g_autofree char *lane = dq_rules_name_lane(self->rules, feed->lane);
  dq_log_info(self->report,
              "%s in lane %s from %s: %s After slot %.0f and a gap of %.3f ms (usually %.3f) came "
              "slots %.0f to %.0f: %u for holes, %u copies, %u conflicts, %u late, %u far ahead",
              event, lane, dq_senders_name(self->senders, feed->sender), why, (double)feed->front,
              (double)(held->began - held->time_before) / 1e6, (double)held->usual_gap_before / 1e6,
              (double)held->low, (double)held->top, found[DQ_FOUND_HOLE], found[DQ_FOUND_COPY],
              found[DQ_FOUND_CONFLICT], found[DQ_FOUND_LATE] + found[DQ_FOUND_TOO_OLD],
              found[DQ_FOUND_TOO_FAR]);
}

void dq_log_outage(DqSequencer *self, const DqFeed *feed, gint64 gap, DqWide slot) {
  g_autofree char *lane = dq_rules_name_lane(self->rules, feed->lane);
  dq_log_info(self->report, "outage in lane %s: a gap of %.3f ms fits going from slot %.0f to %.0f",
              lane, (double)gap / 1e6, (double)feed->front, (double)slot);
}

static const char *explain_break(const DqSequencer *self, const DqFeed *feed, DqVerdict cause) {
  const DqCounting *counter = &self->rules->counter;
  switch (cause) {
  case DQ_VERDICT_JUMP:
    if (feed->probation.gap == DQ_GAP_UNEXPLAINED)
      return "packets are missing after a silence that is too long for them.";
    if (self->by_frame && !counter->learns_step && counter->step.advance == counter->step.divisor)
      return "it jumped over more frames than max-gap. They count as missing. Raise max-gap to "
             "have such a gap filled, or set frame-step=auto if frame is a timestamp.";
    return "it jumped over more frames than max-gap. They count as missing. Raise max-gap to have "
           "such a gap filled.";
  case DQ_VERDICT_WENT_BACK: return "its counter went back, and the old run did not go on.";
  case DQ_VERDICT_OFF_GRID:
    return "its timestamps have left their grid, so samples are missing. If that happens often, "
           "check sequence-step or frame-step, or set sparse=true for a sensor that leaves samples "
           "out.";
  case DQ_VERDICT_UNCOUNTABLE:
    return "it was silent for so long that the wraps of its counter cannot be counted.";
  case DQ_VERDICT_SPLIT:
    return "it fell silent inside a frame, so the rest may belong to another exposure. Set "
           "timeout-us above such a pause if the sensor makes them.";
  case DQ_VERDICT_TAKEOVER: return "the other senders have stopped, and this one goes on.";
  default: return "its counter has gone to a value that does not follow from the last.";
  }
}

void dq_count_break(DqSequencer *self, const DqFeed *feed, DqVerdict cause) {
  const gboolean is_gap = cause == DQ_VERDICT_JUMP || cause == DQ_VERDICT_OFF_GRID;
  const gboolean is_harmless =
      (self->by_frame && cause == DQ_VERDICT_WENT_BACK) || (self->settings->sparse && is_gap);
  dq_report_add(self->report, DQ_REORDER_RESYNCS, 1);
  dq_report_add(self->report, DQ_REORDER_NEW_RUNS, is_harmless);
  const char *why =
      is_harmless && is_gap ? "the sensor left samples out." : explain_break(self, feed, cause);
  if (cause == DQ_VERDICT_JUMP)
    dq_log_info(self->report, "resync at frame %.0f: %s", (double)self->window->newest, why);
  else
    dq_log_probation(self, feed, "restart", why);
  if (is_first(self, cause))
    notify(self, is_harmless ? DQ_NOTICE_INFO : DQ_NOTICE_WARNING, feed, "The sequence",
           "restarted, so the next frame does not follow on: %s", why);
}

void dq_count_unseen(DqSequencer *self, const DqFeed *feed, guint packets) {
  dq_report_add(self->report, DQ_REORDER_UNSEEN, packets);
  if (packets && dq_report_first(self->report, DQ_REORDER_UNSEEN))
    warn(self, feed, "Packets",
         "were lost: packet-count has skipped them, so the sensor did not leave them out. See the "
         "source's counters.");
}
