/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The ranges of numeric properties.
 *
 * A range is in the GParamSpec, where gst-inspect-1.0 shows it. GObject must not enforce it: for a
 * value out of range it would print a line and keep the old one, or with G_PARAM_LAX_VALIDATION
 * clamp it, and the element would then record with a setting that nobody chose. So these
 * specifications let every value through, and the element refuses a wrong one when it starts. */
#pragma once

#include <gst/gst.h>

/* A specification for an int, uint, uint64 or double with the @initial value. Its range is that of
 * its type. @name and @blurb are static. */
GParamSpec *gst_daqiri_number_spec_new(const char *name, const char *blurb, const GValue *initial,
                                       GParamFlags flags);

/* Takes an ordinary @spec. For a number it returns such a one with the same range, and otherwise
 * @spec itself. */
GParamSpec *gst_daqiri_spec_leave_range_to_element(GParamSpec *spec);

/* Narrows the range of such a property of @klass. Both limits are allowed values. */
void gst_daqiri_set_range(gpointer klass, const char *name, double min, double max);

/* Refuses a @value that is outside the range of @spec. Other kinds of property pass. */
gboolean gst_daqiri_check_value(GParamSpec *spec, const GValue *value, GError **error);
/* Does that for every property of @element. */
gboolean gst_daqiri_check_ranges(GstElement *element, GError **error);
