/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The destination that is a bucket. Its objects have the same formats as files. */
#pragma once

#include "record/s3/upload.h"

/* Without opening anything. */
gboolean dq_bucket_check(const DqRecordSettings *settings, const DqS3Settings *s3, GError **error);

/* It borrows all four. Its segments take host memory. */
DqDestination *dq_bucket_new(const DqRecordSettings *settings, const DqS3Settings *s3,
                             DqS3Uploader *uploader, DqReport *report);
