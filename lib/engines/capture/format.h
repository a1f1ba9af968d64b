/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the two capture formats share. */
#pragma once

#include "base/clock.h"
#include "engines/capture/reader.h"

/* The size of pcap's file header. A pcapng file is longer. */
#define DQ_CAPTURE_HEADER 24
/* A record that claims more is taken for damage, so that it cannot use up the memory. */
#define DQ_CAPTURE_LARGEST_RECORD (16U << 20)

#define DQ_CAPTURE_CUT_SHORT "it ends inside a record"
#define DQ_CAPTURE_CUT_BY_ZEROS "zeros follow, as after a power cut, and nothing past them is read"

/* With DQ_CAPTURE_HEADER bytes available, each gives NULL unless those begin its format. */
DqCaptureReader *dq_capture_pcap_new(DqCaptureInput *input);
DqCaptureReader *dq_capture_pcapng_new(DqCaptureInput *input);

/* Sets @error, with a lower-case clause about the record at the input, and gives DQ_FAILED. */
DqStatus dq_capture_reader_fail(const DqCaptureReader *reader, GError **error, const char *format,
                                ...) G_GNUC_PRINTF(3, 4);

static inline DqStatus dq_capture_reader_cut(DqCaptureReader *reader, const char *clause) {
  reader->cut_off = clause;
  return DQ_END;
}

/* Makes @size bytes available. The file may end before the first of them, and nowhere else. */
static inline DqStatus dq_capture_reader_need(DqCaptureReader *reader, gsize size, GError **error) {
  const DqStatus status = dq_capture_input_need(reader->input, size, error);
  return status == DQ_END && reader->input->available
             ? dq_capture_reader_cut(reader, DQ_CAPTURE_CUT_SHORT)
             : status;
}

/* The numbers at @offset in what is available, in the file's byte order. */
static inline guint16 dq_capture_reader_u16(const DqCaptureReader *reader, gsize offset) {
  guint16 number;
  memcpy(&number, reader->input->data + offset, sizeof number);
  return reader->is_big_endian ? GUINT16_FROM_BE(number) : GUINT16_FROM_LE(number);
}

static inline guint32 dq_capture_reader_u32(const DqCaptureReader *reader, gsize offset) {
  guint32 number;
  memcpy(&number, reader->input->data + offset, sizeof number);
  return reader->is_big_endian ? GUINT32_FROM_BE(number) : GUINT32_FROM_LE(number);
}

static inline guint64 dq_capture_reader_u64(const DqCaptureReader *reader, gsize offset) {
  guint64 number;
  memcpy(&number, reader->input->data + offset, sizeof number);
  return reader->is_big_endian ? GUINT64_FROM_BE(number) : GUINT64_FROM_LE(number);
}
