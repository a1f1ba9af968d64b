/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What is wrong with a file that describes a setup, and what is worth a note, by line. */
#pragma once

#include "base/status.h"

#define DQ_MAX_SETUP_SIZE (1 << 20)
#define DQ_MAX_NESTING 32

typedef struct {
  const char *path; /* Lent. */
  GArray *errors, *notes;
} DqFindings;

void dq_findings_init(DqFindings *findings, const char *path);
void dq_findings_clear(DqFindings *findings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqFindings, dq_findings_clear)

/* @line 0 is the whole file. Returns FALSE. */
gboolean dq_findings_error(DqFindings *findings, guint line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* The same text on a later line is left out. */
void dq_findings_note(DqFindings *findings, guint line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The errors or the notes in order, a line each as `PATH:LINE: TEXT`. NULL if there are none. */
char *dq_findings_text(const DqFindings *findings, GArray *which);
/* FALSE, with that text as @error, if there are errors. */
gboolean dq_findings_pass(const DqFindings *findings, GError **error);

/* The file's text in UTF-8, without a byte order mark, with \n as the end of each line. */
char *dq_findings_read_file(DqFindings *findings);

/* ` Did you mean NAME?` for the one of @names that is nearest to @wrong, or nothing. To free. */
char *dq_suggest(const char *wrong, const char *const *names);
