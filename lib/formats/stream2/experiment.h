/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a start message takes from the user's metadata, which has the keys of NXmx. */
#pragma once

#include "base/status.h"

/* All zeros is none. */
typedef struct {
  GByteArray *members; /* Keys and values in CBOR, of all but what is named below. */
  guint count;
  char *description;
  guint64 saturation_value;

  gboolean rotates, has_first_index;
  double start, increment; /* In degrees. */
  guint64 first_index;
} DqExperiment;

/* Clear the empty @experiment whether or not this succeeds. */
gboolean dq_experiment_load(DqExperiment *experiment, const char *path, GError **error);
void dq_experiment_clear(DqExperiment *experiment);
