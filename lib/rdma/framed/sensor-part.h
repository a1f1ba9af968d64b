/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The last part of a frame's record: the sensor's time, the retunes and the header values. */
#pragma once

#include "data/frame-info.h"

/* Whether @info, which may be NULL, has any of them. */
static inline gboolean dq_sensor_part_is_needed(const DqFrameInfo *info) {
  return info && (info->sensor_time >= 0 || info->fields || info->retunes);
}

gsize dq_sensor_part_size(const DqFrameInfo *info);
void dq_sensor_part_write(const DqFrameInfo *info, guint8 *at);
/* Reads exactly @size bytes into @info, which it may move. Returns what is wrong, or NULL. */
const char *dq_sensor_part_read(DqFrameInfo **info, const guint8 *at, gsize size);
