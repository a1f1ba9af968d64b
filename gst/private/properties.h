/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Properties that are plain members of an element, whose offset is the property's id.
 *
 * Numbers take their type's whole range, so that the core can refuse a wrong one with a bus error:
 * GObject would print a line and go on with the default. They change only while the element is
 * stopped, so the core reads them without a lock. */
#pragma once

#include "base/waker.h"
#include "private/stats.h"

/* Sets the defaults of the final class, @klass, and readies the element's @stats and its @waker, if
 * it has one. All are released with the element. */
void gst_daqiri_init_element(gpointer element, gpointer klass, GstDaqiriStats *stats,
                             const char *const *counters, DqWaker *waker);

/* As G_DEFINE_ABSTRACT_TYPE, but its instance_init() is told the final class. */
#define GST_DAQIRI_DEFINE_BASE(Name, prefix, parent)                                               \
  GType prefix##_get_type(void) {                                                                  \
    static gsize type;                                                                             \
    if (g_once_init_enter(&type))                                                                  \
      g_once_init_leave(&type, g_type_register_static_simple(                                      \
                                   parent, #Name, sizeof(Name##Class), class_init, sizeof(Name),   \
                                   instance_init, G_TYPE_FLAG_ABSTRACT));                          \
    return type;                                                                                   \
  }

void gst_daqiri_add_string(gpointer klass, guint offset, const char *name, const char *initial,
                           const char *blurb);
void gst_daqiri_add_boolean(gpointer klass, guint offset, const char *name, gboolean initial,
                            const char *blurb);
void gst_daqiri_add_int(gpointer klass, guint offset, const char *name, int initial,
                        const char *blurb);
void gst_daqiri_add_uint(gpointer klass, guint offset, const char *name, guint initial,
                         const char *blurb);
void gst_daqiri_add_uint64(gpointer klass, guint offset, const char *name, guint64 initial,
                           const char *blurb);
void gst_daqiri_add_double(gpointer klass, guint offset, const char *name, double initial,
                           const char *blurb);
/* The first of the static @values is the default. */
void gst_daqiri_add_enum(gpointer klass, guint offset, const char *name, const char *type_name,
                         const GEnumValue *values, const char *blurb);
/* Read-only, and valid from PAUSED on. */
void gst_daqiri_add_port(gpointer klass, guint offset);
/* The element itself sets the @member of the property @name. */
void gst_daqiri_publish_uint(gpointer element, guint *member, const char *name, guint value);
/* `stats` and `stats-interval-ms`, for the GstDaqiriStats at @offset. */
void gst_daqiri_add_stats(gpointer klass, guint offset);

/* Whether the application has set that property. */
gboolean gst_daqiri_was_given(gpointer object, GParamSpec *spec);
/* Sets it on the element's own account, or with NULL gives it its default. The element is stopped.
 * FALSE if it is not one of these. */
gboolean gst_daqiri_preset(gpointer object, GParamSpec *spec, const GValue *value);

/* Finds what is wrong with the element's settings on any machine, and opens nothing. */
typedef gboolean (*GstDaqiriCheck)(GstElement *element, GError **error);
void gst_daqiri_set_check(gpointer klass, GstDaqiriCheck check);
/* Other people's elements pass. */
gboolean gst_daqiri_check(GstElement *element, GError **error);
