/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/arrange/view.h"

#include "base/text.h"

#define UNSET G_MININT64

/* One item of `slice`, as Python writes it. */
typedef struct {
  gint64 start, stop, step;
  gboolean is_index;
} Slice;

typedef struct {
  Slice slices[DQ_FORM_AXES];
  gint64 axes[DQ_FORM_AXES];
  guint n_slices, n_axes;
} Parsed;

static gboolean parse_integer(char *text, gint64 *value) {
  *value = UNSET;
  return !*g_strstrip(text) ||
         g_ascii_string_to_signed(text, 10, -G_MAXINT64 / 4, G_MAXINT64 / 4, value, NULL);
}

static gboolean parse_slice(const char *text, Slice *slice) {
  g_auto(GStrv) parts = g_strsplit(text, ":", -1);
  gint64 *numbers[] = {&slice->start, &slice->stop, &slice->step};
  *slice =
      (Slice){.start = UNSET, .stop = UNSET, .step = UNSET, .is_index = g_strv_length(parts) <= 1};
  for (guint i = 0; parts[i]; i++)
    if (i == G_N_ELEMENTS(numbers) || !parse_integer(parts[i], numbers[i]))
      return FALSE;
  slice->step = slice->step == UNSET ? 1 : slice->step;
  return slice->step != 0 && !(slice->is_index && slice->start == UNSET);
}

static gboolean parse(const DqTransposeSettings *settings, Parsed *parsed, GError **error) {
  g_auto(GStrv) slices = g_strsplit(settings->slice ? settings->slice : "", ",", -1);
  g_auto(GStrv) axes = dq_text_split(settings->axes ? settings->axes : "", ",");
  *parsed = (Parsed){.n_slices = g_strv_length(slices), .n_axes = g_strv_length(axes)};
  for (guint i = 0; slices[i]; i++)
    if (i == DQ_FORM_AXES || !parse_slice(slices[i], &parsed->slices[i]))
      return dq_refuse(error,
                       "slice=%s is not written as in NumPy. Give an index or START:STOP:STEP for "
                       "each of up to %d axes, as in :,3: or 0,::-1.",
                       settings->slice, DQ_FORM_AXES);
  for (guint i = 0; axes[i]; i++)
    if (i == DQ_FORM_AXES || !parse_integer(axes[i], &parsed->axes[i]))
      return dq_refuse(error, "axes=%s is no list of up to %d axes, such as 2,0,1.", settings->axes,
                       DQ_FORM_AXES);
  return TRUE;
}

static gint64 find_bound(gint64 given, gint64 length, gint64 step, gboolean is_start) {
  const gint64 low = step > 0 ? 0 : -1, high = low + length;
  if (given == UNSET)
    return is_start == (step > 0) ? low : high;
  return CLAMP(given < 0 ? given + length : given, low, high);
}

/* Returns whether it takes any place. */
static gboolean apply_slice(DqViewAxis *axis, Slice slice) {
  g_assert(slice.step);
  const gint64 stop = find_bound(slice.stop, axis->length, slice.step, FALSE);
  axis->start = find_bound(slice.start, axis->length, slice.step, TRUE);
  axis->count = slice.is_index
                    ? slice.start >= -axis->length && slice.start < axis->length
                    : (stop - axis->start + slice.step + (slice.step > 0 ? -1 : 1)) / slice.step;
  axis->step = axis->count > 1 ? slice.step : 1;
  return axis->count > 0;
}

/* The axes that an index has taken away come first. The first @kept of @left are the others. */
static gboolean order_axes(DqView *self, const Parsed *parsed, const guint *left, guint kept) {
  guint used = 0;
  if (parsed->n_axes && parsed->n_axes != kept)
    return FALSE;
  self->output.axes = MAX(kept, 1);
  self->output.shape[0] = 1;
  for (guint i = 0; i < kept; i++) {
    const gint64 given = parsed->n_axes ? parsed->axes[i] : i,
                 number = given < 0 ? given + kept : given;
    if (number < 0 || number >= kept || used >> number & 1)
      return FALSE;
    used |= 1U << number;
    self->order[self->axes - kept + i] = left[number];
    self->output.shape[i] = self->axis[left[number]].count;
  }
  return TRUE;
}

static gboolean take_view(DqView *self, const DqTransposeSettings *settings, const Parsed *parsed,
                          const DqForm *shaped, GError **error) {
  g_autofree char *shape = dq_form_name_shape(shaped);
  guint left[DQ_FORM_AXES], kept = 0;
  gint64 stride = (gint64)dq_form_samples(shaped);
  self->axes = shaped->axes;
  for (guint i = 0; i < self->axes; i++) {
    const Slice slice = i < parsed->n_slices ? parsed->slices[i]
                                             : (Slice){.start = UNSET, .stop = UNSET, .step = 1};
    stride /= (gint64)shaped->shape[i];
    self->axis[i] = (DqViewAxis){.length = (gint64)shaped->shape[i], .stride = stride};
    if (parsed->n_slices > self->axes || !apply_slice(&self->axis[i], slice))
      return dq_refuse(error,
                       "slice=%s has too many axes for frames of %s, or leaves nothing of them.",
                       settings->slice, shape);
    if (slice.is_index)
      self->order[i - kept] = i;
    else
      left[kept++] = i;
  }
  if (!order_axes(self, parsed, left, kept))
    return dq_refuse(
        error,
        "axes=%s must name each of the %u axes once, counted from 0, that frames of %s have%s.",
        settings->axes, kept, shape, kept < self->axes ? " after the slice" : "");
  stride = 1;
  for (guint i = self->axes; i-- > 0; stride *= self->axis[self->order[i]].count)
    self->axis[self->order[i]].output_stride = stride;
  return TRUE;
}

gboolean dq_view_init(DqView *self, const DqTransposeSettings *settings, const DqForm *input,
                      GError **error) {
  DqForm shaped = *input;
  Parsed parsed;
  *self = (DqView){.output = *input};
  if (!parse(settings, &parsed, error) ||
      (dq_text_is_set(settings->shape) && !dq_form_parse_shape(&shaped, settings->shape, error)))
    return FALSE;
  g_autofree char *shape = dq_form_name_shape(input);
  if (dq_form_samples(&shaped) != dq_form_samples(input))
    return dq_refuse(error, "shape=%s has %lu samples, and the frames of %s have %lu.",
                     settings->shape, dq_form_samples(&shaped), shape, dq_form_samples(input));
  return take_view(self, settings, &parsed, &shaped, error);
}

gboolean dq_transpose_check(const DqTransposeSettings *settings, GError **error) {
  DqForm form = {0};
  if (!dq_text_is_set(settings->shape))
    return parse(settings, &(Parsed){0}, error);
  return dq_form_parse_shape(&form, settings->shape, error) &&
         dq_view_init(&(DqView){0}, settings, &form, error);
}

/* By its stride, each of the input's axes counts either lanes or time. Those of time must stay
 * whole and in their order, and those of lanes must stay next to each other. */
DqLanes dq_view_move_lanes(const DqView *self, DqLanes lanes) {
  const gint64 run = (gint64)lanes.run, round = run * (gint64)lanes.count;
  DqLanes moved = {.count = 1, .run = dq_form_samples(&self->output)};
  gint64 time_stride = G_MAXINT64;
  for (guint i = 0; i < self->axes; i++) {
    const DqViewAxis *axis = &self->axis[self->order[i]];
    const gint64 span = axis->stride * axis->length;
    if (axis->length == 1)
      continue;
    if (lanes.count == 1 || span <= run || axis->stride >= round) {
      if (axis->count < axis->length || axis->step != 1 || axis->stride > time_stride)
        return (DqLanes){0};
      time_stride = axis->stride;
    } else if (axis->stride < run || span > round ||
               (moved.count > 1 && axis->count > 1 &&
                axis->output_stride * axis->count != (gint64)moved.run)) {
      return (DqLanes){0};
    } else if (axis->count > 1) {
      moved = (DqLanes){.count = moved.count * axis->count, .run = axis->output_stride};
    }
  }
  return moved;
}

/* Places from @low up to @end on each of the input's axes, counted among those that are taken. */
typedef struct {
  gint64 low[DQ_FORM_AXES], end[DQ_FORM_AXES];
} Box;

/* How many of the places that are taken lie before the input's @place. */
static gint64 count_before(const DqViewAxis *axis, gint64 place) {
  const gint64 step = ABS(axis->step),
               lowest = MIN(axis->start, axis->start + (axis->count - 1) * axis->step);
  return MIN((MAX(place - lowest, 0) + step - 1) / step, axis->count);
}

/* Gives @box the input's places from @low up to @end. FALSE if none of them is taken. */
static gboolean bound_axis(const DqView *self, Box *box, guint number, gint64 low, gint64 end) {
  const DqViewAxis *axis = &self->axis[number];
  low = count_before(axis, low);
  end = count_before(axis, end);
  box->low[number] = axis->step > 0 ? low : axis->count - end;
  box->end[number] = axis->step > 0 ? end : axis->count - low;
  return low < end;
}

/* The output's fastest axes make one span as far as @box has all of them. */
static gboolean visit_box(const DqView *self, const Box *box,
                          gboolean (*visit)(DqOperation *, DqSpan), DqOperation *operation) {
  guint inner = self->axes - 1;
  gint64 at[DQ_FORM_AXES];
  while (inner > 0 && box->end[self->order[inner]] - box->low[self->order[inner]] ==
                          self->axis[self->order[inner]].count)
    inner--;
  const guint partial = self->order[inner];
  DqSpan span = {.count =
                     (box->end[partial] - box->low[partial]) * self->axis[partial].output_stride};
  for (guint i = 0; i < self->axes; i++)
    span.first += (at[i] = box->low[i]) * self->axis[i].output_stride;
  while (visit(operation, span)) {
    guint i = inner;
    for (; i > 0; i--) {
      const guint axis = self->order[i - 1];
      span.first += self->axis[axis].output_stride;
      if (++at[axis] < box->end[axis])
        break;
      span.first -= (at[axis] - box->low[axis]) * self->axis[axis].output_stride;
      at[axis] = box->low[axis];
    }
    if (i == 0)
      return TRUE;
  }
  return FALSE;
}

/* The span is cut into boxes, each of which has one place on the slow axes and all on the fast. */
void dq_view_follow(const DqView *self, DqSpan span, gboolean (*visit)(DqOperation *, DqSpan),
                    DqOperation *operation) {
  for (gint64 first = (gint64)span.first, end = first + (gint64)span.count; first < end;) {
    guint partial = 0;
    while (partial + 1 < self->axes &&
           (first % self->axis[partial].stride || end - first < self->axis[partial].stride))
      partial++;
    gboolean is_taken = TRUE;
    gint64 length = 0;
    Box box;
    for (guint i = 0; i < self->axes; i++) {
      const DqViewAxis *axis = &self->axis[i];
      const gint64 low = first / axis->stride % axis->length;
      const gint64 count =
          i < partial
              ? 1
              : MIN(axis->length - low, i == partial ? (end - first) / axis->stride : axis->length);
      is_taken &= bound_axis(self, &box, i, low, low + count);
      length = i == partial ? count * axis->stride : length;
    }
    if (is_taken && !visit_box(self, &box, visit, operation))
      return;
    first += length;
  }
}
