/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "processing/operator.h"

typedef struct {
  DqOperation *operation; /* NULL until a frame has come. */
  DqForm input;
  /* Where holes move, an entry of the output's mask covers so many samples. That is as many as all
   * holes so far allow, since a fine mask costs time for every frame. */
  guint64 slot_samples;
} GstDaqiriOperatorPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(GstDaqiriOperator, gst_daqiri_operator,
                                    GST_TYPE_DAQIRI_TRANSFORM)

static GstDaqiriOperatorPrivate *get_private(GstDaqiriTransform *base) {
  return gst_daqiri_operator_get_instance_private(GST_DAQIRI_OPERATOR(base));
}

void gst_daqiri_operator_stop(GstDaqiriTransform *base) {
  g_clear_pointer(&get_private(base)->operation, dq_operation_free);
}

static gboolean launch(GstDaqiriTransform *base, GError **error) {
  return !get_private(base)->operation || dq_operation_launch(get_private(base)->operation, error);
}

static gboolean replace_operation(GstDaqiriTransform *base, DqForm input, GError **error) {
  GstDaqiriOperatorPrivate *priv = get_private(base);
  DqOperation *made =
      launch(base, error) ? GST_DAQIRI_OPERATOR_GET_CLASS(base)->plan(base, &input, error) : NULL;
  if (!made)
    return FALSE;
  if (!priv->operation ||
      !dq_form_has_shape_of(dq_operation_output(made), dq_operation_output(priv->operation)))
    priv->slot_samples = dq_form_samples(dq_operation_output(made));
  gst_daqiri_operator_stop(base);
  priv->operation = made;
  priv->input = input;
  return TRUE;
}

gboolean gst_daqiri_operator_apply_change(GstDaqiriTransform *base, GError **error) {
  const GstDaqiriOperatorPrivate *priv = get_private(base);
  return priv->operation ? replace_operation(base, priv->input, error)
                         : GST_DAQIRI_TRANSFORM_GET_CLASS(base)->check(base, error);
}

static gboolean is_planned_for(const GstDaqiriOperatorPrivate *priv, const DqForm *input) {
  return priv->operation && g_str_equal(priv->input.format, input->format) &&
         priv->input.is_complex == input->is_complex && dq_form_has_shape_of(&priv->input, input);
}

static DqSpan *find_holes(GstDaqiriFrame *frame, const DqForm *form, gsize *count) {
  g_autofree guint64 *bytes = gst_daqiri_frame_get_holes(frame, count);
  const guint bits = *count ? dq_form_sample_bits(form) : 8;
  DqSpan *holes = g_new(DqSpan, *count /= 2);
  for (gsize i = 0; i < *count; i++) {
    const guint64 first = bytes[2 * i] * 8 / bits;
    holes[i] = (DqSpan){.first = first,
                        .count = ((bytes[2 * i] + bytes[2 * i + 1]) * 8 + bits - 1) / bits - first};
  }
  return holes;
}

static guint64 find_common_factor(guint64 one, guint64 other) {
  while (other) {
    const guint64 rest = one % other;
    one = other;
    other = rest;
  }
  return one;
}

/* Images have no rate and no frequency, and their lanes are no signals. */
static DqLanes move_lanes(const GstDaqiriOperatorPrivate *priv, GstDaqiriFrame *input) {
  const DqLanes lanes = {.count = gst_daqiri_frame_get_n_lanes(input),
                         .run = gst_daqiri_frame_get_lane_run(input, NULL)};
  return lanes.run && (gst_daqiri_frame_get_rate(input) || gst_daqiri_frame_get_frequency(input))
             ? dq_operation_move_lanes(priv->operation, lanes)
             : (DqLanes){0};
}

static gboolean describe_move(GstDaqiriOperatorPrivate *priv, GstDaqiriFrame *input,
                              GstDaqiriFrame *output, const GArray *holes, GError **error) {
  const DqSpan *list = (const DqSpan *)holes->data;
  const DqLanes lanes = move_lanes(priv, input);
  gst_daqiri_frame_set_moved(output, input);
  if (lanes.count) {
    gst_daqiri_frame_set_signals(output, input, lanes.count, lanes.run);
    priv->slot_samples = find_common_factor(gst_daqiri_frame_get_n_samples(output) / lanes.count,
                                            priv->slot_samples);
  }
  if (gst_daqiri_frame_get_n_slots(input) == 0) {
    gst_daqiri_frame_set_holes_unknown(output);
    return TRUE;
  }
  for (guint i = 0; i < holes->len && priv->slot_samples > 1; i++)
    priv->slot_samples =
        find_common_factor(list[i].first, find_common_factor(list[i].count, priv->slot_samples));
  return processing_set_holes(output, list, holes->len, priv->slot_samples, error);
}

static gboolean process(GstDaqiriTransform *base, GstDaqiriFrame *input, GError **error) {
  GstDaqiriOperatorPrivate *priv = get_private(base);
  const DqForm form = processing_form(input);
  if (!is_planned_for(priv, &form) && !replace_operation(base, form, error))
    return FALSE;
  const DqForm *made = dq_operation_output(priv->operation);
  g_autoptr(GstDaqiriFrame) output = gst_daqiri_transform_new_frame(
      base, input, made->format, made->is_complex, made->shape, made->axes, error);
  if (!output)
    return FALSE;
  DqOperationJob job = {.from = processing_samples(input),
                        .to = gst_daqiri_frame_get_writable_address(output),
                        .index = gst_daqiri_frame_get_index(input)};
  g_autofree DqSpan *holes = find_holes(input, &form, &job.n_holes);
  job.holes = holes;
  const GArray *moved = dq_operation_add(priv->operation, &job, error);
  if (!moved || (dq_operation_hole_rule(priv->operation) == DQ_HOLES_MOVE &&
                 !describe_move(priv, input, output, moved, error)))
    return FALSE;
  gst_daqiri_transform_push(base, g_steal_pointer(&output));
  return TRUE;
}

static void gst_daqiri_operator_class_init(GstDaqiriOperatorClass *klass) {
  GstDaqiriTransformClass *transform = &klass->parent_class;
  transform->process_cpu = transform->process_cuda = process;
  transform->launch_cuda = launch;
  transform->apply_change = gst_daqiri_operator_apply_change;
  transform->stop = gst_daqiri_operator_stop;
}

static void gst_daqiri_operator_init(GstDaqiriOperator *self) {
}
