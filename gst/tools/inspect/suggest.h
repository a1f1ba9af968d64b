/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Choosing the line for one flow, by trying the candidates on its packets. */
#pragma once

#include "tools/inspect/line.h"
#include "tools/inspect/trial.h"

typedef struct {
  Order order; /* What was found in the packets. */
  Line line;
  char *properties; /* Those of cudareorder, each after a space. */
  Trial trial;
  guint packets;       /* Those that it was tried on. */
  guint64 other_sizes; /* The packets of the whole flow that the line filters. */
  char *rejected; /* Why the line keeps the order of arrival though there is a counter, or NULL. */
} Suggestion;

void suggestion_find(Suggestion *suggestion, const Flow *flow, const Excerpt *excerpt);
void suggestion_clear(Suggestion *suggestion);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Suggestion, suggestion_clear)
