/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Big-endian numbers of 1 to 8 bytes, through a cursor that each call moves on. */
#pragma once

#include <glib.h>

static inline void dq_put(guint8 **at, guint size, guint64 value) {
  value = GUINT64_TO_BE(value);
  *at = mempcpy(*at, (guint8 *)&value + sizeof value - size, size);
}

static inline guint64 dq_get(const guint8 **at, guint size) {
  guint64 value = 0;
  memcpy((guint8 *)&value + sizeof value - size, *at, size);
  *at += size;
  return GUINT64_FROM_BE(value);
}
