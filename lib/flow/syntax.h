/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Flow rules as users write them. docs/reference/flows.md lists the keys. */
#pragma once

#include "base/status.h"
#include "flow/rule.h"

/* Returns a rule that sends every UDP and eCPRI packet to @queue. */
DqRule dq_rule_for_all(guint id, guint queue);

/* Parses ADDRESS or ADDRESS/BITS into a zeroed @prefix. Returns what is wrong, to free, or NULL. */
char *dq_prefix_parse(const char *text, DqPrefix *prefix);

/* Appends the rules of @text, which may be NULL, to an array of DqRule. Unless they say otherwise,
 * they lead to @queue and their ids count from @first_id. */
gboolean dq_rules_parse(GArray *rules, const char *text, guint first_id, guint queue,
                        GError **error);
