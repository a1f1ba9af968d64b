/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Stream V2. The input is messages, each after its length in two bytes. */
#include "base/module.h"
#include "data/npy-header.h"
#include "data/validity.h"
#include "dsp/compress/lz4.h"
#include "formats/stream2/bad-pixels.h"
#include "formats/stream2/holes.h"
#include "formats/stream2/series-tracker.h"
#include "formats/stream2/table.h"
#include "formats/stream2/writer.h"
#include "fuzz.h"

#define LARGEST_FRAME 65536

/* In place of base/module.c: the one module that a target needs is linked in. */
gpointer dq_module_load(const char *scheme, const char *user, const char *symbol, GError **error) {
  g_assert_cmpstr(scheme, ==, "lz4");
  return (gpointer)&dq_lz4_calls;
}

/* What is forwarded must be read again as the same. */
static void check_forwarding(const DqFrame *frame, guint64 fill) {
  const DqStream2Settings settings = {.channel = "a"};
  DqStream2Numbering numbering = {.settings = &settings};
  DqFrame shared = dq_frame_share(frame);
  g_auto(DqFrame) again = {0};
  DqStream2Message message;
  DqStream2Pixels pixels;
  DqStream2Image *image = dq_stream2_numbering_add(&numbering, &shared, 0, NULL);
  g_autoptr(GByteArray) start = dq_stream2_write_start(image->series);
  g_autoptr(GByteArray) bytes = dq_stream2_write_image(image, fill, frame->size, 0);
  memcpy(bytes->data + bytes->len - frame->size, frame->data, frame->size);
  g_assert(dq_stream2_read_message(start->data, start->len, &message, NULL));
  g_assert(dq_stream2_read_message(bytes->data, bytes->len, &message, NULL));
  g_assert(dq_stream2_read_image(&message, NULL, LARGEST_FRAME, &again, &pixels, NULL));
  g_assert(dq_frame_type_equal(frame->type, again.type));
  g_assert_cmpmem(frame->info, dq_frame_info_size(frame->info), again.info,
                  dq_frame_info_size(again.info));
  g_assert_cmpuint(pixels.fill, ==, fill);
  dq_stream2_image_free(image);
  dq_stream2_numbering_clear(&numbering);
}

static void try_image(const DqStream2Message *message, const char *channel) {
  g_auto(DqFrame) frame = {0};
  DqStream2Pixels pixels;
  GError *error = NULL;
  if (!check_outcome(
          dq_stream2_read_image(message, channel, LARGEST_FRAME, &frame, &pixels, &error), &error))
    return;
  g_assert(frame.size > 0 && frame.size <= LARGEST_FRAME);
  g_assert_cmpuint(dq_frame_type_size(frame.type), ==, frame.size);
  check_mask(frame.info);
  g_autoptr(GArray) holes = dq_validity_get_holes(&frame);
  for (guint i = 0; i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    g_assert(hole.offset <= frame.size && hole.size <= frame.size - hole.offset);
  }
  g_autofree guint8 *data = frame.data = g_malloc(frame.size);
  if (!check_outcome(dq_stream2_decode(&pixels, data, frame.size, &error), &error))
    return;
  if (pixels.has_own_mask)
    dq_stream2_restore_holes(&frame, pixels.fill);
  else
    dq_bad_pixels_mark(&frame);
  check_mask(frame.info);
  check_forwarding(&frame, pixels.fill);
}

static void try_pixel_mask(const DqStream2Message *start) {
  DqStream2Table table;
  DqNpyHeader header;
  GError *error = NULL;
  if (!check_outcome(
          dq_stream2_read_table(start, DQ_STREAM2_PIXEL_MASK, NULL, LARGEST_FRAME, &table, &error),
          &error) ||
      !table.file)
    return;
  g_autoptr(GBytes) file = table.file;
  g_assert(dq_npy_read_header(g_bytes_get_data(file, NULL), g_bytes_get_size(file), &header, NULL));
  g_assert_cmpuint(header.start + dq_frame_type_size(&table.type), ==, g_bytes_get_size(file));
}

void fuzz_stream2(Input *input) {
  g_auto(DqReport) report;
  DqSeriesTracker tracker = {.report = &report};
  report_init(&report);
  while (input->left) {
    gsize size = take_number(input, 2);
    g_autofree guint8 *data = take_bytes(input, &size);
    DqStream2Message message;
    GError *error = NULL;
    if (!check_outcome(dq_stream2_read_message(data ? data : input->at, size, &message, &error),
                       &error))
      continue;
    if (message.kind == DQ_STREAM2_START)
      try_pixel_mask(&message);
    if (message.kind == DQ_STREAM2_IMAGE) {
      try_image(&message, NULL);
      try_image(&message, "b");
    }
    dq_series_tracker_add(&tracker, &message);
    /* No image before the first is awaited. */
    g_assert(tracker.front >= 64 || tracker.awaited >> tracker.front == 0);
  }
  dq_series_tracker_finish(&tracker, FALSE);
}
