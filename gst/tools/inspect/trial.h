/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Running a pipeline on kept packets, to see what it makes of them. It reads only those packets,
 * and writes and sends nothing, whatever elements and addresses the pipeline names. */
#pragma once

#include "tools/inspect/survey.h"

typedef struct {
  char *failure;      /* Why it did not run to its end, or NULL. */
  gboolean has_begun; /* Otherwise the failure says nothing about the pipeline. */
  guint64 placed, copies;
  guint64 missing; /* Empty slots that are loss. */
  guint64 breaks;  /* Those that are loss. */
  char *loss;      /* The counters that would fail --fail-on-loss, or NULL. */
} Trial;

/* @text is that of a pipeline file, and @given has NAME=VALUE for its variables or is NULL. It gets
 * the packets of @flows. */
Trial trial_run(const char *text, const char *const *given, const Excerpt *excerpt,
                const GPtrArray *flows);
void trial_clear(Trial *trial);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

/* Whether it keeps so many @packets, as arrival order would, but for a few @damaged ones. */
static inline gboolean trial_keeps(const Trial *trial, guint64 packets, guint64 damaged) {
  return !trial->failure && trial->placed && trial->placed + trial->copies + damaged >= packets;
}

/* Prints what became of so many @packets, which were all that was kept of @flows. */
void trial_print(const Trial *trial, guint64 packets, const GPtrArray *flows);
