/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading messages, of which no byte is trusted. An error with the code DQ_ERROR_READ says that the
 * message is malformed, and any other that no message of its kind could be read. */
#pragma once

#include "formats/stream2/cbor-reader.h"
#include "formats/stream2/stream2.h"

#define DQ_STREAM2_UNKNOWN G_MAXUINT64

typedef enum { DQ_STREAM2_START, DQ_STREAM2_IMAGE, DQ_STREAM2_END } DqStream2Kind;

/* It borrows the bytes that it was read from. */
typedef struct {
  DqStream2Kind kind;
  DqCbor map;
  guint64 series_id;
  char unique_id[DQ_STREAM2_MAX_NAME + 1];
  guint64 image_id;
  guint64 images; /* Of the whole series, as a start or an end says, or DQ_STREAM2_UNKNOWN. */
} DqStream2Message;

gboolean dq_stream2_read_message(const guint8 *data, gsize size, DqStream2Message *message,
                                 GError **error);

typedef enum { DQ_STREAM2_PLAIN, DQ_STREAM2_BSLZ4, DQ_STREAM2_LZ4 } DqStream2Coding;

/* Where the pixels of an image lie in its message. */
typedef struct {
  guint count;
  struct DqStream2Channel {
    DqCbor name, bytes;
    DqStream2Coding coding;
    guint element_size;
  } channels[DQ_STREAM2_MAX_CHANNELS];
  gboolean has_own_mask; /* It is from a daqirizmqsink, which has told its holes. */
  guint64 fill;          /* What those held. */
} DqStream2Pixels;

/* Finds the arrays in a map of channels, and gives their @type. See the next function. */
gboolean dq_stream2_read_arrays(DqCbor map, const char *channel, gsize largest, DqFrameType *type,
                                DqStream2Pixels *pixels, GError **error);

/* Gives the empty @frame the type, the info and the size of an image, which is at most @largest. It
 * takes the channel of that name, or with NULL all of them as a first axis. The frame's time of
 * arrival is 0 unless the message tells it. Clear @frame whether or not this succeeds. */
gboolean dq_stream2_read_image(const DqStream2Message *message, const char *channel, gsize largest,
                               DqFrame *frame, DqStream2Pixels *pixels, GError **error);
/* Writes the @size bytes of that frame. */
gboolean dq_stream2_decode(const DqStream2Pixels *pixels, guint8 *to, gsize size, GError **error);
