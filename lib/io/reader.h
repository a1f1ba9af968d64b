/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading pieces of a file into blocks of any kind of memory. One thread at a time. */
#pragma once

#include "data/frame.h"
#include "io/file.h"

typedef struct DqReader DqReader;

/* Reads the bytes of @frame into host memory, for a format that does not store them as they are. */
typedef gboolean (*DqReadFunc)(gpointer source, guint64 offset, const DqFrame *frame, guint8 *to,
                               GError **error);

/* It borrows @file, @report, which gets the labels that name the path, and @waker. If there is a
 * @decode, the bytes come from that and its @source. */
DqReader *dq_reader_new(const DqFile *file, DqReadFunc decode, gpointer source, DqMemory memory,
                        DqReport *report, DqWaker *waker, GError **error);
void dq_reader_free(DqReader *reader);

/* Gives @frame, which has a size and no memory, the bytes at @offset. It waits while downstream
 * holds too many blocks. Clear @frame whether or not this succeeds. */
DqStatus dq_reader_read(DqReader *reader, guint64 offset, DqFrame *frame, GError **error);
