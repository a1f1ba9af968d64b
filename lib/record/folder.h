/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The destination that is a folder of files. */
#pragma once

#include "record/recorder.h"

/* It borrows @settings and @report. */
DqDestination *dq_folder_new(const DqRecordSettings *settings, DqReport *report, GError **error);
