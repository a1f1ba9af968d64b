/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The packets that a port's own threads have steered to one queue, as a DqRx to read them
 * from. */
#pragma once

#include "engines/engine.h"

/* It holds bursts of up to @limit bytes in all. What does not fit is its overflow. */
DqRx *dq_software_queue_new(guint queue, gsize limit, DqReport *report);

/* These work from any thread. */

/* Returns FALSE if there is no room, unless it @may_drop the queue's @packets. */
gboolean dq_software_queue_put(DqRx *software_queue, DqBurst *burst, guint packets,
                               gboolean may_drop);
/* The reader posts it, holding no lock: the application may answer with any call. */
void dq_software_queue_notify(DqRx *software_queue, DqNoticeLevel level, const char *text);
/* After the bursts that it has, the software queue ends with a copy of @error, or without if that
 * is NULL.
 */
void dq_software_queue_end(DqRx *software_queue, const GError *error);
