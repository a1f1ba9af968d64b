/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The first stage of reordering: from a packet's header to its lane, counter and samples. It has no
 * state, so the same packet always gives the same result, on the CPU and on the GPU. */
#pragma once

#include "data/burst.h"
#include "reorder/counters.h"
#include "reorder/rules.h"

/* What a header has for its frame, beside the packet's place. */
typedef struct {
  DqClockReading clock;
  guint64 kept[DQ_MAX_KEPT_FIELDS];
} DqHeaderValues;

/* A data packet. */
typedef struct {
  DqWide counter;     /* The value of the rules' counter, not unwrapped. */
  const guint8 *data; /* The samples. */
  gint64 time;        /* Of its arrival. */
  union {
    guint64 place;     /* With a frame field: in slots, or in bytes from byte-offset. */
    guint64 timestamp; /* Otherwise: the low 64 bits of the time property's sum. */
  };
  guint32 size, sender, fingerprint;
  guint16 lane, packet_count;
  const DqHeaderValues *values; /* NULL if the rules have none. */
} DqArrival;

/* A row for each packet, with the value of each of the rules' fields, and then its fingerprint. */
typedef struct {
  guint64 *values;
  gsize width;
} DqColumns;

static inline DqColumns dq_columns_from(DqColumns columns, guint row) {
  return (DqColumns){.values = columns.values + row * columns.width, .width = columns.width};
}

static inline DqFieldView dq_placement_view(const DqRules *rules, const DqBurst *burst,
                                            const DqPacket *packet) {
  guint32 shift = rules->from_link ? packet->header_length : 0;
  return (DqFieldView){packet->data - shift, burst->has_headers ? 0 : shift,
                       packet->length + shift};
}

/* Refuses offsets into headers that @burst does not have. */
gboolean dq_placement_check(const DqRules *rules, const DqBurst *burst, GError **error);

static inline gboolean dq_placement_has_heads(const DqBurst *burst) {
  return burst->heads && burst->head_size == G_MAXUINT;
}

/* Whether the fields and fingerprints of a burst in device memory can be had without the GPU. */
gboolean dq_placement_is_on_host(const DqRules *rules, const DqBurst *burst);

/* Both take @count packets from @first on, the first of which is row 0 of @columns. */

/* Fills @columns from a burst that the CPU can read. */
void dq_placement_read(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                       DqColumns columns);
typedef struct {
  guint count;       /* Of the data packets. */
  guint first, end;  /* They lie between these two among all packets. */
  guint longest_gap; /* The most other packets between two of them. */
} DqDecoded;

/* Makes arrivals of the data packets. The others are counted. @arrivals point into @values, and
 * both have room for @count. */
DqDecoded dq_placement_decode(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                              DqColumns columns, DqArrival *arrivals, DqHeaderValues *values,
                              DqReport *report);

/* The same for the one packet @index, which is long enough to be data, and whose fields are the
 * first
 * @row. Returns whether it is data, and counts nothing. Either of @arrival and @values may be NULL.
 */
gboolean dq_placement_decode_one(const DqRules *rules, const DqBurst *burst, guint index,
                                 DqColumns row, DqArrival *arrival, DqHeaderValues *values);

/* These read the first @row of some columns. */

static inline guint64 dq_columns_get(DqColumns row, int field) {
  return row.values[field];
}

static inline DqWide dq_placement_sum(const DqSum *sum, DqColumns row) {
  DqWide value = sum->constant;
  for (const DqTerm *term = sum->terms; term < sum->terms + sum->count; term++) {
    guint64 field = dq_columns_get(row, term->field);
    if (G_UNLIKELY(term->divisor > 1))
      field /= term->divisor;
    value += (DqWide)((unsigned __int128)field * term->factor);
  }
  return value;
}

static inline DqClockReading dq_placement_clock(const DqSensorClock *clock, DqColumns row) {
  return (DqClockReading){
      .ticks = dq_placement_sum(&clock->ticks, row),
      .epoch = clock->months.field == DQ_NO_FIELD ? 0 : dq_columns_get(row, clock->months.field)};
}

static inline gboolean dq_placement_has(const DqRules *rules, int field, DqFieldView view) {
  return !rules->fields.list[field].bytes || dq_field_is_in(rules->fields.list[field], view);
}

/* A test on a field that the packet lacks decides nothing. */
static inline gboolean dq_placement_fails(const DqRules *rules, const DqMatch *match, DqColumns row,
                                          DqFieldView view, guint length) {
  for (guint i = 0; i < match->count; i++) {
    const int field = match->tests[i].field;
    if (!dq_range_holds(match->tests[i].range,
                        field == DQ_NO_FIELD ? length : dq_columns_get(row, field)) &&
        (field == DQ_NO_FIELD || dq_placement_has(rules, field, view)))
      return TRUE;
  }
  return FALSE;
}
