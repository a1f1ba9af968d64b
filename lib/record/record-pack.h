/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Copies of small records in one allocation. Memory that one thread allocates and another frees
 * costs more than recording such a record does. */
#pragma once

#include "formats/record.h"

#define DQ_RECORD_PACK_SIZE (DQ_MIB / 4)

/* Free it with g_free(). */
typedef struct DqRecordPack DqRecordPack;

/* Whether it is of the kind that goes into a pack. Such a record fits an empty one. */
gboolean dq_record_is_small(const DqRecord *record);

DqRecordPack *dq_record_pack_new(void);
/* FALSE if it is full. */
gboolean dq_record_pack_add(DqRecordPack *pack, const DqRecord *record);
/* Lends the records in order, and then gives NULL. */
const DqRecord *dq_record_pack_next(DqRecordPack *pack);
