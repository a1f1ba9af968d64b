/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/rate-gate.h"

#include "base/hash.h"

/* After so many packets of the new rate in a row, no shuffled one of the old rate is expected. */
#define UNBROKEN 64

void dq_rate_gate_init(DqRateGate *self) {
  self->packets = dq_held_array_new();
  self->feeds = g_hash_table_new_full(dq_uint64_hash, g_int64_equal, g_free, NULL);
}

void dq_rate_gate_clear(DqRateGate *self) {
  g_clear_pointer(&self->packets, g_array_unref);
  g_clear_pointer(&self->feeds, g_hash_table_unref);
}

/* Numbered frames, and packets without a counter, have no step that a rate could change. */
static const DqTuning *find_change(const DqRateGate *self) {
  const DqRules *rules = self->schedule->rules;
  if (self->packets->len)
    return &self->change;
  return self->schedule->has_context && !rules->by_frame && dq_rules_have_counter(rules)
             ? dq_schedule_next_rate(self->schedule)
             : NULL;
}

gboolean dq_rate_gate_is_closed(const DqRateGate *self) {
  return find_change(self) != NULL;
}

/* Their arrivals tell in which turn of a timestamp that wraps the two lie. A change also holds once
 * the sensor's clock has been set back before it. */
static gboolean has_reached(const DqRules *rules, const DqArrival *arrival,
                            const DqTuning *change) {
  const DqStep tick = rules->clock.tick;
  const DqWide expected =
      change->ticks + ((DqWide)arrival->time - change->arrival) * tick.divisor / tick.advance;
  return arrival->time >= change->run_end ||
         (arrival->time >= change->run_start &&
          dq_rules_unwrap_time(rules, arrival->values->clock.ticks, expected) >= change->ticks);
}

static void hold(DqRateGate *self, const DqArrival *arrival, const DqTuning *change) {
  const guint64 feed = (guint64)arrival->lane << 32 | arrival->sender;
  if (!g_hash_table_contains(self->feeds, &feed))
    g_hash_table_add(self->feeds, g_memdup2(&feed, sizeof feed));
  dq_senders_learn(self->startup->senders, arrival->sender);
  self->change = *change;
  dq_held_append(self->packets, &(DqHeld){.arrival = *arrival});
  self->bytes += arrival->size;
  self->unbroken++;
}

/* @change may be NULL. */
static void hold_or_pass_on(DqRateGate *self, DqArrival *arrival, const DqTuning *change) {
  if (change && has_reached(self->schedule->rules, arrival, change)) {
    hold(self, arrival, change);
    return;
  }
  self->unbroken = 0;
  dq_startup_take(self->startup, arrival, 1);
}

static gboolean has_waited_enough(const DqRateGate *self, gboolean is_idle) {
  const DqStartup *startup = self->startup;
  const guint count = self->packets->len;
  const guint feeds = MAX(startup->sequencer ? dq_sequencer_members(startup->sequencer) : 0,
                          startup->probe->len ? startup->senders->inputs : 1);
  const gint64 waited = dq_held_at(self->packets, count - 1)->arrival.time -
                        dq_held_at(self->packets, 0)->arrival.time;
  return (g_hash_table_size(self->feeds) >= feeds && (is_idle || self->unbroken >= UNBROKEN)) ||
         (waited > DQ_QUIET_TIMEOUT && self->unbroken >= UNBROKEN) ||
         count >= DQ_MAX_HELD_PACKETS || self->bytes >= DQ_MAX_HELD_BYTES;
}

/* Some of its packets may lie past the next change too, and wait again. */
static void open_gate(DqRateGate *self) {
  const double old = self->schedule->began.rate, new = self->change.rate;
  g_autoptr(GArray) packets = self->packets;
  self->packets = dq_held_array_new();
  g_hash_table_remove_all(self->feeds);
  self->bytes = self->copied = self->unbroken = 0;
  dq_startup_change_rate(self->startup, packets, old > 0 && new > old ? old / new : 1);
  dq_schedule_begin_rate(self->schedule, &self->change);
  for (guint i = 0; i < packets->len; i++)
    hold_or_pass_on(self, &dq_held_at(packets, i)->arrival, find_change(self));
  dq_rate_gate_flush(self);
}

static void review(DqRateGate *self, gboolean is_idle, gboolean is_forced) {
  while (self->startup->builder->status == DQ_OK && self->packets->len &&
         (is_forced || has_waited_enough(self, is_idle)))
    open_gate(self);
}

void dq_rate_gate_take(DqRateGate *self, DqArrival *arrivals, guint count) {
  guint i = 0;
  for (const DqTuning *change; i < count && (change = find_change(self)); i++) {
    hold_or_pass_on(self, &arrivals[i], change);
    review(self, FALSE, FALSE);
  }
  dq_startup_take(self->startup, arrivals + i, count - i);
}

void dq_rate_gate_flush(DqRateGate *self) {
  dq_startup_flush(self->startup);
  dq_copier_keep(&self->startup->copier, self->packets, self->copied);
  self->copied = self->packets->len;
}

void dq_rate_gate_idle(DqRateGate *self, DqIdle idle) {
  review(self, TRUE, idle != DQ_IDLE_LULL);
  dq_startup_idle(self->startup, idle);
}

void dq_rate_gate_end(DqRateGate *self, gboolean was_cut) {
  review(self, TRUE, TRUE);
  dq_startup_end(self->startup, was_cut);
}

guint dq_rate_gate_held(const DqRateGate *self) {
  return self->packets->len + dq_startup_held(self->startup);
}
