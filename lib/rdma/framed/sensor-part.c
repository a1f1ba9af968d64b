/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/framed/sensor-part.h"

#include "base/big-endian.h"

#define HEAD_SIZE 16
#define RETUNE_SIZE 24
#define NAME_SIZE 64
#define VALUE_SIZE 9

G_STATIC_ASSERT(NAME_SIZE > DQ_MAX_FIELD_NAME);

typedef union {
  double real;
  guint64 bits;
} Real;

static gsize measure(gsize retunes, gsize fields, gsize lanes) {
  return HEAD_SIZE + retunes * RETUNE_SIZE + fields * (NAME_SIZE + lanes * VALUE_SIZE);
}

gsize dq_sensor_part_size(const DqFrameInfo *info) {
  return measure(info->retunes, info->fields, info->field_lanes);
}

void dq_sensor_part_write(const DqFrameInfo *info, guint8 *at) {
  dq_put(&at, 8, MAX(info->sensor_time, DQ_NO_SENSOR_TIME));
  dq_put(&at, 2, info->retunes);
  dq_put(&at, 2, info->fields);
  dq_put(&at, 4, info->field_lanes);
  for (guint i = 0; i < info->retunes; i++) {
    const DqRetune *retune = &dq_frame_info_retunes(info)[i];
    dq_put(&at, 8, retune->sample);
    dq_put(&at, 8, (Real){.real = retune->frequency}.bits);
    dq_put(&at, 8, (Real){.real = retune->rate}.bits);
  }
  for (guint field = 0; field < info->fields; field++, at += NAME_SIZE)
    g_strlcpy(memset(at, 0, NAME_SIZE), dq_frame_info_field_name(info, field), NAME_SIZE);
  for (guint field = 0; field < info->fields; field++)
    for (guint lane = 0; lane < info->field_lanes; lane++) {
      guint64 value;
      dq_put(&at, 1, dq_frame_info_get_value(info, field, lane, &value));
      dq_put(&at, 8, value);
    }
}

static gboolean read_retunes(DqFrameInfo **info, const guint8 *at, guint count) {
  g_autofree DqRetune *retunes = g_new(DqRetune, count);
  for (guint i = 0; i < count; i++) {
    retunes[i].sample = (gint64)dq_get(&at, 8);
    retunes[i].frequency = (Real){.bits = dq_get(&at, 8)}.real;
    retunes[i].rate = (Real){.bits = dq_get(&at, 8)}.real;
    if (retunes[i].sample == G_MININT64)
      return FALSE;
  }
  if (!dq_retunes_are_valid(retunes, count))
    return FALSE;
  *info = dq_frame_info_set_retunes(*info, retunes, count);
  return TRUE;
}

static gboolean read_fields(DqFrameInfo **info, const guint8 *at, guint fields, guint lanes) {
  const char *names[DQ_MAX_KEPT_FIELDS];
  if (fields > DQ_MAX_KEPT_FIELDS || lanes < 1 || lanes > DQ_MAX_FIELD_LANES)
    return FALSE;
  for (guint field = 0; field < fields; field++, at += NAME_SIZE) {
    names[field] = (const char *)at;
    if (at[NAME_SIZE - 1])
      return FALSE;
  }
  if (!dq_field_names_are_valid(names, fields))
    return FALSE;
  *info = dq_frame_info_set_fields(*info, names, fields, lanes);
  for (guint field = 0; field < fields; field++)
    for (guint lane = 0; lane < lanes; lane++) {
      const guint64 is_known = dq_get(&at, 1), value = dq_get(&at, 8);
      if (is_known)
        dq_frame_info_set_value(*info, field, lane, value);
    }
  return TRUE;
}

const char *dq_sensor_part_read(DqFrameInfo **info, const guint8 *at, gsize size) {
  if (size < HEAD_SIZE)
    return "a frame without the sensor's part that it promises";
  const gint64 time = (gint64)dq_get(&at, 8);
  const guint retunes = dq_get(&at, 2), fields = dq_get(&at, 2), lanes = dq_get(&at, 4);
  if (size != measure(retunes, fields, lanes))
    return "a sensor's part of a wrong length";
  if (time < DQ_NO_SENSOR_TIME)
    return "a time out of range";
  (*info)->sensor_time = time;
  if (retunes && !read_retunes(info, at, retunes))
    return "retunes that are too many, out of order or out of range";
  if (fields && !read_fields(info, at + (gsize)retunes * RETUNE_SIZE, fields, lanes))
    return "header values that are too many, or have wrong names";
  return NULL;
}
