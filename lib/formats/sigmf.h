/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writing SigMF's metadata. */
#pragma once

#include "formats/record.h"

#define DQ_SIGMF_CAPS "daqiri:caps"
/* The least core:sample_rate that its schema allows, in Hz. */
#define DQ_SIGMF_LEAST_RATE 1
/* The labels of annotations. */
#define DQ_SIGMF_MISSING "missing"
#define DQ_SIGMF_UNVERIFIED "unverified"

typedef struct DqSigmf DqSigmf;

/* Refuses frames that SigMF cannot describe. */
gboolean dq_sigmf_check(const DqFrameType *type, const DqRecord *record, GError **error);

/* @description may be NULL. */
DqSigmf *dq_sigmf_new(const char *description, DqReport *report);
void dq_sigmf_free(DqSigmf *sigmf);
void dq_sigmf_describe(DqSigmf *sigmf, const char *description);

/* All frames have the same samples and rate. */
void dq_sigmf_add(DqSigmf *sigmf, const DqFrameType *type, const DqRecord *record, guint64 offset);
/* For the first @size bytes. With @may_go_on, it warns of what lies beyond them. */
GString *dq_sigmf_text(const DqSigmf *sigmf, guint64 size, gboolean may_go_on);
