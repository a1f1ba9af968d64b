/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the checks of a host share. They only read. */
#pragma once

#include <glib.h>

typedef enum {
  VERDICT_OK,
  VERDICT_ABSENT, /* Not there, which matters only to those who need it. */
  VERDICT_SLOW,   /* It costs speed, or packets at a high rate. */
  VERDICT_BROKEN,
  VERDICT_UNKNOWN,
} Verdict;

/* @mend is a command, which is shown unless all is well. */
void judge(Verdict verdict, const char *topic, const char *mend, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The text of @folder/@name without space around it, or NULL. To free. */
char *read_text(const char *folder, const char *name);
/* Or -1. */
gint64 read_number(const char *folder, const char *name);
/* The last part of the link's target, or NULL. To free. */
char *read_link(const char *folder, const char *name);
/* The paths that match, in order. */
GStrv find_paths(const char *pattern);

static inline const char *last_part(const char *path) {
  return strrchr(path, '/') + 1;
}

void examine_gpus(void);
void examine_network(void);
void examine_pci(void);
void examine_system(void);
