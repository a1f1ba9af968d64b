/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties that roceasrc and roceasink have in common. */
#pragma once

#include "rdma/settings.h"

#include <gst/gst.h>

/* For the DqRdmaSettings at @offset. */
void add_roce_properties(gpointer klass, guint offset);

/* Checks @settings, labels @report, and says which properties are set and mean nothing. */
gboolean settle_roce_properties(GstElement *element, DqRdmaSettings *settings, DqReport *report,
                                GError **error);
gboolean check_roce_properties(DqRdmaSettings settings, GError **error);
