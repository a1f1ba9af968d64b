/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The process that runs one check, and what it tells its parent.
 *
 * It writes one JSON object a line to CHILD_RESULTS_FD, each as soon as it is known, so that the
 * parent has the versions and the last step also after a crash. */
#pragma once

#include <json-glib/json-glib.h>

#define CHILD_RESULTS_FD 3

#define RESULT_PASSED "passed"
#define RESULT_FAILED "failed"
#define RESULT_UNAVAILABLE "not available here"
#define RESULT_NOT_RUN "not run"

/* Sets the member @key of the check's result. */
void child_report(const char *key, const char *text);
/* The same with any value. It takes @value. */
void child_report_node(const char *key, JsonNode *value);
/* Sets one line of the report's versions. */
void child_report_version(const char *name, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* JSON holds only UTF-8, so this replaces any other bytes in @text. */
void set_text_member(JsonObject *object, const char *key, const char *text);
