/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The packets that a port's own threads have steered to one queue, as a lane to read them from. */
#pragma once

#include "engines/engine.h"

/* It holds bursts of up to @limit bytes in all. What does not fit is its overflow. */
DqRx *dq_inbox_new(guint queue, gsize limit);

/* Both work from any thread. */
void dq_inbox_put(DqRx *inbox, DqBurst *burst, guint packets);
/* After the bursts that it has, the inbox ends with a copy of @error, or without if that is NULL.
 */
void dq_inbox_end(DqRx *inbox, const GError *error);
