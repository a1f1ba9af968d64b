/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* DECTRIS's Stream V2, in which each message is a map in CBOR. docs/reference/zeromq.md says what
 * the messages hold. These files read and write them, and know no socket. */
#pragma once

#include "data/frame.h"

#define DQ_TAG_DATE 0
#define DQ_TAG_ARRAY 40 /* Its axes, slowest first, and a typed array. */
#define DQ_TAG_CBOR 55799
#define DQ_TAG_COMPRESSED 56500

/* The key in `user_data` of what only this project reads. */
#define DQ_STREAM2_OWN_KEY "gst-daqiri"

#define DQ_STREAM2_MAX_FRAME DQ_GIB
#define DQ_STREAM2_MAX_CHANNELS 16
#define DQ_STREAM2_MAX_NAME 256 /* The bytes of a channel's name, or of a series' unique id. */
#define DQ_STREAM2_MAX_TEXT 65536
#define DQ_STREAM2_MAX_IMAGES ((guint64)1 << 48)

/* The header value with which the frames of a detector begin. */
#define DQ_STREAM2_SERIES_FIELD "series"

/* Whether the frame is a detector's image, whose index counts from 0 in each series. */
static inline gboolean dq_stream2_is_detector_image(const DqFrameInfo *info) {
  return info->fields && !info->is_renumbered &&
         g_str_equal(dq_frame_info_field_name(info, 0), DQ_STREAM2_SERIES_FIELD);
}

/* The tag of a typed array (RFC 8746) with the numbers of @type, or 0 if there is none. */
guint64 dq_stream2_find_tag(const DqFrameType *type);
/* The reverse, as dq_frame_type_init(). */
gboolean dq_stream2_init_type(DqFrameType *type, guint64 tag);
