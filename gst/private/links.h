/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The links of a pipeline file, made by gst-launch-1.0's rules. */
#pragma once

#include "base/diagnostics.h"
#include "setup/items.h"

#include <gst/gst.h>

/* @elements has, for each of @items, the element that it makes or refers to, or NULL. A link from a
 * pad that is not there yet is made when that appears. */
void gst_daqiri_link_items(const GPtrArray *items, const GPtrArray *elements,
                           DqDiagnostics *diagnostics);

/* Whether the item at @index is caps beside a `:`, which filter any number of links and so make no
 * one element. */
gboolean gst_daqiri_is_link_filter(const GPtrArray *items, guint index);

/* Whether @element has a template for source pads of that @presence. */
gboolean gst_daqiri_has_source_template(GstElement *element, GstPadPresence presence);
