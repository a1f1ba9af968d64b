/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The packet records of a pcap or pcapng file, in order. No byte is trusted. One thread at a time.
 */
#pragma once

#include "engines/capture/input.h"

typedef struct {
  const guint8 *data; /* Valid until the next call. */
  guint size;         /* What the capture holds of the frame. */
  guint wire_size;
  guint link_type; /* One of the formats' LINKTYPE_ numbers. */
  /* In nanoseconds since 1970. It wraps in the year 2106, as in pcap, so differences always fit. */
  gint64 time;
  gboolean is_untimed; /* Then @time is that of the packet before, or 0. */
} DqCaptureRecord;

/* Each format extends it. */
typedef struct DqCaptureReader DqCaptureReader;
struct DqCaptureReader {
  /* After DQ_AGAIN, call it again once there is input. DQ_END and DQ_FAILED are final. */
  DqStatus (*next)(DqCaptureReader *reader, DqCaptureRecord *record, GError **error);
  void (*free)(DqCaptureReader *reader);
  DqCaptureInput *input;
  const char *path;
  gboolean is_big_endian;
  guint64 records;     /* How many it has given. */
  const char *cut_off; /* After DQ_END: a clause that says how the file is cut off, or NULL. */
};

/* Finds the format, and gives @reader with DQ_OK. After DQ_AGAIN, call it again once there is
 * input. The reader borrows @input and @path, which is for messages. */
DqStatus dq_capture_reader_open(DqCaptureInput *input, const char *path, DqCaptureReader **reader,
                                GError **error);
