/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a recording's files. */
#pragma once

#include "formats/format.h"

/* It ignores the case of letters. No name ends in NULL. */
gboolean dq_name_ends_in(const char *name, const char *ending);
/* The names of the files that go beside the file @name. The second is NULL if @format has no
 * metadata. Free them with g_free(). */
char *dq_name_of_index(const char *name);
char *dq_name_of_meta(const DqFileFormat *format, const char *name);
/* A @location that names the metadata stands for the samples beside it. Any other is copied. */
char *dq_name_of_samples(const DqFileFormat *format, const char *location);

/* In location, the place for the time of each file's first data. */
#define DQ_TIME_PLACE "{time}"

static inline gboolean dq_names_are_timed(const DqRecordSettings *settings) {
  return strstr(settings->location, DQ_TIME_PLACE) != NULL;
}

/* Whether location stands for a series. Otherwise it is one name, even if it holds a %d. */
gboolean dq_names_are_numbered(const DqRecordSettings *settings);

typedef struct {
  char *before, *after;
  guint digits;
} DqNames;

/* The number takes the place of %d or %05d in location, or else goes before its ending. */
gboolean dq_names_init(DqNames *names, const DqRecordSettings *settings, GError **error);
/* The number goes before the ending, even if @name holds a %d. */
void dq_names_init_plain(DqNames *names, const char *name);
void dq_names_clear(DqNames *names);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqNames, dq_names_clear)

char *dq_names_get(const DqNames *names, guint64 number);
/* Whether @name is one of them, and if so its @number. */
gboolean dq_names_match(const DqNames *names, const char *name, guint64 *number);
/* The numbers, as guint64 in order, of the files that exist and hold data. */
GArray *dq_names_find(const DqNames *names);

/* The names of a series whose location has a place for the time. */
typedef struct DqTimedNames DqTimedNames;

/* It borrows @settings, which have been checked. */
DqTimedNames *dq_timed_names_new(const DqRecordSettings *settings);
void dq_timed_names_free(DqTimedNames *names);
/* The name for the file of that @number, whose first data has that @time. It never gives a name
 * twice: after 20260301T120000Z come 20260301T120000Z_0001 and so on. */
char *dq_timed_names_next(DqTimedNames *names, guint64 number, gint64 time);
/* Whether @name is one that such a series could give. */
gboolean dq_timed_names_match(const char *location, const char *name);
