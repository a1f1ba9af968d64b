/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finding the fields that behave like counters. Offsets here are those within a Sample. */
#pragma once

#include "packet/field.h"
#include "tools/inspect/survey.h"

/* Some packets of one flow, in order of arrival. */
typedef struct {
  const Sample **at;
  guint count;
  guint reach;      /* The number of bytes that every Sample has. */
  guint tail_shift; /* From the tail of a Sample to its offset in the payload. */
} Packets;

/* A field whose bytes change as those of one number do. */
typedef struct {
  DqField field;
  guint varying; /* Its bytes that change, from the lowest on. */
  guint nonzero; /* Its bytes up to the highest that is ever not 0. */
  gboolean is_aligned;
} Candidate;

typedef struct {
  Candidate number;
  DqField seconds; /* With @unit, of which @number is the fraction. */
  guint64 unit;
  guint64 base, modulus; /* Where it does not wrap at its width. */

  guint64 first;
  double step;
  guint64 jitter;
  guint values, gaps, backwards;
  guint most_repeats; /* 1 if each packet has a value of its own. */
  guint64 missing;
} Counter;

static inline guint64 read_field(DqField field, const Sample *sample) {
  return dq_field_read(field, (DqFieldView){sample->bytes, 0, SAMPLE_SIZE});
}

/* Whether more of its values came than are missing, but for an outage or two. Two fields that are
 * read as one number have gaps too, but those are frequent or far longer. */
static inline gboolean counter_is_dense(const Counter *counter) {
  return counter->missing < counter->values ||
         (counter->gaps * 256 <= counter->values && counter->missing < 16384);
}

/* Arrays of Candidate, and of Counter that do not overlap, with the best first. */
GArray *find_candidates(Packets packets);
GArray *find_counters(Packets packets, const GArray *candidates);

/* Higher for the width and order that a protocol would more likely have. */
int rate_shape(const Candidate *candidate, double step);
gboolean counter_overlaps(const Counter *counter, DqField field);
/* It sorts @values. */
guint count_distinct(gint64 *values, guint count);

/* To free. */
char *field_text(DqField field, Packets packets);
char *counter_text(const Counter *counter, Packets packets);
