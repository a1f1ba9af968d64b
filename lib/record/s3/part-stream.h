/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bytes of one object, which are cut into parts and sent while more still come.
 *
 * No call waits for the store. One thread at a time writes to a stream. */
#pragma once

#include "record/s3/operations.h"
#include "record/s3/uploader.h"

typedef struct DqPartStream DqPartStream;

/* The bytes of one part, in an atomic GRcBox. A part only grows and never moves, so other threads
 * may read what it had when they got it. */
typedef struct {
  guint number; /* From 1. */
  guint8 *bytes;
  gsize size;
  guint64 *total;       /* An atomic sum over all parts, which outlives them. */
  DqPartStream *sender; /* Set when it is queued. */
} DqS3Part;

DqS3Part *dq_s3_part_new(guint number, gsize capacity, guint64 *total);
void dq_s3_part_unref(gpointer part);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqS3Part, dq_s3_part_unref)
/* The bytes must fit its capacity. */
void dq_s3_part_append(DqS3Part *part, const void *bytes, gsize size);

struct DqPartStream {
  DqS3Uploader *uploader;
  gboolean counts_bytes; /* In `stats`. */
  gboolean holds_head;   /* Its first part goes last, so that its header can be changed. */

  /* The writer's. */
  guint64 size;
  DqS3Part *head, *filling;

  /* Under the uploader's lock. */
  DqMultipart multipart;
  gboolean has_opened; /* Or failed to: then it has no id, and all its parts are refused. */
  GPtrArray *sending;  /* The parts that are queued or under way. */
  GPtrArray *refused;  /* The parts that have failed for good. */
};

void dq_part_stream_init(DqPartStream *stream, DqS3Uploader *uploader, const char *location);
/* Only when it has opened and sends nothing. */
void dq_part_stream_clear(DqPartStream *stream);

/* For a job that is pushed before any byte is appended: the upload's id, or NULL. It takes @id. */
void dq_part_stream_set_opened(DqPartStream *stream, char *id);

void dq_part_stream_append(DqPartStream *stream, const void *bytes, gsize size);
/* Sends the rest. With @holds_head, @header replaces the first bytes. */
void dq_part_stream_end(DqPartStream *stream, GBytes *header);

/* With the uploader's lock: whether the store has taken or refused each of the first @count parts,
 * but for a head. */
gboolean dq_part_stream_has_settled(const DqPartStream *stream, guint count);
