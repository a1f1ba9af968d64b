/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading pieces of files into blocks of any kind of memory. One thread at a time. */
#pragma once

#include "data/frame.h"
#include "io/io.h"

typedef struct DqReader DqReader;

/* Reads the bytes of @frame into host memory, for a format that does not store them as they are. */
typedef gboolean (*DqReadFunc)(gpointer source, guint64 offset, const DqFrame *frame, guint8 *to,
                               GError **error);

/* A file that a reader reads. If there is a @decode, the bytes come from that and its @source. */
typedef struct {
  const DqFile *file;
  DqReadFunc decode;
  gpointer source;
  DqIo *direct; /* The reader sets it, where cuFile reads the file into device memory. */
} DqReaderInput;

/* It borrows @report, which gets the labels that name the path, and @waker. All files that it reads
 * share its memory. */
DqReader *dq_reader_new(DqMemory memory, DqReport *report, DqWaker *waker, GError **error);
void dq_reader_free(DqReader *reader);

/* Chooses the path for @input. Clear @input before its file is closed. */
void dq_reader_prepare(DqReader *reader, DqReaderInput *input);
void dq_reader_input_clear(DqReaderInput *input);

/* Gives @frame, which has a size and no memory, the bytes at @offset. It waits while downstream
 * holds too many blocks. Clear @frame whether or not this succeeds. */
DqStatus dq_reader_read(DqReader *reader, DqReaderInput *input, guint64 offset, DqFrame *frame,
                        GError **error);
