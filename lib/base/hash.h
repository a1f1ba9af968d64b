/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <glib.h>

/* In place of g_int64_hash(), which in GLib 2.74 ignores a key's high 32 bits. */
static inline guint dq_uint64_hash(gconstpointer key) {
  return *(const guint64 *)key * 0x9E3779B97F4A7C15 >> 32;
}
