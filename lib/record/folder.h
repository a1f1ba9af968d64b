/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The place for a recording's files: their numbers, and the ring of the last ones. */
#pragma once

#include "formats/record.h"

/* It borrows @settings, whose format is not auto, and @report. */
DqDestination *dq_folder_new(const DqRecordSettings *settings, DqReport *report, GError **error);
void dq_folder_free(DqDestination *destination);
