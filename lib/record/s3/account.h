/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where a store is and who asks, from the properties, AWS's variables and its two files. */
#pragma once

#include "base/status.h"

/* The default of `retries`: there is no limit, once the store has been reached. */
#define DQ_S3_UNLIMITED_RETRIES G_MAXUINT
#define DQ_S3_DEFAULT_TIMEOUT_MS 30000

/* The properties of daqiris3sink that a file has no use for. None is a secret. */
typedef struct {
  char *endpoint, *region, *profile, *ca_file;
  guint part_size, parts_in_flight, max_parts, retries, timeout_ms;
  gboolean recover;
} DqS3Settings;

/* An atomic GRcBox. */
typedef struct {
  char *key_id, *secret, *token; /* The last may be NULL, as may @endpoint and @ca_file. */
  char *endpoint, *region, *ca_file;
} DqAccount;

/* No error shows any part of a secret, or of the files. */
DqAccount *dq_account_load(const DqS3Settings *settings, GError **error);
void dq_account_unref(DqAccount *account);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqAccount, dq_account_unref)

gboolean dq_s3_check_endpoint(const char *endpoint, GError **error);
/* It must be s3://BUCKET/KEY, where the key is text as it stands. */
gboolean dq_s3_check_location(const char *location, GError **error);
/* The URL of that location, which has been checked, or of s3://BUCKET/. */
char *dq_account_url(const DqAccount *account, const char *location);
