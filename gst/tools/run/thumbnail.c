/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/thumbnail.h"

#include "dsp/encoding.h"
#include "formats/json.h"
#include "private/frame.h"

#include <json-glib/json-glib.h>

#define MOST_SIDE 512 /* Of a picture. */
#define LEAST_SIDE 8
#define MOST_COLOURS 4
#define MOST_BINS 1024 /* Of a waterfall. */
#define MOST_ROWS 8
#define MOST_SAMPLES_READ (1 << 18)

typedef struct {
  const DqFrameType *type;
  DqNumberFormat format;
  const guint8 *data;
  const guint64 *holes; /* The offset and the size of each, in bytes. */
  gsize n_holes;
  /* The frame as a matrix, each of whose entries is @colours samples. */
  guint64 height, width, colours;

  const char *kind;
  guint64 rows, columns;
  GArray *values; /* Of float. */
} Thumbnail;

static float read_number(const Thumbnail *self, guint64 index) {
  return (float)dq_number_decode(self->format, dq_number_read(self->format, self->data, index));
}

static void add(Thumbnail *self, float value) {
  g_array_append_val(self->values, value);
}

/* The first sample that a hole touches, and the one after its last. */
static guint64 find_hole(const Thumbnail *self, gsize hole, guint64 *end) {
  const guint64 bits = dq_frame_type_sample_bits(self->type), *range = self->holes + 2 * hole;
  *end = MIN(((range[0] + range[1]) * 8 + bits - 1) / bits, dq_shape_samples(&self->type->shape));
  return range[0] * 8 / bits;
}

static gboolean is_missing(const Thumbnail *self, guint64 sample) {
  guint64 end;
  for (gsize low = 0, high = self->n_holes; low < high;) {
    const gsize middle = (low + high) / 2;
    if (sample < find_hole(self, middle, &end))
      high = middle;
    else if (sample >= end)
      low = middle + 1;
    else
      return TRUE;
  }
  return FALSE;
}

/* Each pixel that covers any part of a hole is marked, so that thinning out hides no hole. */
static void mark_holes(Thumbnail *self, guint64 row_step, guint64 column_step) {
  for (gsize hole = 0; hole < self->n_holes; hole++) {
    guint64 end, pixel = find_hole(self, hole, &end) / self->colours;
    for (end = (end + self->colours - 1) / self->colours; pixel < end;) {
      const guint64 row = pixel / self->width, stop = MIN(end, (row + 1) * self->width);
      for (guint64 x = pixel % self->width / column_step;
           x <= (stop - 1) % self->width / column_step; x++)
        g_array_index(self->values, float, row / row_step * self->columns + x) = NAN;
      pixel = stop;
    }
  }
}

static void take_picture(Thumbnail *self) {
  const guint64 row_step = (self->height - 1) / MOST_SIDE + 1;
  const guint64 column_step = (self->width - 1) / MOST_SIDE + 1;
  self->kind = "picture";
  self->rows = (self->height - 1) / row_step + 1;
  self->columns = (self->width - 1) / column_step + 1;
  for (guint64 y = 0; y < self->height; y += row_step)
    for (guint64 x = 0; x < self->width; x += column_step)
      add(self, read_number(self, (y * self->width + x) * self->colours));
  mark_holes(self, row_step, column_step);
}

/* The greatest power among some bins, so that thinning out hides no tone. */
static float find_peak(const Thumbnail *self, guint64 first, guint64 end) {
  float peak = 0;
  for (guint64 bin = first; bin < end; bin++) {
    if (is_missing(self, bin))
      return NAN;
    const float real = read_number(self, self->type->is_complex ? 2 * bin : bin);
    const float imaginary = self->type->is_complex ? read_number(self, 2 * bin + 1) : 0;
    peak = fmaxf(peak, self->type->is_complex ? real * real + imaginary * imaginary : real);
  }
  return peak;
}

/* Where the first lane's @sample lies, as gst_daqiri_frame_get_lane_run() explains. */
static guint64 locate(guint64 sample, guint64 run, guint lanes) {
  return sample / run * lanes * run + sample % run;
}

static void take_spectra(Thumbnail *self, guint64 run, guint lanes) {
  const guint64 spectra = MAX(self->height / lanes, 1), width = self->width;
  self->kind = "spectra";
  self->rows = CLAMP(MOST_SAMPLES_READ / width, 1, MIN(spectra, MOST_ROWS));
  self->columns = MIN(width, MOST_BINS);
  for (guint64 row = 0; row < self->rows; row++) {
    const guint64 start = locate(row * spectra / self->rows * width, run, lanes) / width * width;
    for (guint64 x = 0; x < self->columns; x++)
      add(self, find_peak(self, start + x * width / self->columns,
                          start + (x + 1) * width / self->columns));
  }
}

/* Each row is a power of two of I/Q pairs, which the page transforms. */
static void take_signal(Thumbnail *self, guint64 run, guint lanes) {
  const guint64 length = dq_shape_samples(&self->type->shape) / lanes;
  const gboolean is_complex = self->type->is_complex;
  self->kind = "signal";
  self->columns = MIN((guint64)1 << (g_bit_storage(length) - 1), MOST_BINS);
  self->rows = MIN(length / self->columns, MOST_ROWS);
  for (guint64 row = 0; row < self->rows; row++)
    for (guint64 x = 0; x < self->columns; x++) {
      const guint64 sample = locate(row * (length / self->rows) + x, run, lanes);
      add(self, is_missing(self, sample) ? NAN : read_number(self, sample << is_complex));
      add(self, is_complex ? read_number(self, 2 * sample + 1) : 0);
    }
}

static gboolean take_samples(Thumbnail *self, GstDaqiriFrame *frame, gboolean is_power,
                             GError **error) {
  const DqFrameType *type = self->type;
  const guint64 *last = &type->shape.lengths[type->shape.axes - 1];
  const gboolean has_spectra = is_power || type->has_spectra || type->bin_width != 0;
  const gboolean has_colours = !has_spectra && type->shape.axes > 2 && *last <= MOST_COLOURS;
  const guint lanes = gst_daqiri_frame_get_n_lanes(frame);
  self->colours = has_colours ? *last : 1;
  self->width = has_colours ? last[-1] : *last;
  self->height = dq_shape_samples(&type->shape) / self->width / self->colours;
  if (!has_spectra && !type->is_complex && type->channels == 1 && self->height != lanes &&
      MIN(self->height, self->width) >= LEAST_SIDE) {
    take_picture(self);
    return TRUE;
  }
  const guint64 run = gst_daqiri_frame_get_lane_run(frame, error);
  if (run)
    (has_spectra ? take_spectra : take_signal)(self, run, lanes);
  return run != 0;
}

static GBytes *pack(JsonObject *header, const GArray *values) {
  g_autoptr(JsonNode) root = json_node_init_object(json_node_alloc(), header);
  g_autofree char *line = dq_json_to_text(root, FALSE);
  GString *body = g_string_append_c(g_string_new(line), '\n');
  if (values)
    g_string_append_len(body, values->data, (gssize)(values->len * sizeof(float)));
  return g_string_free_to_bytes(body);
}

static void describe(const Thumbnail *self, GstDaqiriFrame *frame, JsonObject *header) {
  const DqFrameType *type = self->type;
  g_autofree char *shape = dq_shape_to_text(&type->shape);
  json_object_set_string_member(header, "kind", self->kind);
  json_object_set_int_member(header, "rows", (gint64)self->rows);
  json_object_set_int_member(header, "columns", (gint64)self->columns);
  json_object_set_double_member(header, "aspect", (double)self->width / (double)self->height);
  json_object_set_string_member(header, "shape", shape);
  json_object_set_string_member(header, "format", type->format);
  json_object_set_boolean_member(header, "complex", type->is_complex);
  json_object_set_double_member(header, "rate", type->rate);
  json_object_set_double_member(header, "frequency", type->frequency);
  json_object_set_double_member(header, "bandwidth", type->bandwidth);
  json_object_set_double_member(header, "span", type->bin_width * (double)self->width);
  json_object_set_int_member(header, "index", (gint64)gst_daqiri_frame_get_index(frame));
  json_object_set_int_member(header, "time", gst_daqiri_frame_get_time(frame));
  json_object_set_int_member(header, "slots", gst_daqiri_frame_get_n_slots(frame));
  json_object_set_int_member(header, "missing", gst_daqiri_frame_get_n_missing(frame));
}

GBytes *thumbnail_new(GstDaqiriFrame *frame, gboolean is_power, GError **error) {
  gsize size, n_numbers;
  g_autofree guint64 *holes = gst_daqiri_frame_get_holes(frame, &n_numbers);
  g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(float));
  g_autoptr(JsonObject) header = json_object_new();
  Thumbnail self = {.type = frame->core.type,
                    .format = dq_number_format_of(frame->core.type->format),
                    .data = gst_daqiri_frame_get_data(frame, &size),
                    .holes = holes,
                    .n_holes = n_numbers / 2,
                    .values = values};
  if (!take_samples(&self, frame, is_power, error))
    return NULL;
  describe(&self, frame, header);
  return pack(header, values);
}

GBytes *thumbnail_new_failed(const GError *error) {
  g_autoptr(JsonObject) header = json_object_new();
  json_object_set_string_member(header, "error", error->message);
  return pack(header, NULL);
}
