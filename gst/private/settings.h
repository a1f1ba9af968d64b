/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Giving an element the settings that a pipeline file has for it. */
#pragma once

#include "base/diagnostics.h"
#include "setup/items.h"

#include <gst/gst.h>

/* Whether it makes one of this project's elements. */
gboolean gst_daqiri_is_own_factory(GstElementFactory *factory);

/* A floating element with all settings of @item but its name and those of its children, or NULL.
 * @factory must be loaded. */
GstElement *gst_daqiri_create_element(GstElementFactory *factory, const DqItem *item,
                                      DqDiagnostics *diagnostics);

/* Applies the settings of the form CHILD::NAME, and takes them out of @item. Those whose child is
 * not there stay; or with @is_last, they are applied when it appears. */
void gst_daqiri_set_children(GstElement *element, DqItem *item, gboolean is_last,
                             DqDiagnostics *diagnostics);
