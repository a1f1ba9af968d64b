/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* TAI's lead over UTC, from the system's tzdata. Times are seconds since 1970. */
#pragma once

#include "base/status.h"

typedef struct DqLeapSeconds DqLeapSeconds;

/* It reads leap-seconds.list in the folder that TZDIR names, or in /usr/share/zoneinfo. The text of
 * its error is a lower-case clause. */
DqLeapSeconds *dq_leap_seconds_load(GError **error);
void dq_leap_seconds_free(DqLeapSeconds *table);

/* The lead at a time that is given as Unix time, or as TAI. During a leap second, Unix time repeats
 * the second before it. */
int dq_leap_seconds_at_utc(const DqLeapSeconds *table, gint64 utc);
int dq_leap_seconds_at_tai(const DqLeapSeconds *table, gint64 tai);
/* From this time on there may be leap seconds that the table lacks. */
gint64 dq_leap_seconds_expiry(const DqLeapSeconds *table);
