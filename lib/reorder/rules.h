/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a header says of its packet: the settings from match to sample-rate-from, checked. */
#pragma once

#include "data/frame-info.h"
#include "reorder/lanes.h"
#include "reorder/sensor-clock.h"

#define DQ_MAX_SLOTS (1U << 28)

/* A sum of fields that counts, with the settings that go with it. */
typedef struct {
  DqSum sum;
  DqWide modulus; /* 0: it does not wrap. */
  guint64 base;
  DqStep step;          /* With @learns_step it is 1 until the first packets have shown it. */
  gboolean learns_step; /* The step is set to auto. */
} DqCounting;

/* FIELD, FIELD*K or FIELD/K. */
typedef struct {
  int field; /* Or DQ_NO_FIELD. */
  DqStep factor;
} DqQuantity;

typedef struct {
  DqFields fields; /* The members below have indices into these. */
  DqMatch match;

  /* With @by_frame, frame is the counter, and sequence or byte-offset gives the place in a frame.
   * Otherwise one of those two is the counter. With none, packets are taken as they arrive. */
  DqCounting counter, place;
  gboolean by_frame;
  gboolean by_offset; /* byte-offset is set. */
  gboolean by_bytes;  /* Packets have any length and offset, so a frame has no slots for them. */
  gboolean is_plain;  /* There is one counter, as it stands in the payload, and nothing else. */

  DqLaneAxes axes;
  guint lanes;
  guint shard, shards;
  DqTerm header_length;
  int packet_count;

  DqSensorClock clock;
  char *kept_names[DQ_MAX_KEPT_FIELDS];
  int kept_fields[DQ_MAX_KEPT_FIELDS];
  guint kept;
  DqMatch context;
  DqQuantity frequency, rate;

  gboolean from_link, has_sources; /* The second: some fields are not read from the packet. */
  guint payload_offset, trailer_size;
  guint32 first_offset; /* The lowest that is read. */
  guint32 least_length; /* That holds every field of a data packet, and a byte of samples. */
} DqRules;

/* Clear @rules whether or not this succeeds. */
gboolean dq_rules_init(DqRules *rules, const DqReorderSettings *settings, GError **error);
void dq_rules_clear(DqRules *rules);

/* Refuses settings that contradict each other, or that would have no effect. */
gboolean dq_rules_check_combinations(const DqRules *rules, const DqReorderSettings *settings,
                                     GError **error);
/* Refuses the rules if they cannot make one frame of the @count inputs with these @numbers. */
gboolean dq_rules_check_inputs(const DqRules *rules, const DqReorderSettings *settings,
                               const guint *numbers, guint count, GError **error);

/* The frames in one turn of the counter, if it advances by @steps in a continuous stream's frame.
 * It is 0 for a counter that never wraps, and -1 where that is no whole number. */
DqWide dq_rules_frames_per_wrap(const DqRules *rules, guint64 steps);

static inline char *dq_rules_name_lane(const DqRules *rules, guint lane) {
  return dq_lane_name(&rules->axes, &rules->fields, lane);
}

/* Whether any field says where a packet goes. Otherwise packets are taken as they arrive. */
static inline gboolean dq_rules_have_counter(const DqRules *rules) {
  return rules->counter.sum.count > 0;
}

/* Whether frames get a time or header values from their packets. */
static inline gboolean dq_rules_have_values(const DqRules *rules) {
  return rules->kept || rules->clock.tick.advance;
}

static inline gboolean dq_rules_time_is_counter(const DqRules *rules) {
  return dq_sum_equal(&rules->clock.ticks, &rules->counter.sum);
}

/* Whether time is a second count of a continuous stream's slots, which the first is checked by. */
static inline gboolean dq_rules_check_time(const DqRules *rules) {
  return rules->clock.ticks.count && dq_rules_have_counter(rules) && !rules->by_frame &&
         !rules->by_offset && !dq_rules_time_is_counter(rules);
}

/* The ticks after which the timestamp wraps, or 0. */
static inline DqWide dq_rules_time_range(const DqRules *rules) {
  return dq_rules_time_is_counter(rules) ? rules->counter.modulus : rules->clock.ticks.range;
}

/* A timestamp of @ticks, give or take whole turns of its field, as near to @near as it can be. */
static inline DqWide dq_rules_unwrap_time(const DqRules *rules, DqWide ticks, DqWide near) {
  const DqWide range = dq_rules_time_range(rules);
  return near + dq_nearest_turn(dq_wrap(ticks - near, range), range);
}
