/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties of daqiris3sink that a file has no use for. None is a secret. */
#pragma once

#include <glib.h>

/* The default of `retries`: there is no limit, once the store has been reached. */
#define DQ_S3_UNLIMITED_RETRIES G_MAXUINT
#define DQ_S3_DEFAULT_TIMEOUT_MS 30000

typedef struct {
  char *endpoint, *region, *profile, *ca_file;
  guint part_size, parts_in_flight, max_parts, retries, timeout_ms;
  gboolean recover;
} DqS3Settings;
