/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Recognising flows by the descriptions in pipeline files, and printing those pipelines' commands.
 */
#pragma once

#include "tools/inspect/survey.h"

typedef struct Formats Formats;

/* It looks at the first @count flows, and borrows @survey and @source. */
Formats *formats_find(const Survey *survey, guint count, const char *source);
void formats_free(Formats *formats);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Formats, formats_free)

/* Tries each pipeline that flow number @index fits, and prints the result. */
void formats_print(const Formats *formats, guint index);
