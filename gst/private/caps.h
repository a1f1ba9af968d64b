/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The project's media types. docs/reference/buffers.md lists their fields. */
#pragma once

#include "data/type.h"

#include <gst/gst.h>

#define GST_DAQIRI_BURST_CAPS "application/x-daqiri-burst"
#define GST_DAQIRI_FRAME_CAPS "application/x-daqiri-frames"

GstCaps *gst_daqiri_caps_new_frames(const DqFrameType *type);
/* Of frames that are only bytes. */
GstCaps *gst_daqiri_caps_new_bytes(guint64 size, guint slot_size);
/* Adds the fields that give a mask its meaning. */
void gst_daqiri_caps_set_slots(GstCaps *caps, const DqFrameType *type);

/* From the project's caps or stock ones, for a frame of @size bytes. With 0, they give the size. */
gboolean gst_daqiri_caps_read(const GstCaps *caps, gsize size, DqFrameType *type, GError **error);
/* A DqTypeReader. */
gboolean gst_daqiri_caps_read_text(const char *text, gsize size, DqFrameType *type, GError **error);
/* A DqTypeWriter. */
char *gst_daqiri_caps_write_text(const DqFrameType *type);

/* Fixed caps of system memory, from text that is not trusted. NULL if it is none. */
GstCaps *gst_daqiri_caps_parse(const char *text);

/* Adds a pad template that is always there. */
void gst_daqiri_add_pad_template(gpointer klass, GstPadDirection direction, const char *caps);
