/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Cutting a frame at its retunes, for a format whose header has one tuning for the whole file. */
#pragma once

#include "formats/record.h"

typedef gboolean (*DqRecordFunc)(gpointer user_data, const DqRecord *record, GError **error);

/* Lends @take each part of the frame that has one tuning, as a frame with its own caps, times and
 * holes. No sample is copied. A frame that has only one tuning is passed on as it is. */
gboolean dq_record_cut_at_retunes(const DqRecord *record, const DqRecordSettings *settings,
                                  DqRecordFunc take, gpointer user_data, GError **error);
