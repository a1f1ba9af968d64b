/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One file that is open to be replayed, and the list of its frames. */
#pragma once

#include "formats/format.h"

typedef struct {
  DqFile file; /* That of the samples. */
  DqFrameIndex *frames;
  DqReaderInput input; /* Give it to dq_reader_prepare() before any samples are read. */
} DqReplayFile;

/* Without opening anything. */
gboolean dq_replay_check(const DqReplaySettings *settings, GError **error);

/* It keeps neither @settings nor @report, which gets notices of what is left out. */
DqReplayFile *dq_replay_file_open(const DqReplaySettings *settings, DqReport *report,
                                  GError **error);
void dq_replay_file_free(DqReplayFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqReplayFile, dq_replay_file_free)
