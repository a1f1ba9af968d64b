/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/log.h"

#include "base/log.h"

static GstDebugCategory *common;

static GQuark category_quark(void) {
  return g_quark_from_static_string("daqiri-debug-category");
}

GstDebugCategory *gst_daqiri_log_category(gpointer element) {
  GstDebugCategory *own =
      element ? g_type_get_qdata(G_OBJECT_TYPE(element), category_quark()) : NULL;
  gst_daqiri_log_init();
  return own ? own : common;
}

static void write_message(gpointer element, DqLogLevel level, DqLogSource source,
                          const char *format, va_list arguments) {
  GstDebugCategory *category = gst_daqiri_log_category(element);
  if ((GstDebugLevel)level <= gst_debug_category_get_threshold(category))
    gst_debug_log_valist(category, (GstDebugLevel)level, source.file, source.function, source.line,
                         element, format, arguments);
}

void gst_daqiri_log_init(void) {
  static gsize is_done;
  if (g_once_init_enter(&is_done)) {
    GST_DEBUG_CATEGORY_INIT(common, "daqiri", 0, "What all gst-daqiri elements share");
    dq_log_set_hook(write_message);
    g_once_init_leave(&is_done, TRUE);
  }
}

void gst_daqiri_log_register(GType type, const char *name) {
  GstElementClass *klass = g_type_class_ref(type);
  GstDebugCategory *category = NULL;
  gst_daqiri_log_init();
  GST_DEBUG_CATEGORY_INIT(category, name, 0,
                          gst_element_class_get_metadata(klass, GST_ELEMENT_METADATA_LONGNAME));
  g_type_set_qdata(type, category_quark(), category);
  g_type_class_unref(klass);
}
