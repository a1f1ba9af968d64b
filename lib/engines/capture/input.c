/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/capture/input.h"

/* It is small enough to stay in the processor's cache. */
#define LEAST_CAPACITY ((gsize)256 * 1024)

void dq_capture_input_clear(DqCaptureInput *input) {
  g_clear_pointer(&input->buffer, g_free);
}

static void make_room(DqCaptureInput *input, gsize size) {
  if (input->available && input->data != input->buffer)
    memmove(input->buffer, input->data, input->available);
  if (size > input->capacity) {
    input->capacity = MAX(size, LEAST_CAPACITY);
    input->buffer = g_realloc(input->buffer, input->capacity);
  }
  input->data = input->buffer;
}

DqStatus dq_capture_input_fill(DqCaptureInput *input, gsize size, GError **error) {
  make_room(input, size);
  while (input->available < size) {
    gsize count = 0;
    const DqStatus status = input->read(input->user_data, input->buffer + input->available,
                                        input->capacity - input->available, &count, error);
    if (status != DQ_OK)
      return status;
    input->available += count;
  }
  return DQ_OK;
}

DqStatus dq_capture_input_skip(DqCaptureInput *input, gsize *remaining, GError **error) {
  while (*remaining) {
    const DqStatus status = dq_capture_input_need(input, 1, error);
    if (status != DQ_OK)
      return status;
    const gsize count = MIN(*remaining, input->available);
    dq_capture_input_consume(input, count);
    *remaining -= count;
  }
  return DQ_OK;
}
