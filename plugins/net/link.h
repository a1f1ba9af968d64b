/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties that daqirisrc and daqirisink have in common. */
#pragma once

#include "base/report.h"
#include "net/settings.h"

#include <gst/gst.h>

/* For the DqLinkSettings at @offset. */
void add_link_properties(gpointer klass, guint offset);

/* Those of them that roceasrc and roceasink have too. */
void add_connection_properties(gpointer klass, guint offset);

/* `pool-size`, which daqirisrc and daqiripack have. */
void add_pool_size_property(gpointer klass, guint offset);

/* Says that the property has no effect @where, if the element has it and it is set. */
void report_unused_property(GstElement *element, const char *name, const char *where,
                            DqReport *report);
/* Says which of the element's properties are set and mean nothing to the engine of @uri. */
void report_unused_properties(GstElement *element, const char *uri, DqReport *report);
