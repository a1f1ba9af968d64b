/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/capture/format.h"

DqStatus dq_capture_reader_fail(const DqCaptureReader *reader, GError **error, const char *format,
                                ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *clause = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  return dq_fail_status(
      error, DQ_ERROR_READ,
      "Cannot read \"%s\" past record %lu, at byte %lu: %s. If the file is damaged, copy "
      "it again or try pcapfix.",
      reader->path, reader->records, reader->input->offset, clause);
}

/* The program that unpacks the input, or NULL. */
static const char *find_compressor(const DqCaptureInput *input) {
  static const struct {
    const char *magic, *program;
  } compressors[] = {
      {.magic = "\x1F\x8B\x08", .program = "gzip"},
      {.magic = "\x28\xB5\x2F\xFD", .program = "zstd"},
      {.magic = "\xFD\x37zXZ", .program = "xz"},
      {.magic = "\x04\x22\x4D\x18", .program = "lz4"},
      {.magic = "BZh", .program = "bzip2"},
  };
  for (guint i = 0; i < G_N_ELEMENTS(compressors); i++) {
    const gsize size = strlen(compressors[i].magic);
    if (input->available >= size && memcmp(input->data, compressors[i].magic, size) == 0)
      return compressors[i].program;
  }
  return NULL;
}

static char *explain_refusal(const DqCaptureInput *input) {
  static const guint8 zeros[DQ_CAPTURE_HEADER];
  const char *compressor = find_compressor(input);
  if (compressor)
    return g_strdup_printf("it is compressed. Unpack it with `%s -d`, into a file or a pipe",
                           compressor);
  if (input->available < DQ_CAPTURE_HEADER)
    return g_strdup_printf("it has only %zu bytes, which is less than a capture's header. Check "
                           "what wrote it",
                           input->available);
  return g_strdup_printf(
      "it is neither pcap nor pcapng%s. Read a file of bare packets, such as a .vdif file, with "
      "`filesrc-gds location=FILE packet-size=BYTES` in place of this source, where BYTES includes "
      "each packet's own header. Read a recording with filesrc-gds alone",
      memcmp(input->data, zeros, sizeof zeros) == 0
          ? ", and begins with zeros, as when a power cut came before anything was stored"
          : "");
}

DqStatus dq_capture_reader_open(DqCaptureInput *input, const char *path, DqCaptureReader **reader,
                                GError **error) {
  const DqStatus status = dq_capture_input_need(input, DQ_CAPTURE_HEADER, error);
  if (status != DQ_OK && status != DQ_END)
    return status;
  *reader = status == DQ_OK ? dq_capture_pcap_new(input) : NULL;
  if (status == DQ_OK && !*reader)
    *reader = dq_capture_pcapng_new(input);
  if (*reader) {
    (*reader)->path = path;
    return DQ_OK;
  }
  g_autofree char *reason = explain_refusal(input);
  return dq_fail_status(error, DQ_ERROR_READ, "Cannot read \"%s\" as a capture: %s.", path, reason);
}
