/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading an index, of which no byte is trusted. */
#pragma once

#include "base/status.h"
#include "data/frame.h"

/* A copy of this goes on from the same line. */
typedef struct {
  gsize at;
  guint64 line;
  const char *caps;
} DqIndexCursor;

typedef struct {
  char *path;
  GMappedFile *file;
  GStringChunk *strings;
  gsize length; /* Of the part that is read. */
  gsize longest_line;
  DqIndexCursor cursor;
  const char *description; /* The last that has been read, or NULL. */
} DqIndexReader;

typedef struct {
  DqFrameInfo *info; /* Owned. */
  const char *caps;  /* It lives as long as the reader. */
  guint64 offset, size;
  gint64 pts; /* Negative: none. */
} DqIndexEntry;

/* Lines that were being written at a power cut can come back as zeros, up to the end of a sector or
 * of the file. The index ends before such a hole. Other zeros are damage. */
gsize dq_index_intact_length(const char *text, gsize size);

/* Clear @reader whether or not this succeeds. */
gboolean dq_index_reader_init(DqIndexReader *reader, const char *path, guint64 data_size,
                              GError **error);
void dq_index_reader_clear(DqIndexReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqIndexReader, dq_index_reader_clear)

/* DQ_OK, DQ_END or DQ_FAILED. */
DqStatus dq_index_read(DqIndexReader *reader, DqIndexEntry *entry, GError **error);
