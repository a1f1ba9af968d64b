/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Pipelines from files. */
#pragma once

#include <gst/gst.h>

G_BEGIN_DECLS

/**
 * gst_daqiri_pipeline_load:
 * @path: (type filename): a .pipeline file, or if it ends in .yaml or .yml, DAQIRI's configuration
 * @variables: (array zero-terminated=1) (nullable): `NAME=VALUE`, which come before the environment
 * @notes: (out) (optional) (nullable): return location for lines about what has no effect, or NULL
 * @error: return location for a GST_RESOURCE_ERROR, which has a line for each fault
 *
 * Makes the elements, links them and checks their settings. No device, capture or recording is
 * opened. Call gst_init() first.
 *
 * Returns: (transfer full) (nullable): the pipeline, in the NULL state
 */
GstElement *gst_daqiri_pipeline_load(const char *path, const char *const *variables, char **notes,
                                     GError **error);

G_END_DECLS
