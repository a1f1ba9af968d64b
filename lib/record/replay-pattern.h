/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds the recordings that a location such as run.*.npy stands for. */
#pragma once

#include "formats/format.h"

/* Whether location has a wildcard, and is not the real name of a file. */
gboolean dq_replay_is_pattern(const DqReplaySettings *settings);

/* The names of the recordings that match, without the files that go beside them. They are sorted so
 * that run.9.npy comes before run.10.npy. It is an error if there are none. */
GStrv dq_replay_pattern_expand(const DqReplaySettings *settings, GError **error);
