/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "compress-fatbin.h"
#include "dsp/compress/blocks.h"
#include "dsp/compress/compressor.h"

typedef struct {
  DqCompressor compressor;
  DqStream *stream;
  DqCompressLaunch launch;
  DqRegion *pinned;
  gpointer compress, pack;
} Cuda;

void dq_cuda_compressor_launch(DqCompressor *compressor, const DqFrame *frame, guint element_size) {
  Cuda *self = (Cuda *)compressor;
  DqCompressLaunch *launch = &self->launch;
  launch->from = frame->data;
  launch->size = frame->size;
  launch->element_size = element_size;
  launch->blocks = dq_bslz4_count_blocks(frame->size, element_size);
  dq_stream_wait_event(self->stream, frame->ready);
  dq_stream_launch(self->stream, self->compress, launch->blocks, launch);
  dq_stream_launch(self->stream, self->pack,
                   (MAX(launch->blocks, 1) + DQ_PACKED_AT_ONCE - 1) / DQ_PACKED_AT_ONCE, launch);
}

/* Only the compressed bytes are copied, so the host first has to learn how many they are. */
static gboolean run(DqCompressor *compressor, const DqFrame *frame, guint element_size, guint8 *to,
                    gsize *size, GError **error) {
  Cuda *self = (Cuda *)compressor;
  const DqCompressLaunch *launch = &self->launch;
  dq_cuda_compressor_launch(compressor, frame, element_size);
  if (!dq_stream_finish(self->stream, error))
    return FALSE;
  *size = *launch->packed_size;
  dq_stream_copy(self->stream, to, launch->packed, *size);
  return dq_stream_finish(self->stream, error);
}

static void free_cuda(DqCompressor *compressor) {
  g_clear_pointer(&((Cuda *)compressor)->pinned, dq_region_unref);
  g_free(compressor);
}

DqCompressor *dq_cuda_compressor_new(DqDevice *device, gsize frame_size, GError **error) {
  const gsize bound = dq_bslz4_bound(frame_size), blocks = frame_size / DQ_BSLZ4_BLOCK + 1;
  const DqMemory pinned = {.kind = DQ_MEMORY_PINNED, .node = -1, .gpu = device->gpu};
  Cuda made = {.compressor = {.run = run, .free = free_cuda}, .stream = device->stream};
  DqCompressLaunch *launch = &made.launch;
  if (!dq_device_find_kernel(device, dq_compress_fatbin, "dq_compress_blocks", &made.compress,
                             error) ||
      !dq_device_find_kernel(device, dq_compress_fatbin, "dq_pack_blocks", &made.pack, error) ||
      !(launch->slots = dq_device_allocate(device, bound, error)) ||
      !(launch->packed = dq_device_allocate(device, bound, error)) ||
      !(launch->lengths = dq_device_allocate(device, blocks * sizeof *launch->lengths, error)) ||
      !(made.pinned = dq_region_new(pinned, sizeof *launch->packed_size, error)))
    return NULL;
  launch->packed_size = (uint64_t *)made.pinned->data;
  return g_memdup2(&made, sizeof made);
}
