/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/merge-watch.h"

#define MOST_FLOWS 4096
#define FIRST_BUDGET 256
/* Each round of packets allows one more search. After the first round, only the start of each is
 * looked at where merging is unlikely. */
#define ROUND 4096
#define SAMPLED 256
#define FIRST_PACKETS 64

void dq_merge_watch_clear(DqMergeWatch *self) {
  g_clear_pointer(&self->detectors, g_hash_table_unref);
}

static DqMergeDetector *get_detector(DqMergeWatch *self, guint32 sender) {
  if (!self->detectors) {
    self->detectors = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->budget = FIRST_BUDGET;
  }
  DqMergeDetector *detector = g_hash_table_lookup(self->detectors, GUINT_TO_POINTER(sender));
  if (detector)
    return detector;
  if (g_hash_table_size(self->detectors) == MOST_FLOWS)
    g_hash_table_remove_all(self->detectors);
  detector = g_new0(DqMergeDetector, 1);
  g_hash_table_insert(self->detectors, GUINT_TO_POINTER(sender), detector);
  return detector;
}

void dq_merge_watch_add(DqMergeWatch *self, const DqPacket *packet, const DqTuple *tuple,
                        gboolean is_unfilled, DqReport *report) {
  const guint64 number = self->packets++;
  if (self->has_warned || (!is_unfilled && number >= ROUND && number % ROUND >= SAMPLED))
    return;
  DqMergeDetector *detector = get_detector(self, packet->sender);
  self->budget += number % ROUND == 0 && self->budget < FIRST_BUDGET;
  const guint size = dq_merge_detector_add(detector, packet->data, packet->length, &self->budget);
  self->has_warned = size > 0;
  if (size)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "A packet of %u bytes from %s port %u to port %u looks like several datagrams "
                     "of %u bytes that GSO or GRO merged, because a counter comes back at that "
                     "distance. Set segment-size=%u to get each datagram. If the packets are "
                     "whole as they are, set segment-size=65535.",
                     packet->length, dq_address_text(&tuple->source).text, tuple->source_port,
                     tuple->destination_port, size, size);
}

gboolean dq_merge_watch_is_busy(const DqMergeWatch *self) {
  return self->detectors && !self->has_warned && self->packets < FIRST_PACKETS;
}
