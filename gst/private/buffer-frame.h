/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading any buffer as a frame. */
#pragma once

#include "data/frame.h"

#include <gst/gst.h>

typedef enum {
  /* Device memory is downloaded. Without this, the frame is left where it lies. */
  GST_DAQIRI_READ_ON_HOST = 1,
  /* Caps that describe no frame are an error. Video whose rows are padded is copied without the
   * padding, so that the bytes are exactly the array that the frame's type describes. Without this,
   * the bytes are those of the buffer, and the frame has a type only if they fit one. */
  GST_DAQIRI_READ_AS_ARRAY = 2,
} GstDaqiriReadFlags;

/* The caps of a stream, and the type that was last read from them. Start it as zeros. */
typedef struct {
  GstCaps *caps;
  DqFrameType *type; /* For buffers of @size bytes. NULL if the caps describe none. */
  gsize size;
} GstDaqiriFrameReader;

/* @caps may be NULL, which also releases all that @reader holds. */
void gst_daqiri_frame_reader_set_caps(GstDaqiriFrameReader *reader, GstCaps *caps);

/* Fills the empty @frame, whose owner keeps the samples. Its info is NULL if the buffer has none,
 * as when a stock element made it. */
gboolean gst_daqiri_frame_reader_read(GstDaqiriFrameReader *reader, GstBuffer *buffer,
                                      GstDaqiriReadFlags flags, DqFrame *frame, GError **error);
