/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The place for a recording's objects, in the same formats as its files. */
#pragma once

#include "record/s3/upload.h"

/* Without opening anything. */
gboolean dq_bucket_check(const DqRecordSettings *settings, const DqS3Settings *s3, GError **error);

/* It borrows all four, and the format in @settings is not auto. Its segments take host memory. */
DqDestination *dq_bucket_new(const DqRecordSettings *settings, const DqS3Settings *s3,
                             DqS3Uploader *uploader, DqReport *report);
void dq_bucket_free(DqDestination *destination);
