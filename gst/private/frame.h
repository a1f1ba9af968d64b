/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The inside of the public frame. */
#pragma once

#include "daqiri/frame-writing.h"
#include "private/buffer-frame.h"

struct _GstDaqiriFrame {
  DqFrame core; /* It always has a type and an info. While it is writable, it shares neither. */
  GstClockTime pts;
  gboolean is_writable;
  gboolean has_unfenced_writes; /* Its address was given out after its fence was recorded. */
};

/* Reads @buffer by the caps of @reader. Errors here are the core's, and not yet GStreamer's. */
GstDaqiriFrame *gst_daqiri_frame_read(GstDaqiriFrameReader *reader, GstBuffer *buffer,
                                      GError **error);

/* Checks the caller's @n_axes and @lengths, and puts them into @shape. */
gboolean gst_daqiri_shape_init(DqShape *shape, const guint64 *lengths, guint n_axes,
                               GError **error);

/* The type that the arguments of gst_daqiri_frame_new_like() ask for. @like may be NULL. */
gboolean gst_daqiri_frame_type_init(DqFrameType *type, const GstDaqiriFrame *like,
                                    const char *format, gboolean is_complex, const guint64 *shape,
                                    guint n_axes, GError **error);

/* A writable frame of @type, which takes the memory of @core. @like may be NULL. */
GstDaqiriFrame *gst_daqiri_frame_adopt(DqFrame *core, const DqFrameType *type,
                                       const GstDaqiriFrame *like);
