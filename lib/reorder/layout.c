/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/layout.h"

#include "base/status.h"

static gboolean check_slots(guint64 places, guint lanes, GError **error) {
  return places * lanes <= DQ_MAX_SLOTS ||
         dq_fail(
             error, DQ_ERROR_NO_SPACE,
             "packets-per-frame=%lu makes a frame too large: it has %lu slots, and the limit is "
             "%u (and %zu GiB). Use fewer packets a frame.",
             places, places * lanes, DQ_MAX_SLOTS, DQ_MAX_FRAME / DQ_GIB);
}

gboolean dq_layout_check(const DqReorderSettings *settings, const DqRules *rules,
                         const DqFormat *format, GError **error) {
  if (!check_slots(settings->packets_per_frame, rules->lanes, error))
    return FALSE;
  if (settings->first_size > settings->payload_size)
    return dq_refuse(error,
                     "first-size=%u needs a payload-size that is no smaller. Set that to the "
                     "sample bytes of the other packets.",
                     settings->first_size);
  if (settings->frame_size % rules->lanes)
    return dq_refuse(error, "frame-size=%lu does not divide among %u lanes. Give the sum of all.",
                     settings->frame_size, rules->lanes);
  /* A frame that is cut by bytes does not depend on the packets, if its size is given. */
  const gboolean is_given = rules->by_bytes && (settings->frame_size || format->type.shape.axes);
  const guint size = is_given && !settings->payload_size ? DQ_MAX_PAYLOAD : settings->payload_size;
  return !size || dq_layout_init(&(DqLayout){0}, settings, rules, format, size, error);
}

guint dq_layout_guess_size(const DqReorderSettings *settings, const DqRules *rules, guint size) {
  const guint64 lane_size = settings->frame_size / rules->lanes,
                places = settings->packets_per_frame;
  if (rules->by_bytes || lane_size <= places * size)
    return size;
  const guint64 before = lane_size - size;
  if (places > 1 && before % (places - 1) == 0 && before / (places - 1) >= size)
    return MIN(before / (places - 1), G_MAXUINT);
  return size;
}

/* The input bytes of a frame with the shape that was given. */
static DqWide size_of_shape(const DqFormat *format) {
  const DqConversion *how = &format->conversion;
  const DqWide bits =
      (DqWide)dq_shape_samples(&format->type.shape) * dq_frame_type_sample_bits(&format->type);
  const guint group = dq_conversion_group_size(how);
  return MAX(bits / 8 * group / dq_conversion_size(how, group), 1);
}

static gboolean divide_by_bytes(DqLayout *layout, const DqReorderSettings *settings,
                                const DqRules *rules, const DqFormat *format, guint size,
                                GError **error) {
  const DqWide frame = settings->frame_size ? settings->frame_size
                       : format->type.shape.axes
                           ? size_of_shape(format)
                           : (DqWide)settings->packets_per_frame * size * rules->lanes;
  const guint group = dq_conversion_group_size(&format->conversion);
  if (frame > (DqWide)DQ_MAX_FRAME)
    return dq_fail(error, DQ_ERROR_NO_SPACE,
                   "shape or packets-per-frame makes a frame too large: the limit is %zu GiB. Use "
                   "smaller frames.",
                   DQ_MAX_FRAME / DQ_GIB);
  if (frame % ((DqWide)rules->lanes * group))
    return dq_refuse(
        error,
        "A frame of %lu bytes does not give each of its %u lanes a whole number of input-format's "
        "samples, which come in groups of %u bytes. Correct frame-size or shape.",
        (guint64)frame, rules->lanes, group);
  const guint64 lane_size = frame / rules->lanes, places = (lane_size + size - 1) / size;
  *layout = (DqLayout){.places = places,
                       .lanes = rules->lanes,
                       .slots = places * rules->lanes,
                       .short_place = places,
                       .first_place = places,
                       .planar = TRUE,
                       .by_bytes = TRUE,
                       .lane_size = lane_size,
                       .in_size = {size, size, size}};
  return check_slots(places, rules->lanes, error);
}

static gboolean divide_frame(DqLayout *layout, const DqReorderSettings *settings,
                             const DqRules *rules, guint size, GError **error) {
  guint64 places = settings->packets_per_frame, lane_size = settings->frame_size / rules->lanes;
  const guint first = settings->first_size ? settings->first_size : size;
  /* As if the first were full. */
  lane_size += lane_size ? size - first : 0;
  if (lane_size == 0)
    lane_size = places * size;
  else if (rules->by_offset)
    places = (lane_size + size - 1) / size;
  if (lane_size > places * size || lane_size <= (places - 1) * size)
    return dq_refuse(error,
                     "frame-size=%lu does not fit packets-per-frame=%lu with %u sample bytes a "
                     "packet: it takes %lu. Correct one of them, or payload-size.",
                     settings->frame_size, places, size, (lane_size + size - 1) / size);
  if (!check_slots(places, rules->lanes, error))
    return FALSE;
  if (places == 1 && first != size)
    return dq_refuse(
        error,
        "first-size=%u is for frames of several packets. Leave it out, and set payload-size.",
        first);
  guint last = lane_size - (places - 1) * size;
  *layout = (DqLayout){.places = places,
                       .lanes = rules->lanes,
                       .slots = places * rules->lanes,
                       .short_place = last == size ? places : places - 1,
                       .first_place = first == size ? places : 0,
                       .planar = settings->lane_layout == DQ_LANES_PLANAR,
                       .keeps_short = settings->short_packets == DQ_SHORT_KEEP,
                       .lane_size = lane_size - (size - first),
                       .in_size = {size, last, first}};
  return TRUE;
}

static gboolean size_output(DqLayout *layout, const DqConversion *how, GError **error) {
  /* Untouched samples may straddle packets, and so may those of a frame that is cut by bytes. */
  layout->group = how->output == DQ_OUTPUT_SAME ? 1 : dq_conversion_group_size(how);
  layout->out_group = dq_conversion_size(how, layout->group);
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++) {
    if (!layout->by_bytes && layout->in_size[kind] % layout->group)
      return dq_refuse(error,
                       "A packet's %u sample bytes are no whole number of input-format's %u-bit "
                       "samples, which come in groups of %u bytes. Check payload-offset, "
                       "trailer-size and payload-size.",
                       layout->in_size[kind], how->bits, layout->group);
    layout->out_size[kind] = layout->in_size[kind] / layout->group * layout->out_group;
  }
  gsize full = layout->out_size[DQ_SLOT_FULL];
  gsize first = layout->out_size[DQ_SLOT_FIRST];
  gsize lane_size = layout->lane_size / layout->group * layout->out_group;
  layout->frame_size = lane_size * layout->lanes;
  layout->place_slots = layout->planar ? 1 : layout->lanes;
  layout->lane_slots = layout->planar ? layout->places : 1;
  layout->place_stride = layout->place_slots * full;
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++) {
    layout->lane_stride[kind] = layout->planar ? lane_size : layout->out_size[kind];
    layout->shift[kind] = kind == DQ_SLOT_FIRST ? 0 : layout->place_slots * (full - first);
  }
  return layout->frame_size <= DQ_MAX_FRAME ||
         dq_fail(error, DQ_ERROR_NO_SPACE,
                 "packets-per-frame=%u makes a frame too large: it has %zu bytes, and the limit is "
                 "%zu GiB. Use fewer packets a frame.",
                 layout->places, layout->frame_size, DQ_MAX_FRAME / DQ_GIB);
}

static gboolean fit_shape(DqLayout *layout, const DqFrameType *type, GError **error) {
  const guint bits = dq_frame_type_sample_bits(type), channels = type->channels;
  if (layout->frame_size * 8 % bits)
    return dq_refuse(error,
                     "A frame of %zu bytes is no whole number of %s%s samples. Check "
                     "payload-offset, trailer-size and packets-per-frame.",
                     layout->frame_size, type->is_complex ? "complex " : "", type->format);
  guint64 samples = layout->frame_size * 8 / bits;
  layout->shape = type->shape.axes
                      ? type->shape
                      : (DqShape){channels > 1 ? 2 : 1, {samples / channels, channels}};
  if (channels > 1 && (samples % ((guint64)channels * layout->lanes) ||
                       layout->shape.lengths[layout->shape.axes - 1] != channels))
    return dq_refuse(error,
                     "channels=%u does not fit a frame of %lu samples. It must divide them, and be "
                     "the last axis of any shape.",
                     channels, samples);
  g_autofree char *text = dq_shape_to_text(&layout->shape);
  return dq_shape_samples(&layout->shape) == samples ||
         dq_refuse(error,
                   "shape=%s does not fit a frame, which has %lu samples (%s%s). Correct it, "
                   "input-format or packets-per-frame.",
                   text, samples, type->is_complex ? "complex " : "", type->format);
}

gboolean dq_layout_init(DqLayout *layout, const DqReorderSettings *settings, const DqRules *rules,
                        const DqFormat *format, guint size, GError **error) {
  if (size > DQ_MAX_PAYLOAD)
    return dq_refuse(error, "A packet has %u sample bytes and the limit is %zu. Send smaller ones.",
                     size, DQ_MAX_PAYLOAD);
  return (rules->by_bytes ? divide_by_bytes(layout, settings, rules, format, size, error)
                          : divide_frame(layout, settings, rules, size, error)) &&
         size_output(layout, &format->conversion, error) && fit_shape(layout, &format->type, error);
}

DqFrameType dq_layout_type(const DqLayout *layout, const DqFormat *format) {
  DqFrameType type = format->type;
  type.shape = layout->shape;
  type.slots = layout->slots;
  type.slot_size = layout->out_size[DQ_SLOT_FULL];
  type.first_size = layout->first_place < layout->places ? layout->out_size[DQ_SLOT_FIRST] : 0;
  type.lanes = layout->lanes;
  type.planar = layout->planar;
  return type;
}
