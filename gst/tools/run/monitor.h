/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Watches a run once a second, whatever --interval is: it warns of a disk that is nearly full, and
 * serves the metrics and the live page. The default main context drives it. */
#pragma once

#include "tools/commands.h"
#include "tools/run/display.h"

typedef struct Monitor Monitor;

/* It borrows all three. */
Monitor *monitor_new(GstElement *pipeline, const Options *options, Display *display);
/* Starts the server, if --metrics is given. After a failure it has said why. */
gboolean monitor_serve(Monitor *monitor);
/* The pipeline must have stopped. */
void monitor_free(Monitor *monitor);

/* Refuses wrong values of the options that concern it. @disk_warning may be NULL. */
gboolean monitor_read_options(const char *disk_warning, Options *options, GError **error);
