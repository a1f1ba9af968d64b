/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/arrange/tile-places.h"

#include "base/vector.h"
#include "dsp/arrange/strips.h"
#include "dsp/operation-class.h"
#include "mosaic-fatbin.h"

typedef struct {
  DqOperation operation;
  DqTilePlaces places;
  guint sample_size;
  GArray *strips; /* Of DqStrip, with the one at the image's end. */
  DqMosaicLaunch launch;
  gpointer kernel;
} Mosaic;

/* Where the input's row @number begins in the image, if it is not flipped along that. */
static gint64 find_row(const DqTilePlaces *places, guint64 number) {
  const DqTilePlace *place = dq_tile_place(places, number / places->rows);
  const guint64 row = number % places->rows;
  return (gint64)((place->row + (place->flips_y ? places->rows - 1 - row : row)) *
                      places->image.shape[1] +
                  place->column);
}

static gboolean flips_row(const DqTilePlaces *places, guint64 number) {
  return dq_tile_place(places, number / places->rows)->flips_x;
}

static gint by_place(gconstpointer a, gconstpointer b) {
  const gint64 one = ((const DqStrip *)a)->to, other = ((const DqStrip *)b)->to;
  return (one > other) - (one < other);
}

static GArray *list_strips(const DqTilePlaces *places) {
  g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(DqStrip));
  GArray *strips = g_array_new(FALSE, FALSE, sizeof(DqStrip));
  const gint64 columns = (gint64)places->columns;
  gint64 end = 0;
  for (gint64 row = 0; row < (gint64)places->rows * places->places->len; row++) {
    const gboolean flips = flips_row(places, row);
    const DqStrip strip = {.to = find_row(places, row),
                           .from = row * columns + (flips ? columns - 1 : 0),
                           .step = flips ? -1 : 1};
    g_array_append_val(rows, strip);
  }
  g_array_sort(rows, by_place);
  g_array_append_vals(rows, &(DqStrip){.to = (gint64)dq_form_samples(&places->image)}, 1);
  for (guint i = 0; i < rows->len; i++) {
    const DqStrip *strip = &g_array_index(rows, DqStrip, i);
    g_array_append_vals(strips, &(DqStrip){.to = end}, strip->to > end);
    g_array_append_vals(strips, strip, 1);
    end = strip->to + columns;
  }
  return strips;
}

/* Any other step than 1 takes single samples, which vector code reverses or repeats. */
DQ_INLINE void copy_strips(const Mosaic *self, const guint8 *from, guint8 *restrict to,
                           gint64 size) {
  const DqStrip *strip = (const DqStrip *)self->strips->data;
  guint8 fill[sizeof self->launch.fill];
  memcpy(fill, self->launch.fill, sizeof fill);
  for (const DqStrip *end = strip + self->strips->len - 1; strip < end; strip++) {
    const gint64 count = strip[1].to - strip->to;
    const guint8 *restrict first = from + strip->from * size;
    guint8 *place = to + strip->to * size;
    if (strip->step == 1)
      memcpy(place, first, count * size);
    else if (strip->step)
      for (gint64 i = 0; i < count; i++)
        memcpy(place + i * size, first - i * size, size);
    else
      for (gint64 i = 0; i < count; i++)
        memcpy(place + i * size, fill, size);
  }
}

static DQ_VECTORIZED void run_on_cpu(DqOperation *operation, const guint8 *from, guint8 *to) {
  const Mosaic *self = (Mosaic *)operation;
  switch (self->sample_size) {
  case 1: copy_strips(self, from, to, 1); break;
  case 2: copy_strips(self, from, to, 2); break;
  case 4: copy_strips(self, from, to, 4); break;
  case 8: copy_strips(self, from, to, 8); break;
  default: copy_strips(self, from, to, 16);
  }
}

static gboolean run_on_gpu(DqOperation *operation, GError **error) {
  Mosaic *self = (Mosaic *)operation;
  for (guint i = 0; i < operation->frames.count; i++)
    if ((guintptr)operation->frames.from[i] % self->sample_size)
      return dq_refuse(error,
                       "A frame begins at an address that is no multiple of its samples' %u bytes. "
                       "Send a copy of it.",
                       self->sample_size);
  self->launch.frames = operation->frames;
  dq_stream_launch(operation->device.stream, self->kernel,
                   self->launch.blocks * operation->frames.count, &self->launch);
  return TRUE;
}

static void move_hole(DqOperation *operation, DqSpan hole) {
  const DqTilePlaces *places = &((Mosaic *)operation)->places;
  for (guint64 first = hole.first, end = first + hole.count, count; first < end; first += count) {
    const guint64 row = first / places->columns, column = first % places->columns;
    count = MIN(end - first, places->columns - column);
    dq_operation_add_hole(
        operation,
        (DqSpan){.first = find_row(places, row) +
                          (flips_row(places, row) ? places->columns - column - count : column),
                 .count = count});
  }
}

static void clear(DqOperation *operation) {
  Mosaic *self = (Mosaic *)operation;
  dq_tile_places_clear(&self->places);
  g_clear_pointer(&self->strips, g_array_unref);
}

/* Cuts the strips to the length that a warp takes. */
static void cut_strips(Mosaic *self) {
  g_autoptr(GArray) whole = self->strips;
  const DqStrip *strip = (const DqStrip *)whole->data, *end = strip + whole->len - 1;
  const gint64 longest = DQ_STRIP_BYTES / self->sample_size;
  self->strips = g_array_new(FALSE, FALSE, sizeof(DqStrip));
  for (; strip < end; strip++)
    for (DqStrip part = *strip; part.to < strip[1].to;
         part.to += longest, part.from += longest * part.step)
      g_array_append_val(self->strips, part);
  g_array_append_vals(self->strips, end, 1);
}

static gboolean load_strips(Mosaic *self, GError **error) {
  DqDevice *device = &self->operation.device;
  DqMosaicLaunch *launch = &self->launch;
  g_autofree char *name = g_strdup_printf("dq_mosaic_%u", self->sample_size);
  cut_strips(self);
  launch->count = self->strips->len - 1;
  launch->blocks = dq_count_blocks((guint64)launch->count * DQ_STRIP_THREADS);
  launch->strips =
      dq_device_load(device, self->strips->data, self->strips->len * sizeof(DqStrip), error);
  return launch->strips &&
         dq_gpu_find_kernel(device->gpu, dq_mosaic_fatbin, name, &self->kernel, error);
}

DqOperation *dq_mosaic_new(const DqMosaicSettings *settings, const DqForm *input,
                           DqWorkplace workplace, GError **error) {
  static const DqOperationClass klass = {.size = sizeof(Mosaic),
                                         .move_hole = move_hole,
                                         .run_on_cpu = run_on_cpu,
                                         .run_on_gpu = run_on_gpu,
                                         .clear = clear};
  const guint bits = dq_number_format_of(input->format).bits;
  DqEncoding encoding;
  if (bits < 8 || bits & (bits - 1)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "A mosaic takes numbers of 8, 16, 32 or 64 bits, and these are %s. Set "
                "cudareorder's output-format.",
                input->format);
    return NULL;
  }
  g_autoptr(DqOperation) operation = dq_operation_new(&klass, input, workplace, error);
  Mosaic *self = (Mosaic *)operation;
  if (!operation || !dq_tile_places_init(&self->places, settings, input, error) ||
      !dq_encoding_keep(&encoding, input->format, settings->fill_value, error) ||
      !dq_filler_init(&operation->filler, &operation->device, encoding, input->is_complex, error))
    return NULL;
  operation->output = self->places.image;
  self->sample_size = dq_form_sample_bits(input) / 8;
  self->strips = list_strips(&self->places);
  for (gsize at = 0; at < sizeof self->launch.fill; at += bits / 8)
    memcpy((guint8 *)self->launch.fill + at, &encoding.fill, bits / 8);
  return !operation->device.gpu || load_strips(self, error) ? g_steal_pointer(&operation) : NULL;
}
