/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "convert/scatter-kernel.h"

#include "convert-fatbin.h"
#include "convert/kernels.h"

#define BLOCK_CHUNKS (DQ_BLOCK_THREADS * DQ_THREAD_CHUNKS)

static char *name_kernel(const DqConversion *how) {
  guint words = (16 / dq_output_size(how->output) * how->bits + 31) / 32;
  if (how->output == DQ_OUTPUT_SAME)
    return g_strdup("dq_copy");
  if (how->input >= DQ_INPUT_U12_PACKED && !how->wide && how->output != DQ_OUTPUT_U8)
    return g_strdup_printf("dq_decode_%u", how->output);
  if (words > 4 || how->input != DQ_INPUT_INTEGER)
    return g_strdup("dq_convert_any");
  if (how->wide)
    words = how->output == DQ_OUTPUT_F64 ? 2 : 4;
  return g_strdup_printf("dq_convert_%u_%u_%s", how->output, words == 3 ? 4 : words,
                         how->wide ? "double" : "float");
}

gboolean dq_scatter_kernel_init(DqScatterKernel *scatter, DqGpu *gpu, const DqConversion *how,
                                GError **error) {
  g_autofree char *name = name_kernel(how);
  scatter->how = *how;
  return dq_gpu_find_kernel(gpu, dq_convert_fatbin, name, &scatter->kernel, error) &&
         dq_gpu_find_kernel(gpu, dq_convert_fatbin, "dq_list_moves", &scatter->list_moves, error);
}

void dq_scatter_kernel_list_moves(const DqScatterKernel *scatter, DqStream *stream,
                                  const DqMoveRow *rows, guint count, DqMove *moves) {
  dq_stream_launch(stream, scatter->list_moves, count,
                   &(DqRowLaunch){.rows = rows, .moves = moves});
}

void dq_scatter_kernel_launch(const DqScatterKernel *scatter, DqStream *stream, const DqMove *moves,
                              guint count, guint size, gboolean aligned) {
  DqMoveLaunch launch = {.out_size = dq_conversion_size(&scatter->how, size), .how = scatter->how};
  launch.chunks = (launch.out_size + (aligned ? 15 : 30)) / 16;
  launch.shift = 31 + (launch.chunks > 1 ? g_bit_storage(launch.chunks - 1) : 0);
  launch.reciprocal = (((guint64)1 << launch.shift) + launch.chunks - 1) / launch.chunks;
  for (guint done = 0; done < count;) {
    guint part = MIN(count - done, (G_MAXINT32 - BLOCK_CHUNKS) / launch.chunks);
    launch.moves = moves + done;
    launch.total = part * launch.chunks;
    dq_stream_launch(stream, scatter->kernel, (launch.total + BLOCK_CHUNKS - 1) / BLOCK_CHUNKS,
                     &launch);
    done += part;
  }
}
