/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turning the settings into the plan that tiles are summarised by. */
#pragma once

#include "reorder/layout.h"
#include "reorder/tile.h"

/* @time_step is that of a timestamp which checks the counter, or 0. The plan is not usable for
 * settings whose packets can only be taken one by one. */
void dq_plan_init(DqPlan *plan, const DqRules *rules, const DqLayout *layout, guint64 time_step);

static inline gboolean dq_plan_equal(const DqPlan *one, const DqPlan *other) {
  /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c) */
  return memcmp(one, other, sizeof *one) == 0;
}
