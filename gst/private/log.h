/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* GStreamer's debug log. Each element has a category with the name of its factory, such as
 * `cudareorder`. What belongs to no element goes to the category `daqiri`. */
#pragma once

#include <gst/gst.h>

/* Directs the core's log there. It may be called any number of times. */
void gst_daqiri_log_init(void);

/* Gives elements of @type the category @name, whose description is the element's. */
void gst_daqiri_log_register(GType type, const char *name);

/* The category of @element, which may be NULL. */
GstDebugCategory *gst_daqiri_log_category(gpointer element);

/* As GST_INFO_OBJECT() and GST_DEBUG_OBJECT(), in the category of @element. */
#define GST_DAQIRI_INFO(element, ...)                                                              \
  GST_CAT_INFO_OBJECT(gst_daqiri_log_category(element), element, __VA_ARGS__)
#define GST_DAQIRI_DEBUG(element, ...)                                                             \
  GST_CAT_DEBUG_OBJECT(gst_daqiri_log_category(element), element, __VA_ARGS__)
