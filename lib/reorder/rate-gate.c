/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/rate-gate.h"

#include <math.h>

/* After so many packets of the new rate in a row, no shuffled one of the old rate is expected. */
#define UNBROKEN 64

void dq_rate_gate_init(DqRateGate *self) {
  self->packets = dq_held_array_new();
  self->feeds = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

void dq_rate_gate_clear(DqRateGate *self) {
  g_clear_pointer(&self->packets, g_array_unref);
  g_clear_pointer(&self->feeds, g_hash_table_unref);
}

/* Other counters keep their step through a change of rate. */
static const DqTuning *find_change(const DqRateGate *self) {
  const DqRules *rules = self->schedule->rules;
  if (self->packets->len)
    return &self->change;
  return self->schedule->has_context && self->senders->inputs > 1 && !rules->by_frame &&
                 !rules->by_offset && dq_rules_time_is_counter(rules)
             ? dq_schedule_next_rate(self->schedule)
             : NULL;
}

gboolean dq_rate_gate_is_closed(const DqRateGate *self) {
  return find_change(self) != NULL;
}

/* Their arrivals tell in which turn of a timestamp that wraps the two lie. */
static gboolean has_reached(const DqRules *rules, const DqArrival *arrival,
                            const DqTuning *change) {
  const DqWide range = dq_rules_time_range(rules);
  const DqWide ahead = dq_nearest_turn(dq_wrap(arrival->counter - change->ticks, range), range);
  const double expected = (double)(arrival->time - change->arrival) *
                          (double)rules->clock.tick.divisor / (double)rules->clock.tick.advance;
  const double turns = range ? round((expected - (double)ahead) / (double)range) : 0;
  return arrival->time >= change->run_start && (turns > 0 || (turns == 0 && ahead >= 0));
}

gboolean dq_rate_gate_holds(DqRateGate *self, const DqArrival *arrival) {
  const DqTuning *change = find_change(self);
  if (!change || !has_reached(self->schedule->rules, arrival, change)) {
    self->unbroken = 0;
    return FALSE;
  }
  const guint64 feed = (guint64)arrival->lane << 32 | arrival->sender;
  if (!g_hash_table_contains(self->feeds, &feed))
    g_hash_table_add(self->feeds, g_memdup2(&feed, sizeof feed));
  self->change = *change;
  dq_held_append(self->packets, &(DqHeld){.arrival = *arrival});
  self->bytes += arrival->size;
  self->unbroken++;
  return TRUE;
}

gboolean dq_rate_gate_may_open(const DqRateGate *self, const DqSequencer *sequencer,
                               gboolean is_idle) {
  const guint count = self->packets->len;
  if (!count)
    return FALSE;
  const guint feeds = sequencer ? dq_sequencer_members(sequencer) : self->senders->inputs;
  const gint64 waited = dq_held_at(self->packets, count - 1)->arrival.time -
                        dq_held_at(self->packets, 0)->arrival.time;
  return (g_hash_table_size(self->feeds) >= feeds && (is_idle || self->unbroken >= UNBROKEN)) ||
         (waited > DQ_QUIET_TIMEOUT && self->unbroken >= UNBROKEN) ||
         count >= DQ_MAX_HELD_PACKETS || self->bytes >= DQ_MAX_HELD_BYTES;
}

GArray *dq_rate_gate_open(DqRateGate *self) {
  GArray *packets = self->packets;
  dq_schedule_begin_rate(self->schedule, &self->change);
  self->packets = dq_held_array_new();
  g_hash_table_remove_all(self->feeds);
  self->bytes = self->copied = self->unbroken = 0;
  return packets;
}

void dq_rate_gate_keep(DqRateGate *self, DqCopier *copier) {
  dq_copier_keep(copier, self->packets, self->copied);
  self->copied = self->packets->len;
}
