/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/lanes.h"

#include "base/hash.h"

/* N, FIRST-LAST or FIRST-LAST/STEP. */
static gboolean parse_span(const DqFields *fields, int field, const char *text, DqLaneSpan *span) {
  g_auto(GStrv) sides = g_strsplit(text, "/", 2);
  DqRange range;
  span->step = 1;
  if (!dq_fields_parse_range(fields, field, sides[0], &range) ||
      (sides[1] && (!strchr(sides[0], '-') ||
                    !dq_text_to_number(sides[1], G_MAXUINT64, &span->step) || !span->step)))
    return FALSE;
  span->first = range.first;
  span->last = range.last - (range.last - range.first) % span->step;
  return TRUE;
}

/* @all is the whole setting, and the axes before this one make @lanes. */
static gboolean parse_axis(DqLaneAxis *axis, const DqFields *fields, const char *text,
                           const char *all, guint lanes, GError **error) {
  g_auto(GStrv) items = dq_text_split(text, ",");
  g_autoptr(GHashTable) listed = g_hash_table_new_full(dq_uint64_hash, g_int64_equal, g_free, NULL);
  for (GStrv item = items; *item; item++) {
    DqLaneSpan span = {.index = axis->length};
    if (!parse_span(fields, axis->field, *item, &span))
      return dq_refuse(error,
                       "lanes=%s: \"%s\" is no value of the lane field. Write numbers up to %lu, "
                       "as 0-7, 12,20,140 or 512-560/16.",
                       all, *item, dq_field_max(fields->list[axis->field]));
    const guint64 steps = (span.last - span.first) / span.step;
    if (steps >= DQ_MAX_LANES / lanes - axis->length)
      return dq_refuse(
          error, "lanes=%s has more than %d values, with all its axes multiplied. List fewer.", all,
          DQ_MAX_LANES);
    for (guint64 i = 0, value = span.first; i <= steps; i++, value += span.step)
      if (!g_hash_table_add(listed, g_memdup2(&value, sizeof value)))
        return dq_refuse(error, "lanes=%s lists %lu twice. List each value once.", all, value);
    axis->length += steps + 1;
    g_array_append_val(axis->spans, span);
  }
  return axis->length > 0 || dq_refuse(error, "lanes=%s lists nothing. Write 0-7.", all);
}

gboolean dq_lane_axes_parse(DqLaneAxes *self, DqFields *fields, const char *lane,
                            const char *values, guint *lanes, GError **error) {
  g_auto(GStrv) names = g_strsplit(lane ? lane : "", ";", -1);
  g_auto(GStrv) lists = g_strsplit(values ? values : "", ";", -1);
  const guint count = g_strv_length(names);
  *lanes = 1;
  if (count > DQ_MAX_LANE_AXES)
    return dq_refuse(error, "lane=%s has more than %d axes. Use wider fields.", lane,
                     DQ_MAX_LANE_AXES);
  if (!count && *lists)
    return dq_refuse(error, "lanes=%s needs lane. Name the field, as lane=u16be@4.", values);
  for (guint i = 0; i < count; i++) {
    DqLaneAxis *axis = &self->axes[self->count];
    if (!dq_fields_add(fields, names[i], (DqProperty){"lane", lane}, &axis->field, error))
      return FALSE;
    if (!*lists)
      return dq_refuse(error, "lane=%s needs lanes. List its values, as lanes=0-7.", lane);
    if (g_strv_length(lists) != count)
      return dq_refuse(error,
                       "lane=%s and lanes=%s have different numbers of axes. Give one list for "
                       "each field, with semicolons between them.",
                       lane, values);
    if (count > 1 && g_str_equal(g_strstrip(lists[i]), "any"))
      continue;
    axis->spans = g_array_new(FALSE, FALSE, sizeof(DqLaneSpan));
    self->count++;
    if (!parse_axis(axis, fields, lists[i], values, *lanes, error))
      return FALSE;
    *lanes *= axis->length;
  }
  return TRUE;
}

void dq_lane_axes_clear(DqLaneAxes *self) {
  for (; self->count; self->count--)
    g_array_unref(self->axes[self->count - 1].spans);
}

guint64 dq_lane_axis_value(const DqLaneAxis *axis, guint index) {
  const DqLaneSpan *span = &g_array_index(axis->spans, DqLaneSpan, axis->spans->len - 1);
  while (span->index > index)
    span--;
  return span->first + (index - span->index) * span->step;
}

char *dq_lane_name(const DqLaneAxes *self, const DqFields *fields, guint lane) {
  GString *text = g_string_new(self->count ? "" : "0");
  guint indices[DQ_MAX_LANE_AXES];
  for (guint i = self->count; i-- > 0; lane /= self->axes[i].length)
    indices[i] = lane % self->axes[i].length;
  for (guint i = 0; i < self->count; i++)
    dq_fields_print_value(fields, self->axes[i].field,
                          dq_lane_axis_value(&self->axes[i], indices[i]),
                          g_string_append(text, i ? ";" : ""));
  return g_string_free(text, FALSE);
}
