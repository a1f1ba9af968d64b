/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Completes the objects that a run has left unfinished, each as of its last checkpoint.
 *
 * A recovery that fails or is killed can be run again. */
#pragma once

#include "record/s3/uploader.h"

/* Starts a job for all objects that @settings name. It borrows @settings. */
void dq_recover(DqS3Uploader *uploader, const DqRecordSettings *settings);
