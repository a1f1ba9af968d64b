/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* GstURIHandler for daqirisrc and daqirisink, on their `uri` property. */
#pragma once

#include <gst/gst.h>

/* For G_IMPLEMENT_INTERFACE(). */
void init_uri_handler(gpointer interface, gpointer data);
