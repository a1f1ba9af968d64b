/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One object of a recording with its index and metadata, on their way to the store.
 *
 * No call waits, so the caller bounds the memory, with dq_s3_uploader_await_room(). One thread at a
 * time. Whatever fails, no data that the store has taken is deleted: see recover.c. */
#pragma once

#include "record/s3/journal.h"
#include "record/s3/publish.h"

typedef enum {
  DQ_UPLOAD_COMPLETE,
  DQ_UPLOAD_EMPTY,   /* It has no data, and becomes an object only if that replaces nothing. */
  DQ_UPLOAD_DISCARD, /* It has no data, and becomes no object. */
} DqUploadEnd;

/* The caller appends to the stream of data, and offers checkpoints to the journal. */
typedef struct {
  DqS3Uploader *uploader;
  const char *location; /* The data stream's. */
  char *run;            /* It names the folder of checkpoints, and marks the objects. */
  gboolean overwrite;
  DqPartStream streams[DQ_STREAMS];
  DqJournal *journal;
  DqOccupancy found; /* At the start. It is set before the data stream has opened. */

  /* These are set by dq_upload_end(). */
  DqUploadEnd end;
  GBytes *header, *meta;
} DqUpload;

/* With @has_header, the first bytes of the data are given again with each checkpoint. */
DqUpload *dq_upload_new(DqS3Uploader *uploader, const char *location, gboolean overwrite,
                        gboolean has_header);
void dq_upload_add_index(DqUpload *upload, const char *text, gsize size);
/* It takes @upload. */
void dq_upload_end(DqUpload *upload, DqUploadEnd how, GBytes *header, GBytes *meta);
