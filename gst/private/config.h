/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties by which an element takes its settings from a DAQIRI YAML file. */
#pragma once

#include "setup/yaml/config.h"

#include <gst/gst.h>

typedef struct {
  char *path, *name;
} GstDaqiriConfig;

/* `config`, and `interface` or `reorder`, for the GstDaqiriConfig at @offset. */
void gst_daqiri_add_config(gpointer klass, guint offset, DqPartKind kind);

/* Sets each property that the application has not set, as the file says or else to its default.
 * @notes, if not NULL, gets text to free or NULL. Elements without `config` pass. */
gboolean gst_daqiri_config_apply(GstElement *element, char **notes, GError **error);
/* Calls that in the changes of state up to PAUSED, and posts the notes or the error. */
gboolean gst_daqiri_config_follow(GstElement *element, GstStateChange change);
