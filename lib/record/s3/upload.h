/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One object of a recording with its index and metadata, on their way to the store.
 *
 * No call waits, so the caller bounds the memory, with dq_s3_uploader_await_room(). One thread at a
 * time. Whatever fails, no data that the store has taken is deleted: see recover.h. */
#pragma once

#include "record/s3/uploader.h"

typedef struct DqUpload DqUpload;

/* With @has_header, the first bytes of the data are given again with each checkpoint. */
DqUpload *dq_upload_new(DqS3Uploader *uploader, const char *location, gboolean overwrite,
                        gboolean has_header);

void dq_upload_add_data(DqUpload *upload, const void *bytes, gsize size);
void dq_upload_add_index(DqUpload *upload, const char *text, gsize size);

/* Between two records: with @header and the format's @meta, what has been added is a whole
 * recording. Either may be NULL. */
void dq_upload_offer_checkpoint(DqUpload *upload, GBytes *header, GBytes *meta);

typedef enum {
  DQ_UPLOAD_COMPLETE,
  DQ_UPLOAD_EMPTY,   /* It has no data, and becomes an object only if that replaces nothing. */
  DQ_UPLOAD_DISCARD, /* It has no data, and becomes no object. */
} DqUploadEnd;

/* It takes @upload. */
void dq_upload_end(DqUpload *upload, DqUploadEnd how, GBytes *header, GBytes *meta);
