/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Records that outlive the call that lent them. */
#pragma once

#include "formats/record.h"

/* Start with zeros. One thread at a time copies, and any thread may clear a copy. */
typedef struct {
  DqStream *stream;
  DqPool *pool;
  DqGpu *gpu; /* Of the pool's blocks, or NULL for host memory. */
  gsize block_size;
} DqRecordCopier;

void dq_record_copier_clear(DqRecordCopier *copier);

/* The memory that keeping it takes, in bytes. */
gsize dq_record_cost(const DqRecord *record);

/* Frames on a GPU stay there. */
gboolean dq_record_copy(DqRecordCopier *copier, const DqRecord *record, DqRecord *copy,
                        GError **error);
/* Without copying its bytes, which must have an owner. Upstream cannot reuse them meanwhile. */
DqRecord dq_record_share(const DqRecord *record);
/* For the results of both. */
void dq_record_release(DqRecord *record);
