/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Launching the kernels that move and convert samples. */
#pragma once

#include "convert/sample.h"
#include "gpu/stream.h"

typedef struct {
  gpointer kernel, list_moves;
  DqConversion how;
} DqScatterKernel;

gboolean dq_scatter_kernel_init(DqScatterKernel *scatter, DqGpu *gpu, const DqConversion *how,
                                GError **error);

/* Queues @count moves of @size input bytes each. The GPU reads @moves when it gets to them.
 * @aligned promises that every slot starts at a multiple of 16. */
void dq_scatter_kernel_launch(const DqScatterKernel *scatter, DqStream *stream, const DqMove *moves,
                              guint count, guint size, gboolean aligned);
/* Queues the work that writes the moves of @count @rows into @moves, from each one's first_move on.
 */
void dq_scatter_kernel_list_moves(const DqScatterKernel *scatter, DqStream *stream,
                                  const DqMoveRow *rows, guint count, DqMove *moves);
