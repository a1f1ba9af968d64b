/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where a store is and who asks, from the properties, AWS's variables and its two files. */
#pragma once

#include "base/status.h"
#include "record/s3/settings.h"

/* An atomic GRcBox. */
typedef struct {
  char *key_id, *secret, *token; /* The last may be NULL, as may @endpoint and @ca_file. */
  char *endpoint, *region, *ca_file;
} DqAccount;

/* No error shows any part of a secret, or of the files. */
DqAccount *dq_account_load(const DqS3Settings *settings, GError **error);
void dq_account_unref(DqAccount *account);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqAccount, dq_account_unref)

gboolean dq_endpoint_check(const char *endpoint, GError **error);
/* Splits s3://BUCKET/KEY. The key is text as it stands, and is lent. */
char *dq_s3_split(const char *location, const char **key, GError **error);
/* The URL of that location, which has been checked, or of s3://BUCKET/. */
char *dq_account_url(const DqAccount *account, const char *location);
