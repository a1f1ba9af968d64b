/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The annotations of a SigMF recording: its holes, and the runs of frames with equal header values.
 */
#pragma once

#include "formats/sigmf/sigmf.h"

typedef struct DqSigmfAnnotations DqSigmfAnnotations;

/* It borrows @limit, which counts only the holes. */
DqSigmfAnnotations *dq_sigmf_annotations_new(DqSigmfLimit *limit, guint64 sample_size);
void dq_sigmf_annotations_free(DqSigmfAnnotations *annotations);

/* Takes note of a frame whose samples will lie at @offset. */
void dq_sigmf_annotations_add(DqSigmfAnnotations *annotations, const DqFrame *frame,
                              guint64 offset);
/* Appends those for the bytes before @end, in order. */
void dq_sigmf_annotations_write(const DqSigmfAnnotations *annotations, GString *text, guint64 end);
