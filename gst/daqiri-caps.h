/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The project's media types. docs/buffers.md lists their fields. */
#pragma once

#include "reorder/layout.h"

#include <gst/gst.h>

#define GST_DAQIRI_BURST_CAPS "application/x-daqiri-burst"
#define GST_DAQIRI_FRAME_CAPS "application/x-daqiri-frames"

GstCaps *gst_daqiri_caps_new_frames(const DqFormat *format, const DqLayout *layout);
/* Of frames that are only bytes. */
GstCaps *gst_daqiri_caps_new_bytes(guint64 size, guint slot_size);

/* Adds a pad template that is always there. */
void gst_daqiri_add_pad_template(gpointer klass, GstPadDirection direction, const char *caps);
