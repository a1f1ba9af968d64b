/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/description/summary.h"

#include <math.h>

#define AT(numbers, index) g_array_index(numbers, DqValue, index)

static int compare(gconstpointer a, gconstpointer b) {
  return dq_value_compare(*(const DqValue *)a, *(const DqValue *)b);
}

/* Sorts @numbers and leaves each of them once. Returns how often the @common one came. */
static guint make_distinct(GArray *numbers, DqValue *common) {
  guint kept = 0, repeats = 0, most = 0;
  g_array_sort(numbers, compare);
  for (guint i = 0; i < numbers->len; i++) {
    if (!kept || dq_value_compare(AT(numbers, i), AT(numbers, kept - 1)) != 0) {
      AT(numbers, kept++) = AT(numbers, i);
      repeats = 0;
    }
    if (++repeats > most) {
      most = repeats;
      *common = AT(numbers, i);
    }
  }
  g_array_set_size(numbers, kept);
  return most;
}

static DqValue distance_to_next(const GArray *numbers, guint index) {
  return dq_value_combine(DQ_OP_SUBTRACT, AT(numbers, index + 1), AT(numbers, index));
}

static DqValue list_values(const GArray *distinct, GStringChunk *texts) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint first = 0, last = 0; first < distinct->len; first = ++last) {
    while (last + 1 < distinct->len && dq_value_to_real(distance_to_next(distinct, last)) == 1)
      last++;
    dq_value_append(g_string_append(text, first ? "," : ""), AT(distinct, first));
    if (last > first)
      dq_value_append(g_string_append_c(text, '-'), AT(distinct, last));
  }
  return (DqValue){.kind = DQ_VALUE_TEXT, .text = g_string_chunk_insert(texts, text->str)};
}

static DqValue list_addresses(const GArray *distinct, GStringChunk *texts) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; i < distinct->len; i++) {
    const DqValue value = AT(distinct, i);
    if (value.kind != DQ_VALUE_WHOLE || value.whole < 0 || value.whole > G_MAXUINT32)
      return DQ_UNKNOWN_VALUE;
    const guint32 address = (guint32)value.whole;
    g_string_append_printf(text, "%s%u.%u.%u.%u", i ? "," : "", address >> 24, address >> 16 & 0xFF,
                           address >> 8 & 0xFF, address & 0xFF);
  }
  return (DqValue){.kind = DQ_VALUE_TEXT, .text = g_string_chunk_insert(texts, text->str)};
}

double dq_simplest_near(double value, double doubt) {
  char text[G_ASCII_DTOSTR_BUF_SIZE], format[8];
  for (int digits = 0; digits < 15; digits++) {
    g_snprintf(format, sizeof format, "%%.%de", digits);
    const double simple = g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, value), NULL);
    if (fabs(simple - value) <= doubt)
      return simple;
  }
  return value;
}

/* The mean of the distances that span no gap. Jitter cancels out between two gaps, so the mean is
 * in doubt by one jitter for each such stretch. */
static DqValue find_step(const GArray *distinct) {
  g_autoptr(GArray) distances = g_array_new(FALSE, FALSE, sizeof(DqValue));
  for (guint i = 0; i + 1 < distinct->len; i++) {
    const DqValue distance = distance_to_next(distinct, i);
    g_array_append_val(distances, distance);
  }
  if (!distances->len)
    return DQ_UNKNOWN_VALUE;
  g_array_sort(distances, compare);
  const DqValue quartile = AT(distances, distances->len / 4);
  const double rough = dq_value_to_real(quartile);
  double sum = 0, singles = 0, least = rough, most = rough;
  for (guint i = 0; i < distances->len; i++) {
    const double distance = dq_value_to_real(AT(distances, i));
    if (fabs(distance - rough) > rough / 4)
      continue;
    sum += distance;
    singles++;
    least = MIN(least, distance);
    most = MAX(most, distance);
  }
  if (least == most)
    return quartile;
  const double stretches = distances->len - singles + 1;
  return dq_value_real(dq_simplest_near(sum / singles, (most - least) * stretches / singles));
}

static guint count_true(const GArray *numbers) {
  guint count = 0;
  for (guint i = 0; i < numbers->len; i++)
    count += dq_value_is_true(AT(numbers, i));
  return count;
}

DqValue dq_summarize(DqOperation operation, GArray *numbers, DqValue index, GStringChunk *texts) {
  if (operation == DQ_OP_COUNT)
    return dq_value_whole(count_true(numbers));
  if (!numbers->len)
    return operation == DQ_OP_DISTINCT ? dq_value_whole(0) : DQ_UNKNOWN_VALUE;
  if (operation == DQ_OP_FIRST)
    return AT(numbers, 0);
  DqValue common = DQ_UNKNOWN_VALUE;
  const guint repeats = make_distinct(numbers, &common);
  switch (operation) {
  case DQ_OP_MIN: return AT(numbers, 0);
  case DQ_OP_MAX: return AT(numbers, numbers->len - 1);
  case DQ_OP_COMMON: return common;
  case DQ_OP_REPEATS: return dq_value_whole(repeats);
  case DQ_OP_DISTINCT: return dq_value_whole(numbers->len);
  case DQ_OP_VALUES: return list_values(numbers, texts);
  case DQ_OP_ADDRESSES: return list_addresses(numbers, texts);
  case DQ_OP_STEP: return find_step(numbers);
  default:
    return index.kind == DQ_VALUE_WHOLE && index.whole >= 0 && index.whole < numbers->len
               ? AT(numbers, (guint)index.whole)
               : DQ_UNKNOWN_VALUE;
  }
}
