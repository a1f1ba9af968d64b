/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Recognising flows by the descriptions in pipeline files, and printing those pipelines' commands.
 */
#pragma once

#include "tools/inspect/trial.h"

typedef struct Formats Formats;

/* It tries the pipelines that fit the first @count flows. It borrows @survey and @source. */
Formats *formats_find(const Survey *survey, guint count, const char *source);
void formats_free(Formats *formats);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Formats, formats_free)

/* Prints each pipeline that flow number @index fits, with the result of its trial. */
void formats_print(const Formats *formats, guint index);

/* Whether a format suits that flow, so that a command is printed for it. */
gboolean formats_know(const Formats *formats, guint index);
/* Whether such a format's pipeline finds the same holes and breaks as the trial of a @guess. */
gboolean formats_confirm(const Formats *formats, guint index, const Trial *guess);
