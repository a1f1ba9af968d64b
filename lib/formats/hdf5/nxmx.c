/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The geometry is that of one flat module which faces the beam. In NeXus's frame the beam runs
 * along z and y points up, so the columns of an image run towards -x and its rows towards -y. */
#include "formats/hdf5/nxmx.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/hdf5/nexus-fields.h"

#define DETECTOR "/entry/instrument/detector"
#define START_TIME "/entry/start_time"
#define END_TIME "/entry/end_time_estimated"
#define TIME_LENGTH (sizeof "2026-03-01T12:00:00.000000Z")

typedef struct {
  double pixel[2], beam[2], distance; /* In metres. Each pair is x and y. */
} Geometry;

static const DqNode *find(const DqMetadata *metadata, const char *path) {
  g_auto(GStrv) keys = g_strsplit(path, "/", -1);
  const DqNode *node = metadata->root;
  for (GStrv key = keys; *key; key++)
    node = dq_node_peek(node, *key);
  return node;
}

static gboolean check_required(const DqMetadata *metadata, GError **error) {
  static const char *const required[] = {"source/name",
                                         "sample/name",
                                         "instrument/name",
                                         "instrument/beam/incident_wavelength",
                                         "instrument/detector/sensor_material",
                                         "instrument/detector/sensor_thickness",
                                         "instrument/detector/x_pixel_size",
                                         "instrument/detector/y_pixel_size",
                                         "instrument/detector/distance",
                                         "instrument/detector/beam_center_x",
                                         "instrument/detector/beam_center_y"};
  static const char *const derived[] = {
      "sample/depends_on", "sample/transformations", "instrument/detector/depends_on",
      "instrument/detector/transformations", "instrument/detector/module"};
  g_autoptr(GString) absent = g_string_new(NULL);
  for (guint i = 0; i < G_N_ELEMENTS(derived); i++)
    if (find(metadata, derived[i]))
      return dq_metadata_refuse(metadata, find(metadata, derived[i]), error,
                                "The sink writes %s itself. Leave it out.", derived[i]);
  for (guint i = 0; i < G_N_ELEMENTS(required); i++)
    if (!find(metadata, required[i]) || !find(metadata, required[i])->text)
      g_string_append_printf(absent, "%s%s", absent->len ? ", " : "", required[i]);
  return !absent->len ||
         dq_metadata_refuse(metadata, NULL, error,
                            "NXmx also needs %s. The manual's page on HDF5 has a whole example.",
                            absent->str);
}

/* A length may be in pixels, if those have a @pixel_size. */
static gboolean read_length(const DqMetadata *metadata, const char *path, double pixel_size,
                            double *metres, GError **error) {
  const DqNode *node = find(metadata, path);
  const DqUnit *unit = dq_units_read_quantity(node, metres);
  const gboolean is_in_pixels = unit && pixel_size && g_str_equal(unit->name, "pixel");
  if (!unit || node->is_quoted || (unit->kind != DQ_LENGTH && !is_in_pixels) ||
      (!pixel_size && *metres <= 0))
    return dq_metadata_refuse(
        metadata, node, error,
        "%s: %s is no length with its unit, such as %s. Write it without quotes.", path, node->text,
        pixel_size ? "512.5 pixel" : "0.075 mm or 0.98 angstrom");
  *metres *= is_in_pixels ? pixel_size : unit->size;
  return TRUE;
}

static gboolean read_geometry(const DqMetadata *metadata, Geometry *self, GError **error) {
  return check_required(metadata, error) &&
         read_length(metadata, "instrument/beam/incident_wavelength", 0, &(double){0}, error) &&
         read_length(metadata, "instrument/detector/sensor_thickness", 0, &(double){0}, error) &&
         read_length(metadata, "instrument/detector/distance", 0, &self->distance, error) &&
         read_length(metadata, "instrument/detector/x_pixel_size", 0, &self->pixel[0], error) &&
         read_length(metadata, "instrument/detector/y_pixel_size", 0, &self->pixel[1], error) &&
         read_length(metadata, "instrument/detector/beam_center_x", self->pixel[0], &self->beam[0],
                     error) &&
         read_length(metadata, "instrument/detector/beam_center_y", self->pixel[1], &self->beam[1],
                     error);
}

static gboolean read_angle(const DqNode *node, double *degrees) {
  const DqUnit *unit = dq_units_read_quantity(node, degrees);
  *degrees *= unit ? unit->size : 0;
  return unit && unit->kind == DQ_ANGLE;
}

/* Makes it a unit vector. */
static gboolean read_axis(const DqNode *list, double axis[3]) {
  const char *rest;
  for (guint i = 0; i < 3; i++)
    if (!dq_metadata_read_number(dq_node_at(list, i), &axis[i], &rest) || *rest)
      return FALSE;
  const double length = hypot(axis[0], hypot(axis[1], axis[2]));
  for (guint i = 0; i < 3 && length > 0; i++)
    axis[i] /= length;
  return length > 0 && !dq_node_at(list, 3);
}

gboolean dq_nxmx_read_rotation(const DqMetadata *metadata, DqRotation *rotation, GError **error) {
  const DqNode *map = find(metadata, "sample/rotation"), *first = dq_node_peek(map, "first_index");
  *rotation = (DqRotation){.has_first_index = first != NULL};
  if (!map || (read_angle(dq_node_peek(map, "start"), &rotation->start) &&
               read_angle(dq_node_peek(map, "increment"), &rotation->increment) &&
               read_axis(dq_node_peek(map, "axis"), (double[3]){0}) &&
               map->keys->len == 3U + rotation->has_first_index &&
               (!first || (first->text &&
                           dq_text_to_number(first->text, G_MAXUINT64, &rotation->first_index)))))
    return TRUE;
  return dq_metadata_refuse(metadata, map, error,
                            "A rotation is written as {start: 0 deg, increment: 0.1 deg, axis: "
                            "[-1, 0, 0]}, and may have a first_index too.");
}

static void describe_motion(hid_t field, const char *kind, const double vector[3],
                            const double offset[3], const char *after) {
  dq_hdf5_set_text(field, "transformation_type", kind);
  dq_hdf5_set_text(field, "units", g_str_equal(kind, "rotation") ? "deg" : "m");
  dq_hdf5_set_numbers(field, "vector", H5T_NATIVE_DOUBLE, vector, 3);
  dq_hdf5_set_numbers(field, "offset", H5T_NATIVE_DOUBLE, offset ? offset : (double[3]){0}, 3);
  dq_hdf5_set_text(field, "offset_units", "m");
  dq_hdf5_set_text(field, "depends_on", after);
}

static void add_translation(hid_t group, const char *name, double metres, const double vector[3],
                            const double offset[3], const char *after) {
  g_auto(DqId) field = dq_hdf5_add_numbers(group, name, H5T_NATIVE_DOUBLE, &metres, 0);
  describe_motion(field, "translation", vector, offset, after);
}

/* Readers trust the values between two limits, which must therefore leave out the fill value. */
static void add_limit(hid_t detector, const DqFrameType *type) {
  const gboolean is_signed = type->kind == DQ_SAMPLE_SIGNED;
  const char *name = is_signed ? "underload_value" : "saturation_value";
  const gint64 limit = is_signed ? -(G_MAXINT64 >> (64 - type->bits))
                                 : (gint64)MIN((G_MAXUINT64 >> (64 - type->bits)) - 1, G_MAXINT64);
  if (type->kind != DQ_SAMPLE_FLOAT && !dq_hdf5_has(detector, name))
    dq_id_clear(&(DqId){dq_hdf5_add_numbers(detector, name, H5T_NATIVE_INT64, &limit, 0)});
}

static void add_detector(hid_t entry, const Geometry *geometry, const DqFrameType *type) {
  static const char translation[] = DETECTOR "/transformations/translation",
                    corner[] = DETECTOR "/module/module_offset";
  g_auto(DqId) detector = H5Gopen2(entry, DETECTOR, H5P_DEFAULT);
  g_auto(DqId) motions = dq_hdf5_add_group(detector, "transformations", "NXtransformations");
  g_auto(DqId) module = dq_hdf5_add_group(detector, "module", "NXdetector_module");
  dq_id_clear(&(DqId){dq_hdf5_add_text(detector, "depends_on", translation)});
  dq_id_clear(
      &(DqId){dq_hdf5_add_numbers(module, "data_origin", H5T_NATIVE_INT64, (gint64[2]){0}, 2)});
  dq_id_clear(
      &(DqId){dq_hdf5_add_numbers(module, "data_size", H5T_NATIVE_INT64, type->shape.lengths, 2)});
  add_translation(motions, "translation", geometry->distance, (double[]){0, 0, 1}, NULL, ".");
  add_translation(module, "module_offset", 0, (double[]){1, 0, 0},
                  (double[]){geometry->beam[0], geometry->beam[1], 0}, translation);
  add_translation(module, "fast_pixel_direction", geometry->pixel[0], (double[]){-1, 0, 0}, NULL,
                  corner);
  add_translation(module, "slow_pixel_direction", geometry->pixel[1], (double[]){0, -1, 0}, NULL,
                  corner);
  add_limit(detector, type);
}

static void add_sample(hid_t entry, const DqMetadata *metadata) {
  double axis[3];
  const gboolean rotates = read_axis(find(metadata, "sample/rotation/axis"), axis);
  dq_id_clear(
      &(DqId){dq_hdf5_add_text(entry, "sample/depends_on", rotates ? DQ_ANGLES_PATH : ".")});
  if (!rotates)
    return;
  dq_id_clear(&(DqId){dq_hdf5_add_group(entry, "sample/transformations", "NXtransformations")});
  g_auto(DqId) angles = dq_hdf5_add_table(entry, DQ_ANGLES_PATH, H5T_NATIVE_DOUBLE, 0, NULL);
  describe_motion(angles, "rotation", axis, NULL, ".");
}

/* It has a fixed length, so that it can be written again in its place. */
static void write_time(hid_t file, const char *path, gint64 time) {
  g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(time / DQ_SECOND);
  g_autofree char *start = g_date_time_format(second, "%FT%T");
  char text[TIME_LENGTH] = {0};
  g_snprintf(text, sizeof text, "%s.%06ldZ", start, time % DQ_SECOND / DQ_MICROSECOND);
  g_auto(DqId) type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, sizeof text);
  g_auto(DqId) field = dq_hdf5_has(file, path) ? H5Dopen2(file, path, H5P_DEFAULT)
                                               : dq_hdf5_add_numbers(file, path, type, text, 0);
  H5Dwrite(field, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text);
}

/* NXmx needs a time even where the frames have none. */
static gint64 find_time(const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  return info->sensor_time >= 0 ? info->sensor_time : info->time ? info->time : dq_wall_time();
}

gboolean dq_nxmx_create(hid_t entry, const DqMetadata *metadata, const DqRecord *first,
                        GError **error) {
  const DqFrameType *type = first->frame.type;
  Geometry geometry;
  if (type->shape.axes != 2 || type->is_complex)
    return dq_refuse(
        error,
        "With metadata the file is NXmx, which holds real images of two axes, and these frames are "
        "%s. Set cudareorder's shape to ROWSxCOLUMNS, or add daqirimosaic.",
        first->caps);
  dq_id_clear(&(DqId){dq_hdf5_add_text(entry, "definition", "NXmx")});
  write_time(entry, START_TIME, find_time(first));
  write_time(entry, END_TIME, find_time(first));
  if (!read_geometry(metadata, &geometry, error) || !dq_nexus_add_fields(entry, metadata, error))
    return FALSE;
  add_detector(entry, &geometry, type);
  add_sample(entry, metadata);
  return TRUE;
}

void dq_nxmx_add_frames(hid_t file, guint64 first, const DqStoredFrame *frames, guint count) {
  if (count && dq_hdf5_has(file, END_TIME))
    write_time(file, END_TIME,
               find_time(&frames[count - 1].record) + frames[count - 1].record.duration);
  if (!dq_hdf5_has(file, DQ_ANGLES_PATH))
    return;
  g_auto(DqId) table = H5Dopen2(file, DQ_ANGLES_PATH, H5P_DEFAULT);
  g_autofree double *angles = g_new(double, count);
  for (guint i = 0; i < count; i++)
    angles[i] = frames[i].angle;
  dq_hdf5_write_rows(table, first, count, H5T_NATIVE_DOUBLE, angles);
}
