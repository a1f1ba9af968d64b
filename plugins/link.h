/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties that daqirisrc and daqirisink have in common. */
#pragma once

#include "base/report.h"
#include "engines/settings.h"

#include <gst/gst.h>

/* For the DqLinkSettings at @offset. */
void add_link_properties(gpointer klass, guint offset);

/* Says which of the element's properties are set and mean nothing to the engine of @uri. */
void report_unused_properties(GstElement *element, const char *uri, DqReport *report);
