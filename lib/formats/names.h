/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a recording's files. */
#pragma once

#include "formats/record.h"

#define DQ_SIGMF_DATA ".sigmf-data"
#define DQ_SIGMF_META ".sigmf-meta"

/* In any case of letters. */
gboolean dq_name_ends_in(const char *name, const char *ending);

/* What goes beside the file @name. Free them with g_free(). */
char *dq_name_of_index(const char *name);
char *dq_name_of_meta(const char *name);

/* Whether location stands for a series. Otherwise it is one name, whatever it holds. */
gboolean dq_names_are_numbered(const DqRecordSettings *settings);

typedef struct {
  char *before, *after;
  guint digits;
} DqNames;

/* The number takes the place of %d or %05d in location, or else goes before its ending. */
gboolean dq_names_init(DqNames *names, const DqRecordSettings *settings, GError **error);
/* The second way, whatever @name holds. */
void dq_names_init_plain(DqNames *names, const char *name);
void dq_names_clear(DqNames *names);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqNames, dq_names_clear)

char *dq_names_get(const DqNames *names, guint64 number);
/* The numbers, as guint64 in order, of the files that exist and hold data. */
GArray *dq_names_find(const DqNames *names);
