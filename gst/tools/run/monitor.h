/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes the readings of a run: one for each report, and at least one a second whatever --interval
 * is. It warns of a disk that is nearly full, and serves the metrics and the live page. */
#pragma once

#include "tools/commands.h"
#include "tools/run/display.h"

typedef struct Monitor Monitor;

/* It borrows all four. From then on only the monitor may change @meter, because its server reads
 * that on another thread. @timer gives the seconds of the run. */
Monitor *monitor_new(Meter *meter, GTimer *timer, const Options *options, Display *display);
/* Call it many times a second. It reads the meter if that is due, and returns whether a report is.
 */
gboolean monitor_poll(Monitor *monitor);
/* Reads the meter for the final report, with the rates since the start. */
void monitor_read_totals(Monitor *monitor);
/* Starts the server, if --metrics is given. After a failure it has said why. */
gboolean monitor_serve(Monitor *monitor);
/* The pipeline must have stopped. */
void monitor_free(Monitor *monitor);

/* Refuses wrong values of the options that concern it. @disk_warning may be NULL. */
gboolean monitor_read_options(const char *disk_warning, Options *options, GError **error);
