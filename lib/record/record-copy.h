/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Copies of records, which outlive the call that lent them. */
#pragma once

#include "record/recorder.h"

/* The memory that keeping a record takes, in bytes. */
gsize dq_record_cost(const DqRecord *record);

/* Start with zeros. One thread at a time copies, and any thread may clear a copy. */
typedef struct {
  DqStream *stream;
  DqPool *pool;
  DqGpu *gpu; /* Of the pool's blocks, or NULL for host memory. */
  gsize block_size;
} DqRecordCopier;

void dq_record_copier_clear(DqRecordCopier *copier);

/* A frame on a GPU is copied within that GPU. */
gboolean dq_record_copy(DqRecordCopier *copier, const DqRecord *record, DqRecord *copy,
                        GError **error);
/* For a frame with a type and a mask. Clear @copy whether or not this succeeds. */
gboolean dq_record_copy_with_zero_holes(DqRecordCopier *copier, const DqRecord *record,
                                        DqRecord *copy, GError **error);
/* For a record that owns what it points to. */
void dq_record_clear(DqRecord *record);

/* A pack holds copies of small records in one allocation, because memory that one thread allocates
 * and another frees costs more than recording such a record does. Free it with g_free(). */
typedef struct DqRecordPack DqRecordPack;
#define DQ_RECORD_PACK_SIZE (DQ_MIB / 4)

/* Whether it is of the kind that goes into a pack. Such a record fits an empty one. */
gboolean dq_record_is_small(const DqRecord *record);
DqRecordPack *dq_record_pack_new(void);
/* FALSE if it is full. */
gboolean dq_record_pack_add(DqRecordPack *pack, const DqRecord *record);
/* Lends the records in order, and then gives NULL. Their types and infos lie in the pack and have
 * no reference counts, so keep such a record with dq_record_copy(), never with dq_frame_share(). */
const DqRecord *dq_record_pack_next(DqRecordPack *pack);
