/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Running one check in a process of its own, so that a crash or a hang is a result. */
#pragma once

#include "tools/selftest/link.h"

#include <gio/gio.h>
#include <json-glib/json-glib.h>

/* Adds what the check reports to @result and @versions. @result then has a "result" and a "detail".
 * The process is killed after @timeout seconds, or when @stop is cancelled. */
void process_run_check(const char *name, const Link *link, double timeout, GCancellable *stop,
                       JsonObject *result, JsonObject *versions);
