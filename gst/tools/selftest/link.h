/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The two ends that the user has named. */
#pragma once

#include "base/clock.h"

typedef struct {
  const char *send_uri, *receive_uri;
  const char *local_address; /* For RoCE to connect from, or NULL. */
  const char *eal_args;      /* For DPDK, or NULL. */
  gint64 deadline;           /* By dq_now(). A check has ended by then. */
} Link;

/* @schemes is a list such as "dpdk verbs". */
static inline gboolean uri_is_among(const char *uri, const char *schemes) {
  const char *scheme = g_uri_peek_scheme(uri);
  g_auto(GStrv) list = g_strsplit(schemes, " ", -1);
  return scheme && g_strv_contains((const char *const *)list, scheme);
}

static inline gboolean uri_is_raw(const char *uri) {
  return uri_is_among(uri, "xdp dpdk verbs");
}

static inline gboolean uri_is_roce(const char *uri) {
  return uri_is_among(uri, "roce");
}
