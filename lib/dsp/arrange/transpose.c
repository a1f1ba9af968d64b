/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/arrange/tiler.h"

#include "base/vector.h"
#include "dsp/operation-class.h"
#include "transpose-fatbin.h"

/* The CPU fetches a tile's next moves so far ahead, since their addresses follow no simple pattern.
 */
#define AHEAD 64

typedef struct {
  DqTiling on_host, loaded;
  gpointer kernel; /* NULL until it is loaded on a GPU. */
} Way;

typedef struct {
  DqOperation operation;
  DqView view;
  guint sample_size;
  Way aligned, unaligned; /* The second is for a GPU's inputs that begin anywhere. */
} Transpose;

DQ_INLINE void read_tile(const DqTiling *tiling, const guint8 *from, guint8 *buffer, gsize unit,
                         gsize size) {
  const gint64 *reads = tiling->reads;
  for (gsize i = 0, count = tiling->units * unit / size; i < count; i++) {
    __builtin_prefetch(from + reads[MIN(i + AHEAD, count - 1)] * (gint64)unit);
    memcpy(buffer + dq_tiling_swizzle(i * size), from + reads[i] * (gint64)unit, size);
  }
}

DQ_INLINE void write_tile(const DqTiling *tiling, const guint8 *buffer, guint8 *to, gsize unit,
                          gsize size) {
  const gint64 *writes = tiling->writes;
  const guint16 *sources = tiling->sources;
  for (gsize i = 0, count = tiling->units * unit / size; i < count; i++, sources += size / unit) {
    guint8 vector[DQ_VECTOR_BYTES];
    __builtin_prefetch(to + writes[MIN(i + AHEAD, count - 1)] * unit, 1);
#pragma GCC unroll 16
    for (gsize k = 0; k < size / unit; k++)
      memcpy(vector + k * unit, buffer + sources[k], unit);
    memcpy(to + writes[i] * unit, vector, size);
  }
}

DQ_INLINE void copy_tiles(const DqTiling *tiling, const guint8 *from, guint8 *to, gsize unit) {
  _Alignas(64) guint8 buffer[DQ_TILE_BYTES];
  for (guint tile = 0; tile < tiling->tiles; tile++) {
    gint64 read, written;
    dq_tiling_find(tiling, tile, &read, &written);
    if (tiling->from_width > 1)
      read_tile(tiling, from + read * unit, buffer, unit, DQ_VECTOR_BYTES);
    else
      read_tile(tiling, from + read * unit, buffer, unit, unit);
    if (tiling->to_width > 1)
      write_tile(tiling, buffer, to + written * unit, unit, DQ_VECTOR_BYTES);
    else
      write_tile(tiling, buffer, to + written * unit, unit, unit);
  }
}

static DQ_VECTORIZED void run_on_cpu(DqOperation *operation, const guint8 *from, guint8 *to) {
  const DqTiling *tiling = &((Transpose *)operation)->aligned.on_host;
  switch (tiling->unit) {
  case 1: copy_tiles(tiling, from, to, 1); break;
  case 2: copy_tiles(tiling, from, to, 2); break;
  case 4: copy_tiles(tiling, from, to, 4); break;
  case 8: copy_tiles(tiling, from, to, 8); break;
  default: copy_tiles(tiling, from, to, 16);
  }
}

static gboolean prepare_way(Transpose *self, Way *way, guint alignment, GError **error) {
  DqDevice *device = &self->operation.device;
  DqTiling *tiling = &way->loaded;
  dq_tiling_init(&way->on_host, &self->view, self->sample_size, alignment);
  *tiling = way->on_host;
  g_autofree char *name = g_strdup_printf("dq_transpose_%u", tiling->unit);
  return (tiling->reads = dq_device_load(
              device, tiling->reads, tiling->units / tiling->from_width * sizeof(gint64), error)) &&
         (tiling->writes = dq_device_load(
              device, tiling->writes, tiling->units / tiling->to_width * sizeof(gint64), error)) &&
         (tiling->sources =
              dq_device_load(device, tiling->sources, tiling->units * sizeof(guint16), error)) &&
         dq_device_find_kernel(device, dq_transpose_fatbin, name, &way->kernel, error);
}

static gboolean run_on_gpu(DqOperation *operation, GError **error) {
  Transpose *self = (Transpose *)operation;
  Way *way = dq_operation_is_aligned(operation) ? &self->aligned : &self->unaligned;
  if (!way->kernel && !prepare_way(self, way, 1, error))
    return FALSE;
  dq_stream_launch(operation->device.stream, way->kernel,
                   way->loaded.tiles * operation->frames.count,
                   &(DqTransposeLaunch){.tiling = way->loaded, .frames = operation->frames});
  return TRUE;
}

static void move_hole(DqOperation *operation, DqSpan hole) {
  dq_view_follow(&((Transpose *)operation)->view, hole, dq_operation_add_hole, operation);
}

static DqLanes move_lanes(const DqOperation *operation, DqLanes lanes) {
  return dq_view_move_lanes(&((const Transpose *)operation)->view, lanes);
}

static void clear(DqOperation *operation) {
  dq_tiling_clear(&((Transpose *)operation)->aligned.on_host);
  dq_tiling_clear(&((Transpose *)operation)->unaligned.on_host);
}

DqOperation *dq_transpose_new(const DqTransposeSettings *settings, const DqForm *input,
                              DqWorkplace workplace, GError **error) {
  static const DqOperationClass klass = {.size = sizeof(Transpose),
                                         .move_hole = move_hole,
                                         .move_lanes = move_lanes,
                                         .run_on_cpu = run_on_cpu,
                                         .run_on_gpu = run_on_gpu,
                                         .clear = clear};
  DqView view;
  if (dq_form_sample_bits(input) % 8) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "Samples of %s are no whole bytes, so they cannot be moved. Set cudareorder's "
                "output-format.",
                input->format);
    return NULL;
  }
  g_autoptr(DqOperation) operation = dq_view_init(&view, settings, input, error)
                                         ? dq_operation_new(&klass, &view.output, workplace, error)
                                         : NULL;
  Transpose *self = (Transpose *)operation;
  if (!operation)
    return NULL;
  self->view = view;
  self->sample_size = dq_form_sample_bits(input) / 8;
  return prepare_way(self, &self->aligned, DQ_VECTOR_BYTES, error) ? g_steal_pointer(&operation)
                                                                   : NULL;
}
