/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What is wrong with a file that describes a setup, and what is worth a note, by line. */
#pragma once

#include "base/status.h"

#define DQ_MAX_SETUP_SIZE (1 << 20)
#define DQ_MAX_NESTING 32

typedef struct {
  const char *path; /* Lent. */
  GArray *errors, *notes;
} DqDiagnostics;

void dq_diagnostics_init(DqDiagnostics *diagnostics, const char *path);
void dq_diagnostics_clear(DqDiagnostics *diagnostics);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqDiagnostics, dq_diagnostics_clear)

/* @line 0 is the whole file. Returns FALSE. */
gboolean dq_diagnostics_error(DqDiagnostics *diagnostics, guint line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* The same text on a later line is left out. */
void dq_diagnostics_note(DqDiagnostics *diagnostics, guint line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The errors or the notes in order, a line each as `PATH:LINE: TEXT`. NULL if there are none. */
char *dq_diagnostics_text(const DqDiagnostics *diagnostics, GArray *which);
/* FALSE, with that text as @error, if there are errors. */
gboolean dq_diagnostics_pass(const DqDiagnostics *diagnostics, GError **error);

/* The file's text in UTF-8, without a byte order mark, with \n as the end of each line. */
char *dq_diagnostics_read_file(DqDiagnostics *diagnostics);

/* ` Did you mean NAME?` for the one of @names that is nearest to @wrong, or nothing. To free. */
char *dq_suggest(const char *wrong, const char *const *names);
