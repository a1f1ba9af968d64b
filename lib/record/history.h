/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The latest buffers, kept for a trigger that is yet to come.
 *
 * They are copies, since upstream's pools are far smaller. Frames on a GPU stay there. One thread
 * at a time. */
#pragma once

#include "formats/record.h"

typedef struct DqHistory DqHistory;

/* It borrows both. What it forgets, @report counts as skipped. */
DqHistory *dq_history_new(const DqRecordSettings *settings, DqReport *report);
void dq_history_free(DqHistory *history);

gboolean dq_history_add(DqHistory *history, const DqRecord *record, GError **error);

/* The oldest, lent until it is dropped; or NULL. */
const DqRecord *dq_history_peek(DqHistory *history);
void dq_history_drop(DqHistory *history);
