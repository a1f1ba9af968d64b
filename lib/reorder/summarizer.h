/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Summarising the tiles of bursts whose headers the CPU can read. One thread at a time, which need
 * not be the one that sequences. */
#pragma once

#include "data/burst.h"
#include "reorder/tile.h"

/* With fewer packets, a summary on the CPU costs more than it saves. */
#define DQ_LEAST_HOST_TILE 48

typedef struct DqSummarizer DqSummarizer;

DqSummarizer *dq_summarizer_new(void);
void dq_summarizer_free(DqSummarizer *summarizer);

/* It keeps a copy, and forgets any summaries that were made by another. */
void dq_summarizer_set_plan(DqSummarizer *summarizer, const DqPlan *plan);

const DqPlan *dq_summarizer_plan(const DqSummarizer *summarizer);

/* Makes the summaries of @burst, unless it has them. After tiles that were not ordinary, it leaves
 * out the next few. */
void dq_summarizer_run(DqSummarizer *summarizer, const DqBurst *burst);
/* Those of the last burst, for dq_tile_at(). They are valid until the next call. */
DqTile dq_summarizer_tiles(const DqSummarizer *summarizer);
/* When it began to make them, on dq_now()'s clock, or 0 if it has none. */
gint64 dq_summarizer_began(const DqSummarizer *summarizer);

/* Says whether the sequencer @has_taken a tile by its summary. */
void dq_summarizer_learn(DqSummarizer *summarizer, gboolean has_taken);
/* Call it before the burst is freed. */
void dq_summarizer_forget(DqSummarizer *summarizer);
