/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Classic pcap: a file header, and then a record header before each frame. */
#include "engines/capture/format.h"

#define MAGIC_MICROSECONDS 0xA1B2C3D4
#define MAGIC_NANOSECONDS 0xA1B23C4D
/* Some routers write this kind, whose record headers have 8 more bytes. */
#define MAGIC_MODIFIED 0xA1B2CD34
#define RECORD_HEADER 16
#define MODIFIED_RECORD_HEADER 24
/* Some writers state a snap length below what they store, so this much is always allowed. */
#define USUAL_SNAP_LENGTH 262144
/* A disk stores all of a sector or none of it. */
#define SECTOR 512

typedef struct {
  DqCaptureReader reader;
  guint record_header, largest_frame, link_type;
  gint64 tick;
  gboolean may_swap_sizes; /* Before version 2.4, a record's two sizes came in either order. */
} Pcap;

static gboolean is_zero(const guint8 *data, gsize size) {
  return size == 0 || (data[0] == 0 && memcmp(data, data + 1, size - 1) == 0);
}

/* Whether the record of @length bytes has only zeros from its last sector boundary on. */
static gboolean ends_in_zeros(const DqCaptureInput *input, gsize length) {
  const gsize tail = (input->offset + length - 1) % SECTOR + 1;
  return tail < length && is_zero(input->data + length - tail, tail);
}

/* The zeros at the end of a record are either its samples or sectors that a power cut kept from the
 * disk. Only what follows can tell: lost sectors leave no next header. */
static DqStatus check_zero_ending(Pcap *self, gsize length, const DqCaptureRecord *record,
                                  GError **error) {
  DqCaptureInput *input = self->reader.input;
  const DqStatus status = dq_capture_input_need(input, length + RECORD_HEADER, error);
  if (status != DQ_OK && status != DQ_END)
    return status;
  const gsize following = MIN(input->available - length, RECORD_HEADER);
  const gboolean is_torn =
      following ? is_zero(input->data + length, following) : record->wire_size == 0;
  return is_torn ? dq_capture_reader_cut(&self->reader, DQ_CAPTURE_CUT_BY_ZEROS) : DQ_OK;
}

static void read_record_header(const Pcap *self, DqCaptureRecord *record) {
  const DqCaptureReader *reader = &self->reader;
  const guint32 first = dq_capture_reader_u32(reader, 8),
                second = dq_capture_reader_u32(reader, 12);
  const gboolean is_swapped = self->may_swap_sizes && first > second;
  *record = (DqCaptureRecord){.size = is_swapped ? second : first,
                              .wire_size = is_swapped ? first : second,
                              .link_type = self->link_type,
                              .time = dq_capture_reader_u32(reader, 0) * DQ_SECOND +
                                      dq_capture_reader_u32(reader, 4) * self->tick};
}

static DqStatus next(DqCaptureReader *reader, DqCaptureRecord *record, GError **error) {
  Pcap *self = (Pcap *)reader;
  DqCaptureInput *input = reader->input;
  DqStatus status = dq_capture_reader_need(reader, self->record_header, error);
  if (status != DQ_OK)
    return status;
  read_record_header(self, record);
  if (G_UNLIKELY(record->size == 0) && is_zero(input->data, RECORD_HEADER))
    return dq_capture_reader_cut(reader, DQ_CAPTURE_CUT_BY_ZEROS);
  if (record->size > self->largest_frame)
    return dq_capture_reader_fail(reader, error, "a record claims %u bytes, and the limit is %u",
                                  record->size, self->largest_frame);
  const gsize length = self->record_header + record->size;
  status = dq_capture_reader_need(reader, length, error);
  if (status == DQ_OK && ends_in_zeros(input, length))
    status = check_zero_ending(self, length, record, error);
  if (status != DQ_OK)
    return status;
  record->data = input->data + self->record_header;
  dq_capture_input_consume(input, length);
  reader->records++;
  return DQ_OK;
}

static void free_pcap(DqCaptureReader *reader) {
  g_free(reader);
}

DqCaptureReader *dq_capture_pcap_new(DqCaptureInput *input) {
  const DqCaptureReader reader = {
      .next = next, .free = free_pcap, .input = input, .is_big_endian = input->data[0] == 0xA1};
  const guint32 magic = dq_capture_reader_u32(&reader, 0);
  if (magic != MAGIC_MICROSECONDS && magic != MAGIC_NANOSECONDS && magic != MAGIC_MODIFIED)
    return NULL;
  const guint32 snap_length = dq_capture_reader_u32(&reader, 16);
  Pcap *self = g_new(Pcap, 1);
  *self = (Pcap){.reader = reader,
                 .record_header = magic == MAGIC_MODIFIED ? MODIFIED_RECORD_HEADER : RECORD_HEADER,
                 .largest_frame = CLAMP(snap_length, USUAL_SNAP_LENGTH, DQ_CAPTURE_LARGEST_RECORD),
                 /* The upper bits describe the frame check sequence. */
                 .link_type = dq_capture_reader_u32(&reader, 20) & G_MAXUINT16,
                 .tick = magic == MAGIC_NANOSECONDS ? 1 : DQ_MICROSECOND,
                 .may_swap_sizes = dq_capture_reader_u16(&reader, 6) < 4};
  dq_capture_input_consume(input, DQ_CAPTURE_HEADER);
  return &self->reader;
}
