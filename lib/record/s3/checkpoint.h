/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A checkpoint is all that it takes to complete a recording as it was at the end of one record.
 *
 * Whole parts are in the recording's multipart uploads. The other bytes are kept as "pieces", which
 * are ordinary objects in the run's folder, KEY.unfinished/RUN/:
 *
 *   checkpoint          The manifest, a key file that names the uploads and the pieces
 *   data-OFFSET-SIZE    Bytes of the recording. A piece lies within one part
 *   index-OFFSET-SIZE   Bytes of its index
 *   meta-NUMBER         The format's metadata
 *
 * Pieces are written before the manifest that names them, and deleted after the first one that
 * does not. So the folder is consistent wherever the writer is killed. */
#pragma once

#include "record/s3/part-stream.h"

#define DQ_CHECKPOINT_FOLDER ".unfinished/"
#define DQ_CHECKPOINT_MANIFEST "checkpoint"
/* While data comes and the store keeps up, a checkpoint is written at least this often. */
#define DQ_CHECKPOINT_INTERVAL (2 * DQ_SECOND)

enum { DQ_STREAM_DATA, DQ_STREAM_INDEX, DQ_STREAMS };

typedef struct {
  guint64 size;      /* 0: the recording has no such object. */
  char *upload_id;   /* NULL if no upload could be created. */
  GPtrArray *unsent; /* The parts that the upload lacks. They may have grown beyond @size. */
} DqCheckpointStream;

/* An atomic GRcBox, which owns its members. */
typedef struct {
  gint64 time; /* Since 1970. */
  guint part_size;
  DqCheckpointStream streams[DQ_STREAMS];
  GBytes *header; /* What replaces the first bytes of the data, or NULL. */
  GBytes *meta;   /* The format's metadata, or NULL. */
} DqCheckpoint;

/* It adds a reference to @header and @meta, which may be NULL. */
DqCheckpoint *dq_checkpoint_new(guint part_size, GBytes *header, GBytes *meta);
void dq_checkpoint_unref(gpointer checkpoint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqCheckpoint, dq_checkpoint_unref)
/* Adds a reference to @part, unless the stream has one of that number or ends before it. */
void dq_checkpoint_add_unsent(DqCheckpoint *checkpoint, guint stream, DqS3Part *part);

/* Writes the checkpoints of one run, each after the one before. One thread at a time. */
typedef struct DqCheckpointWriter DqCheckpointWriter;

DqCheckpointWriter *dq_checkpoint_writer_new(DqClient *client, const char *location,
                                             const char *run);
void dq_checkpoint_writer_free(DqCheckpointWriter *writer);
gboolean dq_checkpoint_write(DqCheckpointWriter *writer, const DqCheckpoint *checkpoint,
                             DqTries tries, GError **error);
/* Deletes all that it has written. */
gboolean dq_checkpoint_remove(DqCheckpointWriter *writer, GError **error);

/* From the bytes of a manifest. With @folder it downloads the unsent parts and the metadata too,
 * and the parts count in @total. */
DqCheckpoint *dq_checkpoint_read(DqClient *client, GBytes *manifest, const char *folder,
                                 guint64 *total, GError **error);
