/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The captures of a SigMF recording: where it breaks, and its time, frequency and rate from there.
 */
#pragma once

#include "formats/sigmf/sigmf.h"

typedef struct DqSigmfCaptures DqSigmfCaptures;

/* It borrows @limit. */
DqSigmfCaptures *dq_sigmf_captures_new(DqSigmfLimit *limit, guint64 sample_size);
void dq_sigmf_captures_free(DqSigmfCaptures *captures);

/* That of the first capture, which is the recording's. 0 while it is not known. */
double dq_sigmf_captures_rate(const DqSigmfCaptures *captures);
/* FALSE if the frame has another rate than the last, and no retune explains that. */
gboolean dq_sigmf_captures_expect_rate(const DqSigmfCaptures *captures, const DqRecord *record);

/* Takes note of a frame whose samples will lie at @offset. */
void dq_sigmf_captures_add(DqSigmfCaptures *captures, const DqRecord *record, guint64 offset);
/* For a frame that goes into the next file: takes what it tells of the samples before @end. */
void dq_sigmf_captures_look_ahead(DqSigmfCaptures *captures, const DqRecord *record, guint64 end);

/* Appends the first capture, and the others that begin before @end. */
void dq_sigmf_captures_write(const DqSigmfCaptures *captures, GString *text, guint64 end);
