/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns frames into the chunks that HDF5 and Stream V2 carry. Their readers know no masks, so a
 * hole gets a fill value that does not look like a measurement. One thread at a time. */
#pragma once

#include "data/frame.h"

typedef enum { DQ_COMPRESSION_AUTO, DQ_COMPRESSION_BSLZ4, DQ_COMPRESSION_NONE } DqCompression;

typedef struct DqChunker DqChunker;

/* With DQ_COMPRESSION_AUTO it compresses, and with 0 @threads it chooses their number. It borrows
 * @report, which gets the label "compression". */
DqChunker *dq_chunker_new(DqCompression compression, guint threads, DqReport *report,
                          GError **error);
void dq_chunker_free(DqChunker *chunker);

/* Gives the empty @chunk the bytes for @frame, which has a type and an info, and numbers of 8, 16,
 * 32 or 64 bits. A compressed chunk is in host memory, and has an owner. Any other lies where
 * @frame does, and may share its memory. Clear @chunk whether or not this succeeds. */
gboolean dq_chunker_make(DqChunker *chunker, const DqFrame *frame, DqFrame *chunk, GError **error);

/* The bytes that are shuffled as one: a number, or a complex float of at least 32 bits. */
guint dq_chunk_element_size(const DqFrameType *type);
/* The bits of a missing number, in the type's byte order: NaN, a signed integer's least value or an
 * unsigned one's greatest. */
guint64 dq_chunk_fill(const DqFrameType *type);
/* The bits of the number that the holes of @frame itself have, which is the same in all of them. It
 * is 0 if no whole number is missing. This waits for a frame on a GPU. */
gboolean dq_chunk_read_fill(const DqFrame *frame, guint64 *fill, GError **error);
