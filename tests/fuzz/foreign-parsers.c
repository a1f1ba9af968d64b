/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* These parsers of GStreamer 1.22 and JSON-GLib 1.6 may leak and log as they refuse a text. The
 * linker sends their calls here, where neither counts. */
#include "fuzz.h"

#include <gst/gst.h>
#include <json-glib/json-glib.h>
#include <sanitizer/lsan_interface.h>

gboolean is_in_foreign_parser;

#define WRAP(Result, name, parameters, ...)                                                        \
  Result __real_##name parameters;                                                                 \
  Result __wrap_##name parameters;                                                                 \
  Result __wrap_##name parameters {                                                                \
    __lsan_disable();                                                                              \
    is_in_foreign_parser = TRUE;                                                                   \
    Result result = __real_##name(__VA_ARGS__);                                                    \
    is_in_foreign_parser = FALSE;                                                                  \
    __lsan_enable();                                                                               \
    return result;                                                                                 \
  }

WRAP(JsonNode *, json_from_string, (const char *text, GError **error), text, error)
WRAP(GstCaps *, gst_caps_from_string, (const char *text), text)
WRAP(gboolean, gst_value_deserialize_with_pspec, (GValue * to, const char *text, GParamSpec *spec),
     to, text, spec)
WRAP(GstElement *, gst_parse_bin_from_description_full,
     (const char *text, gboolean ghosts, GstParseContext *context, GstParseFlags flags,
      GError **error),
     text, ghosts, context, flags, error)
