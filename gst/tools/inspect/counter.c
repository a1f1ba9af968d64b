/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/counter.h"

#include "setup/description/summary.h"

#include <math.h>

#define YEAR_2000 946684800
#define FEW_PACKETS 8

typedef __int128 Wide;

/* The @index-th byte from the lowest. */
static guint byte_of(DqField field, guint index) {
  return field.offset + (field.big_endian ? field.bytes - 1 - index : index);
}

static guint offset_in_payload(DqField field, Packets packets) {
  return field.offset + (field.offset >= SAMPLE_HEAD ? packets.tail_shift : 0);
}

static void add_candidate(GArray *candidates, DqField field, Packets packets, const guint8 *changes,
                          const guint8 *bits) {
  const guint word = 1U << g_bit_storage(2 * field.bytes - 1) >> 1;
  Candidate new = {
      field,
      .is_aligned =
          (offset_in_payload(field, packets) + (field.big_endian ? field.bytes : 0)) % word == 0};
  for (guint i = 0; i < field.bytes; i++) {
    const guint at = byte_of(field, i);
    if (changes[at] && new.varying != i)
      return;
    new.varying += changes[at] != 0;
    new.nonzero = bits[at] ? i + 1 : new.nonzero;
  }
  if (new.varying > (field.bytes == 6 ? 4 : 0))
    g_array_append_val(candidates, new);
}

GArray *find_candidates(Packets packets) {
  static const guint8 widths[] = {1, 2, 3, 4, 6, 8};
  GArray *candidates = g_array_new(FALSE, FALSE, sizeof(Candidate));
  guint8 changes[SAMPLE_SIZE] = {0}, bits[SAMPLE_SIZE] = {0};
  for (guint i = 0; i < packets.count; i++)
    for (guint at = 0; at < SAMPLE_SIZE; at++) {
      changes[at] |= packets.at[i]->bytes[at] ^ packets.at[0]->bytes[at];
      bits[at] |= packets.at[i]->bytes[at];
    }
  for (guint at = 0; at < packets.reach; at++) {
    const guint end = packets.tail_shift && at < SAMPLE_HEAD ? SAMPLE_HEAD : packets.reach;
    for (guint i = 1; i < 2 * G_N_ELEMENTS(widths) && at + widths[i / 2] <= end; i++)
      add_candidate(candidates, (DqField){at, widths[i / 2], 0, widths[i / 2] * 8, i % 2}, packets,
                    changes, bits);
    for (guint low = 0; low < 8; low += 4)
      if (changes[at] >> low & 15)
        add_candidate(candidates, (DqField){at, 1, low, 4}, packets, changes, bits);
  }
  return candidates;
}

int rate_shape(const Candidate *candidate, double step) {
  const DqField field = candidate->field;
  int exponent;
  /* A timestamp soon carries into the next byte. */
  const guint busy = MAX(2, candidate->varying + (frexp(step, &exponent) != 0.5));
  const guint needed = 1U << g_bit_storage(busy - 1);
  return (candidate->nonzero <= needed) << 10 | candidate->is_aligned << 9 |
         (field.bytes >= needed) << 8 |
         (candidate->is_aligned || field.bytes <= MAX(needed, 4) ? field.width : 0);
}

static Wide read_counter(const Counter *counter, const Sample *sample) {
  return (counter->unit ? (Wide)read_field(counter->seconds, sample) * counter->unit : 0) +
         read_field(counter->number.field, sample);
}

typedef struct {
  guint standing;
  double motion;     /* The mean distance from one packet to the next. */
  gint64 least_wrap; /* The least advance across a wrap, or 0. */
} Walk;

/* Unwraps each value to the nearest one, counted from 0. Returns FALSE for noise, which often
 * jumps. */
static gboolean unwrap(Counter *counter, Packets packets, gint64 *values, Walk *walk) {
  const Wide modulus = counter->unit      ? (Wide)1 << 100
                       : counter->modulus ? counter->modulus
                                          : (Wide)dq_field_max(counter->number.field) + 1;
  Wide last = read_counter(counter, packets.at[0]), position = 0;
  guint leaps = 0;
  counter->first = last;
  values[0] = 0;
  for (guint i = 1; i < packets.count; i++) {
    const Wide value = read_counter(counter, packets.at[i]), plain = value - last;
    const Wide advance = plain + (plain > modulus / 2     ? -modulus
                                  : plain <= -modulus / 2 ? modulus
                                                          : 0);
    leaps += ABS(advance) > MAX(modulus / 8, 1);
    position += advance;
    if (leaps > FEW_PACKETS + i / 5 || ABS(position) > G_MAXINT64 / 2)
      return FALSE;
    if (advance > plain && (!walk->least_wrap || advance < walk->least_wrap))
      walk->least_wrap = (gint64)advance;
    walk->standing += advance == 0;
    walk->motion += fabs((double)advance) / packets.count;
    counter->backwards += advance < 0;
    values[i] = (gint64)position;
    last = value;
  }
  return leaps * 5 < packets.count;
}

static gboolean rises(const gint64 *values, guint count) {
  guint falls = 0;
  for (guint i = 0; i < count / 2; i++)
    falls += values[i + count / 2] < values[i];
  return falls * 100 <= count && values[count - 1] > 0;
}

static int compare(const void *a, const void *b) {
  return (*(const gint64 *)a > *(const gint64 *)b) - (*(const gint64 *)a < *(const gint64 *)b);
}

guint count_distinct(gint64 *values, guint count) {
  guint distinct = count > 0;
  qsort(values, count, sizeof *values, compare);
  for (guint i = 1; i < count; i++)
    distinct += values[i] != values[i - 1];
  return distinct;
}

/* Turns @values into the distances between neighbours, in order of size. */
static guint find_distances(Counter *counter, gint64 *values, guint count) {
  guint distances = 0, repeats = 1;
  counter->values = count_distinct(values, count);
  for (guint i = 1; i < count; i++) {
    const gint64 distance = values[i] - values[i - 1];
    repeats = distance ? 1 : repeats + 1;
    counter->most_repeats = MAX(counter->most_repeats, repeats);
    if (distance)
      values[distances++] = distance;
  }
  qsort(values, distances, sizeof *values, compare);
  return distances;
}

/* FALSE unless nearly all @distances are multiples of one step. */
static gboolean find_step(Counter *counter, const gint64 *distances, guint count) {
  const gint64 quartile = distances[count / 4];
  const double rough = (double)quartile;
  double sum = 0, all = 0, slots = 0;
  guint singles = 0, irregular = 0, least = 0;
  for (guint i = 0; i < count; i++) {
    if (fabs((double)distances[i] - rough) > rough / 4)
      continue;
    least = singles++ ? least : i;
    sum += (double)distances[i];
    counter->jitter = distances[i] - distances[least];
  }
  for (guint i = 0; i < count; i++) {
    const double steps = (double)distances[i] * singles / sum, whole = round(steps);
    irregular += whole == 0 || fabs(steps - whole) > 0.25;
    counter->gaps += whole > 1;
    counter->missing += whole > 1 ? (guint64)whole - 1 : 0;
    all += (double)distances[i];
    slots += whole;
  }
  counter->step =
      counter->jitter ? dq_simplest_near(all / slots, (double)counter->jitter / slots) : rough;
  return irregular * 20 < count && singles * 5 >= count * 2;
}

/* If there is a gap at every wrap, the counter does not really wrap at this modulus. But a wide
 * field does not come near its end by chance, so a small gap there is loss. */
static gboolean wraps_cleanly(const Counter *counter, const Walk *walk) {
  const double gap = (double)walk->least_wrap;
  return gap <= 4 * MAX(counter->step, walk->motion) ||
         (!counter->modulus && gap <= counter->step * counter->values &&
          gap <= ldexp(1, counter->number.field.width - 8));
}

static gboolean measure(Counter *counter, Packets packets, gint64 *values) {
  Walk walk = {0};
  if ((packets.count < FEW_PACKETS && counter->number.field.width <= 8) ||
      !unwrap(counter, packets, values, &walk) || !rises(values, packets.count) ||
      !find_step(counter, values, find_distances(counter, values, packets.count)))
    return FALSE;
  const gboolean is_unique = counter->values >= 0.9 * packets.count;
  counter->most_repeats = is_unique ? 1 : counter->most_repeats;
  /* Several interleaved counters look like one that jumps back and forth. */
  if (counter->backwards * 10 > packets.count &&
      walk.motion > counter->step * MAX(counter->values, 64) / 8)
    return FALSE;
  return wraps_cleanly(counter, &walk) && (is_unique || walk.standing * 10 >= packets.count) &&
         (counter->values >= FEW_PACKETS ||
          (!counter->jitter && !counter->missing && (counter->values > 2 || counter->step == 1)));
}

/* Measures a counter that wraps between its least and its greatest value. */
static gboolean measure_with_modulus(Counter *counter, Packets packets, gint64 *values) {
  guint64 least = G_MAXUINT64, most = 0;
  for (guint i = 0; i < packets.count; i++) {
    least = MIN(least, read_field(counter->number.field, packets.at[i]));
    most = MAX(most, read_field(counter->number.field, packets.at[i]));
  }
  /* First try a counter of a few bits below constant ones. Otherwise take the range that was seen,
   * if it has wrapped several times: a single fall is more likely a restart. */
  Counter masked = *counter;
  masked.modulus = 2UL << (g_bit_storage(least ^ most) - 1);
  masked.base = least & -masked.modulus;
  if (masked.modulus >= FEW_PACKETS && masked.modulus <= dq_field_max(counter->number.field) &&
      measure(&masked, packets, values) && masked.step == 1 && masked.missing * 8 < masked.values) {
    *counter = masked;
    return TRUE;
  }
  counter->base = least;
  counter->modulus = most - least + 1;
  if (counter->modulus < FEW_PACKETS || counter->modulus > packets.count / 3)
    return FALSE;
  return measure(counter, packets, values) && counter->step == 1;
}

/* Seconds since 1970, and right behind them a fraction of one. */
static gboolean measure_time(Counter *counter, Packets packets, gint64 *values) {
  const DqField fraction = counter->number.field;
  guint64 most = 0;
  for (guint i = 0; i < packets.count; i++) {
    most = MAX(most, read_field(fraction, packets.at[i]));
    if (read_field(counter->seconds, packets.at[i]) < YEAR_2000)
      return FALSE;
  }
  /* A constant word with its top bit set is more likely flags and an id, as in SPEAD's items. */
  const guint64 first = read_field(counter->seconds, packets.at[0]);
  if (first > G_MAXINT32 && first == read_field(counter->seconds, packets.at[packets.count - 1]))
    return FALSE;
  counter->unit = fraction.bytes == 8 ? 1000000000000 : most < 1000000 ? 1000000 : 1000000000;
  /* If the fraction only has small values, it is as likely a counter that follows a constant. */
  return most < counter->unit && most >= counter->unit / 1000 &&
         measure(counter, packets, values) && counter->step > 1 &&
         counter->step < (double)counter->unit;
}

static gboolean fields_overlap(DqField a, DqField b) {
  return a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes &&
         (a.width > 4 || b.width > 4 || a.low == b.low);
}

gboolean counter_overlaps(const Counter *counter, DqField field) {
  return fields_overlap(counter->number.field, field) ||
         (counter->unit && fields_overlap(counter->seconds, field));
}

/* A timestamp still looks like one with a byte of noise below it, or without its lowest byte, so a
 * whole aligned word is preferred. */
static gboolean is_long_word(const Counter *counter) {
  const DqField field = counter->number.field;
  return counter->number.varying > 2 && field.bytes % 4 == 0 && counter->number.is_aligned &&
         counter->step < 0x1p32;
}

/* Whether @counter is an exact one with some other field's bytes below it. */
static gboolean is_compound(const Counter *counter, const GArray *all) {
  const DqField field = counter->number.field;
  for (guint i = 0; i < all->len && !counter->unit && !is_long_word(counter); i++) {
    const Counter *part = &g_array_index(all, Counter, i);
    const guint low = byte_of(part->number.field, 0);
    if (!part->jitter && part->step <= 256 && part->most_repeats == 1 && counter_is_dense(part) &&
        !part->unit && part->number.field.width > 4 && low != byte_of(field, 0) &&
        low - field.offset < field.bytes)
      return TRUE;
  }
  return FALSE;
}

#define PREFER(left, right)                                                                        \
  if ((left) != (right))                                                                           \
  return (left) > (right) ? -1 : 1

/* Ranks different readings of the same bytes. */
static int compare_readings(gconstpointer left, gconstpointer right) {
  const Counter *a = left, *b = right;
  PREFER(counter_is_dense(a), counter_is_dense(b));
  PREFER(a->unit > 0, b->unit > 0);
  PREFER(a->values, b->values);
  PREFER(is_long_word(a), is_long_word(b));
  PREFER(a->number.varying, b->number.varying);
  PREFER(!a->modulus, !b->modulus);
  PREFER(rate_shape(&a->number, a->step), rate_shape(&b->number, b->step));
  return 0;
}

static gboolean shows_long_gaps(const Counter *counter) {
  return counter->unit ||
         (counter->modulus ? (double)counter->modulus : ldexp(1, counter->number.field.width)) /
                 counter->step >=
             256;
}

static int compare_merits(gconstpointer left, gconstpointer right) {
  const Counter *a = left, *b = right;
  PREFER(counter_is_dense(a), counter_is_dense(b));
  PREFER(a->most_repeats == 1, b->most_repeats == 1);
  PREFER(shows_long_gaps(a), shows_long_gaps(b));
  PREFER(!a->jitter, !b->jitter);
  PREFER(a->step == 1, b->step == 1);
  PREFER(b->missing, a->missing);
  PREFER(b->number.field.offset, a->number.field.offset);
  return 0;
}

static void try_all(Packets packets, const GArray *candidates, GArray *all) {
  g_autofree gint64 *values = g_new(gint64, packets.count);
  for (guint i = 0; i < candidates->len; i++) {
    Counter plain = {g_array_index(candidates, Candidate, i)}, round = plain;
    if (measure(&plain, packets, values))
      g_array_append_val(all, plain);
    else if (measure_with_modulus(&round, packets, values))
      g_array_append_val(all, round);
  }
  for (guint at = 0; at < MIN(packets.reach, SAMPLE_HEAD); at += 4)
    for (guint kind = 0; kind < 4; kind++) {
      const guint8 bytes = 8 >> kind / 2;
      Counter time = {{{at + 4, bytes, 0, bytes * 8, kind % 2}}, {at, 4, 0, 32, kind % 2}};
      if (at + 4 + bytes <= MIN(packets.reach, SAMPLE_HEAD) && measure_time(&time, packets, values))
        g_array_append_val(all, time);
    }
}

GArray *find_counters(Packets packets, const GArray *candidates) {
  g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Counter));
  GArray *chosen = g_array_new(FALSE, FALSE, sizeof(Counter));
  if (packets.count > 2)
    try_all(packets, candidates, all);
  g_array_sort(all, compare_readings);
  for (guint i = 0; i < all->len; i++) {
    const Counter *counter = &g_array_index(all, Counter, i);
    gboolean is_free = !is_compound(counter, all);
    for (guint j = 0; j < chosen->len; j++)
      is_free &= !counter_overlaps(&g_array_index(chosen, Counter, j), counter->number.field);
    if (is_free)
      g_array_append_vals(chosen, counter, 1);
  }
  g_array_sort(chosen, compare_merits);
  return chosen;
}

char *field_text(DqField field, Packets packets) {
  GString *text = g_string_new(NULL);
  g_string_printf(text, "u%d%s@%u", field.bytes * 8,
                  field.bytes == 1   ? ""
                  : field.big_endian ? "be"
                                     : "le",
                  offset_in_payload(field, packets));
  if (field.width < field.bytes * 8)
    g_string_append_printf(text, ".%d-%d", field.low, field.low + field.width - 1);
  return g_string_free(text, FALSE);
}

char *counter_text(const Counter *counter, Packets packets) {
  g_autofree char *number = field_text(counter->number.field, packets),
                  *seconds = field_text(counter->seconds, packets);
  return counter->unit ? g_strdup_printf("%s*%lu+%s", seconds, counter->unit, number)
                       : g_steal_pointer(&number);
}
