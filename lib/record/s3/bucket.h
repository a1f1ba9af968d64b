/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The destination that is a bucket. Its objects have the same formats as files. */
#pragma once

#include "record/s3/upload.h"

/* Without opening anything. */
gboolean dq_bucket_check(const DqRecordSettings *settings, const DqS3Settings *s3, GError **error);

/* It borrows both. Its segments take host memory. */
DqDestination *dq_bucket_new(const DqRecordSettings *settings, DqS3Uploader *uploader);

/* Starts a job that completes the unfinished objects which @settings name. It borrows @settings. */
void dq_recover(DqS3Uploader *uploader, const DqRecordSettings *settings);
