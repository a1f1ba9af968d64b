/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/caps.h"

#include "private/media.h"

#include <math.h>

/* GStreamer's parser recurses at each, with no limit. */
#define MOST_BRACKETS 256

void gst_daqiri_caps_set_slots(GstCaps *caps, const DqFrameType *type) {
  /* clang-format off */
  gst_caps_set_simple(caps,
      "slots", G_TYPE_INT, (int)type->slots,
      "slot-size", G_TYPE_INT, (int)type->slot_size,
      "lanes", G_TYPE_INT, (int)type->lanes,
      "lane-layout", G_TYPE_STRING, type->planar ? "planar" : "interleaved", NULL);
  /* clang-format on */
  if (type->first_size)
    gst_caps_set_simple(caps, "first-size", G_TYPE_INT, (int)type->first_size, NULL);
  if (type->run_size)
    gst_caps_set_simple(caps, "run-size", G_TYPE_INT, (int)type->run_size, NULL);
}

GstCaps *gst_daqiri_caps_new_frames(const DqFrameType *type) {
  g_autofree char *shape = dq_shape_to_text(&type->shape);
  /* clang-format off */
  GstCaps *caps = gst_caps_new_simple(GST_DAQIRI_FRAME_CAPS,
      "format", G_TYPE_STRING, type->format,
      "complex", G_TYPE_BOOLEAN, type->is_complex,
      "shape", G_TYPE_STRING, shape, NULL);
  /* clang-format on */
  gst_daqiri_caps_set_slots(caps, type);
  if (type->has_spectra)
    gst_caps_set_simple(caps, "spectra", G_TYPE_BOOLEAN, TRUE, NULL);
  if (type->bin_width != 0)
    gst_caps_set_simple(caps, "bin-width", G_TYPE_DOUBLE, type->bin_width, "bandwidth",
                        G_TYPE_DOUBLE, type->bandwidth, "spectrum-period", G_TYPE_DOUBLE,
                        type->spectrum_period, NULL);
  if (type->channels > 1)
    gst_caps_set_simple(caps, "channels", G_TYPE_INT, (int)type->channels, NULL);
  if (type->rate != 0)
    gst_caps_set_simple(caps, "rate", G_TYPE_DOUBLE, type->rate, NULL);
  if (type->frequency != 0)
    gst_caps_set_simple(caps, "frequency", G_TYPE_DOUBLE, type->frequency, NULL);
  return caps;
}

GstCaps *gst_daqiri_caps_new_bytes(guint64 size, guint slot_size) {
  DqFrameType type;
  dq_frame_type_init(&type, "bytes");
  type.shape = (DqShape){1, {size}};
  type.slots = (size + slot_size - 1) / slot_size;
  type.slot_size = slot_size;
  return gst_daqiri_caps_new_frames(&type);
}

static guint read_count(const GstStructure *fields, const char *name, int least) {
  int value = 0;
  gst_structure_get_int(fields, name, &value);
  return MAX(value, least);
}

static gboolean read_own(const GstStructure *fields, DqFrameType *type) {
  const char *format = gst_structure_get_string(fields, "format");
  const char *shape = gst_structure_get_string(fields, "shape");
  if (!format || !shape || !dq_frame_type_init(type, format) ||
      !dq_shape_parse(&type->shape, shape, NULL))
    return FALSE;
  type->channels = read_count(fields, "channels", 1);
  gst_structure_get_boolean(fields, "complex", &type->is_complex);
  gst_structure_get_boolean(fields, "spectra", &type->has_spectra);
  gst_structure_get_double(fields, "rate", &type->rate);
  gst_structure_get_double(fields, "frequency", &type->frequency);
  gst_structure_get_double(fields, "bin-width", &type->bin_width);
  gst_structure_get_double(fields, "bandwidth", &type->bandwidth);
  gst_structure_get_double(fields, "spectrum-period", &type->spectrum_period);
  return type->shape.axes && type->spectrum_period >= 0 &&
         isfinite(type->bin_width + type->bandwidth + type->spectrum_period) && type->rate >= 0 &&
         isfinite(type->rate) && isfinite(type->frequency);
}

gboolean gst_daqiri_caps_read(const GstCaps *caps, gsize size, DqFrameType *type, GError **error) {
  const GstStructure *fields =
      caps && gst_caps_get_size(caps) ? gst_caps_get_structure(caps, 0) : NULL;
  if (fields && (gst_structure_has_name(fields, GST_DAQIRI_FRAME_CAPS)
                     ? read_own(fields, type)
                     : gst_daqiri_media_read(fields, size, type))) {
    type->slots = read_count(fields, "slots", 0);
    type->slot_size = read_count(fields, "slot-size", 0);
    type->first_size = read_count(fields, "first-size", 0);
    type->run_size = read_count(fields, "run-size", 0);
    type->lanes = read_count(fields, "lanes", 1);
    type->planar = g_strcmp0(gst_structure_get_string(fields, "lane-layout"), "planar") == 0;
    const guint64 own_size = dq_frame_type_size(type);
    if (own_size && (!size || own_size == size) &&
        dq_shape_samples(&type->shape) % ((guint64)type->lanes * type->channels) == 0)
      return TRUE;
  }
  if (!error)
    return FALSE;
  g_autofree char *text = caps ? gst_caps_to_string(caps) : g_strdup("none");
  return dq_refuse(error,
                   "The caps (%.300s) do not describe a frame of %zu bytes. Frames come from "
                   "cudareorder, filesrc-gds or roceasrc.",
                   text, size);
}

gboolean gst_daqiri_caps_read_text(const char *text, gsize size, DqFrameType *type,
                                   GError **error) {
  g_autoptr(GstCaps) caps = gst_daqiri_caps_parse(text);
  return gst_daqiri_caps_read(caps, size, type, error);
}

char *gst_daqiri_caps_write_text(const DqFrameType *type) {
  g_autoptr(GstCaps) caps = gst_daqiri_caps_new_frames(type);
  return gst_caps_to_string(caps);
}

GstCaps *gst_daqiri_caps_parse(const char *text) {
  guint brackets = 0;
  for (const char *letter = text; *letter; letter++)
    brackets += strchr("[{<", *letter) != NULL;
  g_autoptr(GstCaps) caps = *text && brackets <= MOST_BRACKETS ? gst_caps_from_string(text) : NULL;
  if (!caps || !gst_caps_is_fixed(caps))
    return NULL;
  gst_caps_set_features(caps, 0, NULL);
  return g_steal_pointer(&caps);
}

void gst_daqiri_add_pad_template(gpointer klass, GstPadDirection direction, const char *caps) {
  g_autoptr(GstCaps) parsed = gst_caps_from_string(caps);
  gst_element_class_add_pad_template(klass,
                                     gst_pad_template_new(direction == GST_PAD_SRC ? "src" : "sink",
                                                          direction, GST_PAD_ALWAYS, parsed));
}
