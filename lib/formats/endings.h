/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Endings that promise a file format which the sinks do not write. */
#pragma once

#include "formats/record.h"

/* Refuses such a location with format=auto, unless the stream begins as that format does, because
 * an encoder upstream has made it. Pass no bytes for a stream that is known to be raw. */
gboolean dq_ending_check(const DqRecordSettings *settings, const guint8 *first, gsize size,
                         GError **error);
