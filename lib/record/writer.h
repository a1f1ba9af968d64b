/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Appending bytes of any size, from host or device memory, to a regular file at the disk's speed.
 *
 * Bytes gather in aligned chunks, several of which are in flight. One thread at a time. After a
 * failure, only ask how much was written and free it. */
#pragma once

#include "record/output.h"

typedef struct DqWriter DqWriter;

/* @output outlives the writer, and its report gets the labels that name the path. */
DqWriter *dq_writer_new(DqOutput *output, guint64 offset);
/* Waits for what is in flight, which may lie beyond dq_writer_written(). */
void dq_writer_free(DqWriter *writer);

gboolean dq_writer_append(DqWriter *writer, const DqFrame *frame, GError **error);
/* Returns when the file has all that was appended. Without @may_go_on, it then ends with that. */
gboolean dq_writer_flush(DqWriter *writer, gboolean may_go_on, GError **error);

/* The offset up to which the file has every byte. */
guint64 dq_writer_written(const DqWriter *writer);
