/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/unmatched.h"

#include "base/clock.h"
#include "base/text.h"

/* A sender has changed its packets once so many have come without data between them. */
#define LEAST_PACKETS 16
/* Packets that are smaller than the data by this factor may be its sender's context or
 * status, which goes on in a pause. It takes more of those. */
#define SMALL 8
#define LEAST_SMALL_PACKETS 1024

static char *quote_rules(const DqReorderSettings *settings) {
  return g_strdup_printf("match=%s%s%s", settings->match ? settings->match : "",
                         dq_text_is_set(settings->lanes) ? " and lanes=" : "",
                         settings->lanes ? settings->lanes : "");
}

/* A sender may have several streams, of which match picks one. */
static gboolean is_unusual(const DqUnmatched *self) {
  const guint64 least = 2 * self->small > self->packets ? LEAST_SMALL_PACKETS : LEAST_PACKETS;
  return self->packets >= least + 2 * self->usual;
}

static void report_loss(DqUnmatched *self) {
  self->is_counting = TRUE;
  dq_report_add(self->report, DQ_REORDER_UNMATCHED, self->packets);
  self->packets = 0;
  if (!dq_report_first(self->report, DQ_REORDER_UNMATCHED))
    return;
  g_autofree char *rules = quote_rules(self->settings);
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "The data's sender (%s) goes on, but its packets no longer pass %s, so they are "
                   "lost. Check what has changed in their headers.",
                   dq_senders_name(self->senders, dq_sender_on_input(self->sender, self->input)),
                   rules);
}

void dq_unmatched_see_others(DqUnmatched *self, const DqPacket *packets, guint count) {
  for (guint i = 0; self->has_data && i < count; i++) {
    /* A restarted sender has a new port, so without other traffic the size identifies it too. */
    if (packets[i].sender != self->sender && (self->usual || packets[i].length != self->size))
      continue;
    self->small += packets[i].length < self->size / SMALL;
    self->first_time = self->packets++ ? self->first_time : packets[i].time;
    if (self->is_counting || (is_unusual(self) && packets[i].time - self->first_time >= DQ_SECOND))
      report_loss(self);
  }
}

void dq_unmatched_end(DqUnmatched *self) {
  if (is_unusual(self))
    report_loss(self);
}

void dq_unmatched_warn_of_no_data(DqUnmatched *self) {
  if (self->has_data || self->has_warned)
    return;
  const guint64 filtered = dq_report_read(self->report).counters[DQ_REORDER_FILTERED];
  g_autofree char *rules = quote_rules(self->settings);
  self->has_warned = filtered > 0;
  if (filtered)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "No packet passes %s: %lu were filtered out. Check that against the packets' "
                     "headers.",
                     rules, filtered);
}
