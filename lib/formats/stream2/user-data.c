/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/user-data.h"

#include "formats/stream2/cbor-writer.h"
#include "formats/stream2/stream2.h"
#include "reorder/rules.h"

#include <math.h>

#define OWN_VERSION 1
#define KEY(name) dq_cbor_add_text(to, name)

/* The numbers of a type that go as they are. Caps hold them as 32-bit integers. */
static const struct {
  const char *key;
  gsize offset;
  guint least, most;
} counts[] = {
    {.key = "channels", .offset = offsetof(DqFrameType, channels), .least = 1, .most = G_MAXINT},
    {.key = "lanes", .offset = offsetof(DqFrameType, lanes), .least = 1, .most = G_MAXINT},
    {.key = "slots", .offset = offsetof(DqFrameType, slots), .most = DQ_MAX_SLOTS},
    {.key = "slot-size", .offset = offsetof(DqFrameType, slot_size), .most = G_MAXINT},
    {.key = "first-size", .offset = offsetof(DqFrameType, first_size), .most = G_MAXINT},
    {.key = "run-size", .offset = offsetof(DqFrameType, run_size), .most = G_MAXINT},
};

/* Its real numbers. One that is absent is 0, which stands for unknown. */
static const struct {
  const char *key;
  gsize offset;
} reals[] = {
    {.key = "rate", .offset = offsetof(DqFrameType, rate)},
    {.key = "frequency", .offset = offsetof(DqFrameType, frequency)},
    {.key = "bin-width", .offset = offsetof(DqFrameType, bin_width)},
    {.key = "bandwidth", .offset = offsetof(DqFrameType, bandwidth)},
    {.key = "spectrum-period", .offset = offsetof(DqFrameType, spectrum_period)},
};

static void write_type(GByteArray *to, const DqFrameType *type) {
  dq_cbor_begin_map(to, 5 + G_N_ELEMENTS(reals) + G_N_ELEMENTS(counts));
  dq_cbor_add_text(KEY("format"), type->format);
  dq_cbor_begin_array(KEY("shape"), type->shape.axes);
  for (guint i = 0; i < type->shape.axes; i++)
    dq_cbor_add_unsigned(to, type->shape.lengths[i]);
  dq_cbor_add_boolean(KEY("complex"), type->is_complex);
  dq_cbor_add_boolean(KEY("spectra"), type->has_spectra);
  dq_cbor_add_boolean(KEY("planar"), type->planar);
  for (guint i = 0; i < G_N_ELEMENTS(reals); i++)
    dq_cbor_add_real(KEY(reals[i].key), G_STRUCT_MEMBER(double, type, reals[i].offset));
  for (guint i = 0; i < G_N_ELEMENTS(counts); i++)
    dq_cbor_add_unsigned(KEY(counts[i].key), G_STRUCT_MEMBER(guint, type, counts[i].offset));
}

static void write_fields(GByteArray *to, const DqFrameInfo *info) {
  dq_cbor_begin_map(to, info->fields);
  for (guint field = 0; field < info->fields; field++) {
    dq_cbor_begin_array(KEY(dq_frame_info_field_name(info, field)), info->field_lanes);
    for (guint lane = 0; lane < info->field_lanes; lane++) {
      guint64 value;
      if (dq_frame_info_get_value(info, field, lane, &value))
        dq_cbor_add_unsigned(to, value);
      else
        dq_cbor_add_null(to);
    }
  }
}

static void write_retunes(GByteArray *to, const DqFrameInfo *info) {
  dq_cbor_begin_array(to, info->retunes);
  for (guint i = 0; i < info->retunes; i++) {
    const DqRetune *retune = &dq_frame_info_retunes(info)[i];
    dq_cbor_begin_map(to, 3);
    dq_cbor_add_signed(KEY("sample"), retune->sample);
    dq_cbor_add_real(KEY("frequency"), retune->frequency);
    dq_cbor_add_real(KEY("rate"), retune->rate);
  }
}

void dq_user_data_write(GByteArray *to, const DqFrame *frame, guint64 fill) {
  const DqFrameInfo *info = frame->info;
  const gsize mask_size = (info->slots + 7) / 8;
  dq_cbor_begin_map(to, 11 + (info->missing > 0) + (fill != 0));
  dq_cbor_add_unsigned(KEY("version"), OWN_VERSION);
  write_type(KEY("frame"), frame->type);
  dq_cbor_add_unsigned(KEY("index"), info->index);
  dq_cbor_add_signed(KEY("time"), info->time);
  if (info->sensor_time == DQ_NO_SENSOR_TIME)
    dq_cbor_add_null(KEY("sensor-time"));
  else
    dq_cbor_add_signed(KEY("sensor-time"), info->sensor_time);
  dq_cbor_add_signed(KEY("leap-seconds"), info->leap_seconds);
  dq_cbor_add_boolean(KEY("discont"), info->discont);
  dq_cbor_add_boolean(KEY("renumbered"), info->is_renumbered);
  write_fields(KEY("fields"), info);
  write_retunes(KEY("retunes"), info);
  dq_cbor_add_unsigned(KEY("slots"), info->slots);
  G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);
  if (info->missing)
    g_byte_array_append(dq_cbor_begin_bytes(KEY("mask"), mask_size), (const guint8 *)info->mask,
                        mask_size);
  if (fill)
    dq_cbor_add_unsigned(KEY("fill"), fill);
}

static gboolean read_shape(DqCbor lengths, DqShape *shape) {
  const guint64 axes = dq_cbor_length(lengths);
  if (axes < 1 || axes > DQ_MAX_AXES)
    return FALSE;
  for (shape->axes = 0; shape->axes < axes; shape->axes++)
    if (!dq_cbor_to_unsigned(dq_cbor_take(&lengths), G_MAXINT64, &shape->lengths[shape->axes]))
      return FALSE;
  return TRUE;
}

/* @type is that of the array at first, and must keep its numbers and its @size. */
static gboolean read_type(DqCbor map, DqFrameType *type, gsize size) {
  const guint64 tag = dq_stream2_find_tag(type);
  g_autofree char *format = dq_cbor_to_text(dq_cbor_member(map, "format"), sizeof type->format);
  if (!format || !dq_frame_type_init(type, format) || dq_stream2_find_tag(type) != tag ||
      !read_shape(dq_cbor_member(map, "shape"), &type->shape))
    return FALSE;
  for (guint i = 0; i < G_N_ELEMENTS(reals); i++) {
    const DqCbor item = dq_cbor_member(map, reals[i].key);
    double *real = &G_STRUCT_MEMBER(double, type, reals[i].offset);
    if (item.kind && (!dq_cbor_to_real(item, real) || !isfinite(*real)))
      return FALSE;
  }
  type->is_complex = dq_cbor_is_true(dq_cbor_member(map, "complex"));
  type->has_spectra = dq_cbor_is_true(dq_cbor_member(map, "spectra"));
  type->planar = dq_cbor_is_true(dq_cbor_member(map, "planar"));
  for (guint i = 0; i < G_N_ELEMENTS(counts); i++) {
    guint64 count;
    if (!dq_cbor_to_unsigned(dq_cbor_member(map, counts[i].key), counts[i].most, &count) ||
        count < counts[i].least)
      return FALSE;
    G_STRUCT_MEMBER(guint, type, counts[i].offset) = count;
  }
  return type->rate >= 0 && type->spectrum_period >= 0 && dq_frame_type_size(type) == size &&
         dq_shape_samples(&type->shape) % ((guint64)type->lanes * type->channels) == 0;
}

static gboolean read_mask(DqCbor map, DqFrame *frame) {
  const DqCbor mask = dq_cbor_member(map, "mask");
  guint64 slots;
  if (!dq_cbor_to_unsigned(dq_cbor_member(map, "slots"), MIN(frame->size, DQ_MAX_SLOTS), &slots))
    return FALSE;
  DqFrameInfo *info = frame->info = dq_frame_info_new_whole(slots);
  if (!mask.kind)
    return TRUE;
  if (mask.kind != DQ_CBOR_BYTES || mask.number != (slots + 7) / 8)
    return FALSE;
  for (gsize word = 0; word < (slots + 63) / 64; word++) {
    guint64 bits = 0;
    memcpy(&bits, mask.content + 8 * word, MIN(mask.number - 8 * word, 8));
    info->missing += __builtin_popcountl(info->mask[word] & ~bits);
    info->mask[word] &= bits;
  }
  return TRUE;
}

static gboolean read_times(DqCbor map, DqFrameInfo *info) {
  const DqCbor sensor_time = dq_cbor_member(map, "sensor-time");
  gint64 leap_seconds = 0;
  const gboolean is_read =
      dq_cbor_to_unsigned(dq_cbor_member(map, "index"), G_MAXUINT64, &info->index) &&
      dq_cbor_to_signed(dq_cbor_member(map, "time"), &info->time) && info->time >= 0 &&
      (sensor_time.kind == DQ_CBOR_NULL ||
       (dq_cbor_to_signed(sensor_time, &info->sensor_time) && info->sensor_time >= 0)) &&
      dq_cbor_to_signed(dq_cbor_member(map, "leap-seconds"), &leap_seconds) &&
      leap_seconds >= G_MININT16 && leap_seconds <= G_MAXINT16;
  info->leap_seconds = is_read ? (int)leap_seconds : 0;
  info->discont = dq_cbor_is_true(dq_cbor_member(map, "discont"));
  info->is_renumbered = dq_cbor_is_true(dq_cbor_member(map, "renumbered"));
  return is_read;
}

static gboolean read_values(DqCbor values, DqFrameInfo *info, guint field) {
  if (dq_cbor_length(values) != info->field_lanes)
    return FALSE;
  for (guint lane = 0; lane < info->field_lanes; lane++) {
    const DqCbor value = dq_cbor_take(&values);
    if (value.kind == DQ_CBOR_UNSIGNED)
      dq_frame_info_set_value(info, field, lane, value.number);
    else if (value.kind != DQ_CBOR_NULL)
      return FALSE;
  }
  return TRUE;
}

static gboolean read_fields(DqCbor map, DqFrameInfo **info) {
  g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
  DqCbor values[DQ_MAX_KEPT_FIELDS] = {0};
  if (map.kind != DQ_CBOR_MAP)
    return FALSE;
  for (DqCbor key; (key = dq_cbor_take(&map)).kind;) {
    char *name = names->len < DQ_MAX_KEPT_FIELDS ? dq_cbor_to_text(key, DQ_MAX_FIELD_NAME) : NULL;
    if (!name)
      return FALSE;
    values[names->len] = dq_cbor_take(&map);
    g_ptr_array_add(names, name);
  }
  if (!names->len)
    return TRUE;
  const guint64 lanes = dq_cbor_length(values[0]);
  if (lanes < 1 || lanes > DQ_MAX_FIELD_LANES ||
      !dq_field_names_are_valid((const char *const *)names->pdata, names->len))
    return FALSE;
  *info = dq_frame_info_set_fields(*info, (const char *const *)names->pdata, names->len, lanes);
  for (guint field = 0; field < names->len; field++)
    if (!read_values(values[field], *info, field))
      return FALSE;
  return TRUE;
}

static gboolean read_retunes(DqCbor list, DqFrameInfo **info) {
  const guint64 count = dq_cbor_length(list);
  if (list.kind != DQ_CBOR_ARRAY || count > DQ_MAX_RETUNES)
    return FALSE;
  g_autofree DqRetune *retunes = g_new(DqRetune, count);
  for (guint i = 0; i < count; i++) {
    const DqCbor map = dq_cbor_take(&list);
    if (!dq_cbor_to_signed(dq_cbor_member(map, "sample"), &retunes[i].sample) ||
        retunes[i].sample == G_MININT64 ||
        !dq_cbor_to_real(dq_cbor_member(map, "frequency"), &retunes[i].frequency) ||
        !dq_cbor_to_real(dq_cbor_member(map, "rate"), &retunes[i].rate))
      return FALSE;
  }
  if (!dq_retunes_are_valid(retunes, count))
    return FALSE;
  *info = dq_frame_info_set_retunes(*info, retunes, count);
  return TRUE;
}

gboolean dq_user_data_read(DqCbor map, DqFrame *frame, GError **error) {
  guint64 version = 0;
  dq_cbor_to_unsigned(dq_cbor_member(map, "version"), G_MAXUINT64, &version);
  if (version != OWN_VERSION)
    return dq_fail(error, DQ_ERROR_READ,
                   "Its user_data has version %lu, and this release reads version %d.", version,
                   OWN_VERSION);
  const char *wrong = !read_type(dq_cbor_member(map, "frame"), frame->type, frame->size)
                          ? "description of the frame"
                      : !read_mask(map, frame)                                    ? "mask"
                      : !read_times(map, frame->info)                             ? "index or time"
                      : !read_fields(dq_cbor_member(map, "fields"), &frame->info) ? "header value"
                      : !read_retunes(dq_cbor_member(map, "retunes"), &frame->info) ? "retune"
                                                                                    : NULL;
  return !wrong || dq_fail(error, DQ_ERROR_READ, "Its user_data has a wrong %s.", wrong);
}
