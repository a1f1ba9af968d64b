/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* pcap and pcapng. The input is the size of the pieces that a pipe gives, and then the file. A pipe
 * must give the same as the whole file. A power cut may lose packets, and must change none. */
#include "base/clock.h"
#include "engines/capture/reader.h"
#include "fuzz.h"

#define SECTOR 512

typedef struct {
  Input bytes;
  gsize piece; /* 0 for a file. A pipe is quiet before each piece. */
  gboolean was_quiet;

  DqCaptureInput input;
  DqCaptureReader *reader;
} Source;

static DqStatus read_piece(gpointer user_data, guint8 *to, gsize size, gsize *count,
                           GError **error) {
  Source *source = user_data;
  source->was_quiet = source->piece && !source->was_quiet;
  if (source->was_quiet)
    return DQ_AGAIN;
  *count = source->piece ? MIN(size, source->piece) : size;
  g_autofree guint8 *bytes = take_bytes(&source->bytes, count);
  memcpy(to, bytes, *count);
  return *count ? DQ_OK : DQ_END;
}

static DqStatus read_record(Source *source, DqCaptureRecord *record) {
  GError *error = NULL;
  DqStatus status;
  source->input.read = read_piece;
  source->input.user_data = source;
  do {
    status = source->reader
                 ? DQ_OK
                 : dq_capture_reader_open(&source->input, "input", &source->reader, &error);
    if (status == DQ_OK)
      status = source->reader->next(source->reader, record, &error);
  } while (status == DQ_AGAIN);
  check_error(status != DQ_FAILED, &error);
  return status;
}

static void source_clear(Source *source) {
  if (source->reader)
    source->reader->free(source->reader);
  dq_capture_input_clear(&source->input);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Source, source_clear)

static void assert_same(const DqCaptureRecord *record, const DqCaptureRecord *other) {
  g_assert_cmpmem(record->data, record->size, other->data, other->size);
  g_assert_cmpuint(record->wire_size, ==, other->wire_size);
  g_assert_cmpuint(record->link_type, ==, other->link_type);
  g_assert_cmpint(record->time, ==, other->time);
}

/* Returns whether the capture is intact. */
static gboolean compare_with_pipe(Input bytes, gsize piece) {
  g_auto(Source) file = {.bytes = bytes}, pipe = {.bytes = bytes, .piece = piece};
  DqCaptureRecord record = {0}, other = {0};
  DqStatus status;
  while ((status = read_record(&file, &record)) == DQ_OK) {
    g_assert_cmpint(read_record(&pipe, &other), ==, DQ_OK);
    assert_same(&record, &other);
    /* The buffer is larger than the file, so the sanitizer would not see this. */
    g_assert(record.data >= file.input.buffer && record.data + record.size <= file.input.data);
    g_assert(record.time >= 0 && record.time < G_MAXUINT32 * DQ_SECOND * 2);
  }
  g_assert_cmpint(read_record(&pipe, &other), ==, status);
  if (status != DQ_END)
    return FALSE;
  g_assert_cmpstr(file.reader->cut_off, ==, pipe.reader->cut_off);
  g_assert(file.reader->cut_off || file.input.offset == bytes.left);
  return !file.reader->cut_off;
}

static void compare_with_power_cut(Input bytes, gsize stored) {
  const gsize size = bytes.left + SECTOR;
  g_autofree guint8 *torn = memcpy(g_malloc0(size), bytes.at, stored);
  g_auto(Source) file = {.bytes = bytes}, cut = {.bytes = {.at = torn, .left = size}};
  DqCaptureRecord record = {0}, other = {0};
  DqStatus status;
  while ((status = read_record(&cut, &other)) == DQ_OK) {
    g_assert_cmpint(read_record(&file, &record), ==, DQ_OK);
    assert_same(&record, &other);
  }
  g_assert(status == DQ_END && cut.reader->cut_off);
}

void fuzz_captures(Input *input) {
  const gsize piece = take_number(input, 1) + 1;
  if (!compare_with_pipe(*input, piece))
    return;
  for (gsize stored = SECTOR; stored < input->left; stored += SECTOR)
    compare_with_power_cut(*input, stored);
}
