/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From text to an element's property, refusing all that GObject would only warn about. */
#pragma once

#include "base/diagnostics.h"
#include "setup/items.h"

#include <gst/gst.h>

/* The property that @setting names, with an unset @value set for it; or NULL. @owner is a name. */
GParamSpec *gst_daqiri_read_value(GObjectClass *klass, const char *owner, const DqSetting *setting,
                                  GValue *value, DqDiagnostics *diagnostics);
