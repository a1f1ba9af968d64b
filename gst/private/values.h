/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From text to an element's property, refusing all that GObject would only warn about. */
#pragma once

#include "base/diagnostics.h"
#include "setup/items.h"

#include <gst/gst.h>

/* Whether @text is safe for GStreamer's parser, which recurses at each bracket without a limit. */
gboolean gst_daqiri_has_few_brackets(const char *text);

/* Returns the property that @setting names, and reads its text into the unset @value. After an
 * error it returns NULL. @owner is the element's name, for the messages. */
GParamSpec *gst_daqiri_read_value(GObjectClass *klass, const char *owner, const DqSetting *setting,
                                  GValue *value, DqDiagnostics *diagnostics);
