/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading a .pipeline file. docs/reference/pipeline-files.md has the syntax. */
#pragma once

#include "setup/items.h"
#include "setup/variables.h"

#define DQ_MAX_ITEMS 2048

/* The items of @text, which are only of use if @diagnostics has no errors. Caps become capsfilters.
 */
GPtrArray *dq_pipeline_read(const char *text, DqVariables *variables, DqDiagnostics *diagnostics);
