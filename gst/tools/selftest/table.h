/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The report for people. It is printed from the same objects that --json prints. */
#pragma once

#include <json-glib/json-glib.h>

void table_print_head(JsonObject *report);
void table_print_row(JsonObject *result);
/* The versions, and the sum of the results. */
void table_print_foot(JsonObject *report);
