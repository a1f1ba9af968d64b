/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/experiment.h"

#include "base/text.h"
#include "formats/stream2/cbor-writer.h"
#include "formats/units.h"

#include <math.h>

#define ANGSTROM 1e-10
/* A photon's energy in eV, times its wavelength in angstroms. */
#define PLANCK_TIMES_LIGHT 12398.419843320026

typedef struct {
  DqExperiment *experiment;
  DqMetadata *metadata;
  GError *error; /* The first. */
} Reader;

static void refuse(Reader *self, const DqNode *map, const char *key, const char *wanted) {
  if (!self->error)
    dq_metadata_refuse(self->metadata, dq_node_peek(map, key), &self->error, "%s must be %s.", key,
                       wanted);
}

/* NaN if it is not given. A length may be in pixels, if those have a @pixel_size. */
static double read_quantity(Reader *self, const DqNode *map, const char *key, DqQuantityKind kind,
                            double pixel_size) {
  static const char *const wanted[] = {
      "a length with its unit, such as 75 um", "a time with its unit, such as 1 ms",
      "an energy with its unit, such as 12.4 keV", "an angle with its unit, such as 0.1 deg"};
  const DqNode *node = dq_node_peek(map, key);
  double number;
  if (!node)
    return NAN;
  const DqUnit *unit = dq_units_read_quantity(node, &number);
  if (unit && pixel_size != 0 && g_str_equal(unit->name, "pixel"))
    return number * pixel_size;
  if (unit && unit->kind == kind && (number > 0 || kind == DQ_ANGLE || pixel_size != 0))
    return number * unit->size;
  refuse(self, map, key, wanted[kind]);
  return NAN;
}

static gboolean read_count(Reader *self, const DqNode *map, const char *key, guint64 *count) {
  const DqNode *node = dq_node_peek(map, key);
  if (node && !(node->text && dq_text_to_number(node->text, G_MAXUINT64, count)))
    refuse(self, map, key, "a whole number");
  return node != NULL;
}

static GByteArray *add_key(Reader *self, const char *key) {
  self->experiment->count++;
  return dq_cbor_add_text(self->experiment->members, key);
}

static void add_real(Reader *self, const char *key, double value) {
  if (!isnan(value))
    dq_cbor_add_real(add_key(self, key), value);
}

static void add_text(Reader *self, const char *key, const char *text) {
  if (text)
    dq_cbor_add_text(add_key(self, key), text);
}

static void read_beam(Reader *self, const DqNode *beam) {
  const double wavelength =
      read_quantity(self, beam, "incident_wavelength", DQ_LENGTH, 0) / ANGSTROM;
  const double energy = read_quantity(self, beam, "incident_energy", DQ_ENERGY, 0);
  add_real(self, "incident_wavelength", wavelength);
  add_real(self, "incident_energy", isnan(energy) ? PLANCK_TIMES_LIGHT / wavelength : energy);
}

/* A detector gives its translation as the beam's centre in metres, and the negative distance. */
static void read_geometry(Reader *self, const DqNode *detector) {
  const double width = read_quantity(self, detector, "x_pixel_size", DQ_LENGTH, 0),
               height = read_quantity(self, detector, "y_pixel_size", DQ_LENGTH, 0),
               x = read_quantity(self, detector, "beam_center_x", DQ_LENGTH, width),
               y = read_quantity(self, detector, "beam_center_y", DQ_LENGTH, height),
               distance = read_quantity(self, detector, "distance", DQ_LENGTH, 0);
  if (isnan(x / width + y / height + distance) &&
      (dq_node_peek(detector, "distance") || dq_node_peek(detector, "beam_center_x") ||
       dq_node_peek(detector, "beam_center_y")))
    refuse(self, NULL, "The geometry",
           "whole: distance, beam_center_x, beam_center_y, x_pixel_size and y_pixel_size");
  add_real(self, "pixel_size_x", width);
  add_real(self, "pixel_size_y", height);
  if (isnan(distance))
    return;
  add_real(self, "beam_center_x", x / width);
  add_real(self, "beam_center_y", y / height);
  GByteArray *to = dq_cbor_begin_array(add_key(self, "detector_translation"), 3);
  dq_cbor_add_real(dq_cbor_add_real(dq_cbor_add_real(to, x), y), -distance);
}

static void read_detector(Reader *self, const DqNode *detector) {
  read_geometry(self, detector);
  add_real(self, "sensor_thickness",
           read_quantity(self, detector, "sensor_thickness", DQ_LENGTH, 0));
  add_real(self, "count_time", read_quantity(self, detector, "count_time", DQ_TIME, 0));
  add_real(self, "frame_time", read_quantity(self, detector, "frame_time", DQ_TIME, 0));
  add_text(self, "sensor_material", dq_node_text(detector, "sensor_material"));
  add_text(self, "detector_serial_number", dq_node_text(detector, "serial_number"));
  self->experiment->description = g_strdup(dq_node_text(detector, "description"));
  read_count(self, detector, "saturation_value", &self->experiment->saturation_value);
}

static void read_rotation(Reader *self, const DqNode *sample) {
  DqExperiment *to = self->experiment;
  const DqNode *rotation = dq_node_peek(sample, "rotation");
  to->rotates = rotation != NULL;
  to->start = read_quantity(self, rotation, "start", DQ_ANGLE, 0);
  to->increment = read_quantity(self, rotation, "increment", DQ_ANGLE, 0);
  to->has_first_index = read_count(self, rotation, "first_index", &to->first_index);
  if (rotation && isnan(to->start + to->increment))
    refuse(self, sample, "rotation", "written as {start: 0 deg, increment: 0.1 deg}");
}

gboolean dq_experiment_load(DqExperiment *experiment, const char *path, GError **error) {
  Reader reader = {.experiment = experiment, .metadata = dq_metadata_load(path, error)};
  if (!reader.metadata)
    return FALSE;
  const DqNode *instrument = dq_metadata_get(reader.metadata, "instrument");
  experiment->members = g_byte_array_new();
  read_beam(&reader, dq_node_peek(instrument, "beam"));
  read_detector(&reader, dq_node_peek(instrument, "detector"));
  read_rotation(&reader, dq_metadata_get(reader.metadata, "sample"));
  if (!instrument && !experiment->rotates)
    refuse(&reader, NULL, "The keys", "those of NXmx, below instrument and sample");
  dq_metadata_free(reader.metadata);
  if (reader.error)
    g_propagate_error(error, reader.error);
  return !reader.error;
}

void dq_experiment_clear(DqExperiment *self) {
  g_clear_pointer(&self->members, g_byte_array_unref);
  g_free(self->description);
  *self = (DqExperiment){0};
}
