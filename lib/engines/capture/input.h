/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bytes of a capture, buffered so that a whole record can be looked at in place. It never
 * seeks, so a pipe will do. One thread at a time. */
#pragma once

#include "base/status.h"

/* Reads up to @size bytes, and at least one for DQ_OK. DQ_AGAIN says that a pipe is quiet. */
typedef DqStatus (*DqCaptureReadFunc)(gpointer user_data, guint8 *to, gsize size, gsize *count,
                                      GError **error);

/* Start with only @read and @user_data. */
typedef struct {
  DqCaptureReadFunc read;
  gpointer user_data;

  const guint8 *data; /* The next byte. Filling may move it. */
  gsize available;
  guint64 offset; /* Of @data in the file. */

  guint8 *buffer;
  gsize capacity;
} DqCaptureInput;

void dq_capture_input_clear(DqCaptureInput *input);

/* The slow path of dq_capture_input_need(). */
DqStatus dq_capture_input_fill(DqCaptureInput *input, gsize size, GError **error);

/* Makes @size bytes available. With any status but DQ_OK, those that there are stay available. */
static inline DqStatus dq_capture_input_need(DqCaptureInput *input, gsize size, GError **error) {
  return G_LIKELY(input->available >= size) ? DQ_OK : dq_capture_input_fill(input, size, error);
}

/* Passes bytes that are available. They stay valid until more are needed. */
static inline void dq_capture_input_consume(DqCaptureInput *input, gsize size) {
  input->data += size;
  input->available -= size;
  input->offset += size;
}

/* Passes @remaining bytes without keeping them, and counts that down. */
DqStatus dq_capture_input_skip(DqCaptureInput *input, gsize *remaining, GError **error);
