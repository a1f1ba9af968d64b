/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "daqiri-caps.h"

GstCaps *gst_daqiri_caps_new_frames(const DqFormat *format, const DqLayout *layout) {
  g_autofree char *shape = dq_shape_to_text(&layout->shape);
  /* clang-format off */
  GstCaps *caps = gst_caps_new_simple(GST_DAQIRI_FRAME_CAPS,
      "format", G_TYPE_STRING, format->name,
      "complex", G_TYPE_BOOLEAN, format->complex_samples,
      "shape", G_TYPE_STRING, shape,
      "slots", G_TYPE_INT, (int)layout->slots,
      "slot-size", G_TYPE_INT, (int)layout->out_size[DQ_SLOT_FULL],
      "lanes", G_TYPE_INT, (int)layout->lanes,
      "lane-layout", G_TYPE_STRING, layout->planar ? "planar" : "interleaved", NULL);
  /* clang-format on */
  if (layout->first_place < layout->places)
    gst_caps_set_simple(caps, "first-size", G_TYPE_INT, (int)layout->out_size[DQ_SLOT_FIRST], NULL);
  if (format->sample_rate != 0)
    gst_caps_set_simple(caps, "rate", G_TYPE_DOUBLE, format->sample_rate, NULL);
  if (format->frequency != 0)
    gst_caps_set_simple(caps, "frequency", G_TYPE_DOUBLE, format->frequency, NULL);
  return caps;
}

GstCaps *gst_daqiri_caps_new_bytes(guint64 size, guint slot_size) {
  const DqLayout layout = {.shape = {1, {size}},
                           .slots = (size + slot_size - 1) / slot_size,
                           .out_size[DQ_SLOT_FULL] = slot_size,
                           .lanes = 1};
  return gst_daqiri_caps_new_frames(&(DqFormat){.name = "bytes"}, &layout);
}

void gst_daqiri_add_pad_template(gpointer klass, GstPadDirection direction, const char *caps) {
  g_autoptr(GstCaps) parsed = gst_caps_from_string(caps);
  gst_element_class_add_pad_template(klass,
                                     gst_pad_template_new(direction == GST_PAD_SRC ? "src" : "sink",
                                                          direction, GST_PAD_ALWAYS, parsed));
}
