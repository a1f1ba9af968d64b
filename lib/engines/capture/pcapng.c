/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* pcapng: blocks that begin with a type and a length, and end with that length again. Each section
 * has its own byte order and its own interfaces. Offsets here count from the start of a block. */
#include "engines/capture/format.h"

#define BLOCK_SECTION 0x0A0D0D0A
#define BLOCK_INTERFACE 1
#define BLOCK_OBSOLETE_PACKET 2
#define BLOCK_SIMPLE_PACKET 3
#define BLOCK_ENHANCED_PACKET 6
#define BYTE_ORDER_MAGIC 0x1A2B3C4D

/* The sizes of what comes before a block's frame or options. */
#define BLOCK_HEADER 8
#define SECTION_HEADER 24
#define INTERFACE_HEADER 16
#define SIMPLE_PACKET_HEADER 12
#define PACKET_HEADER 28
#define TRAILER 4

#define OPTION_HEADER 4
#define OPTION_END 0
#define OPTION_TIME_RESOLUTION 9
#define OPTION_TIME_OFFSET 14
#define RESOLUTION_IS_BINARY 0x80
#define DEFAULT_RESOLUTION 6

#define MOST_INTERFACES (1U << 20)

__extension__ typedef __int128 Wide;

typedef struct {
  guint link_type, snap_length;
  /* Nanoseconds are ticks * multiplier / divisor >> shift. */
  guint32 multiplier, shift;
  guint64 divisor;
  gint64 offset_seconds;
} Interface;

typedef struct {
  DqCaptureReader reader;
  GArray *interfaces; /* Those of the current section. */
  gint64 last_time;
  guint32 type, length; /* Of the current block. */
  gboolean is_skipping; /* Then the input is inside the block, @unskipped before its trailer. */
  gsize unskipped;
} Pcapng;

static guint32 u32_at(const Pcapng *self, gsize offset) {
  return dq_capture_reader_u32(&self->reader, offset);
}

/* A tick is 10^-N s, or 2^-N s if the top bit is set. */
static void set_resolution(Interface *interface, guint resolution) {
  const gboolean is_binary = resolution & RESOLUTION_IS_BINARY;
  interface->multiplier = DQ_SECOND;
  interface->divisor = 1;
  interface->shift = is_binary ? resolution - RESOLUTION_IS_BINARY : 0;
  for (guint i = 0; !is_binary && i < resolution; i++)
    if (interface->multiplier > 1)
      interface->multiplier /= 10;
    else if (!g_uint64_checked_mul(&interface->divisor, interface->divisor, 10))
      interface->divisor = G_MAXUINT64;
}

static gint64 to_time(const Interface *interface, guint64 ticks) {
  const gint64 second = DQ_SECOND;
  const Wide range = (Wide)second << 32;
  if (interface->divisor > 1)
    ticks /= interface->divisor;
  const Wide time = ((Wide)ticks * interface->multiplier >> interface->shift) +
                    (Wide)interface->offset_seconds * second;
  return (gint64)(G_LIKELY(time >= 0 && time < range) ? time : (time % range + range) % range);
}

static DqStatus read_interface_options(Pcapng *self, Interface *interface, GError **error) {
  DqCaptureReader *reader = &self->reader;
  const gsize end = self->length - TRAILER;
  for (gsize at = INTERFACE_HEADER; at < end;) {
    const guint code = dq_capture_reader_u16(reader, at);
    const guint size = dq_capture_reader_u16(reader, at + 2);
    const gsize value = at + OPTION_HEADER;
    if (code == OPTION_END)
      break;
    if (size > end - value || (code == OPTION_TIME_RESOLUTION && size != 1) ||
        (code == OPTION_TIME_OFFSET && size != 8))
      return dq_capture_reader_fail(reader, error, "option %u of an interface cannot have %u bytes",
                                    code, size);
    if (code == OPTION_TIME_RESOLUTION)
      set_resolution(interface, reader->input->data[value]);
    else if (code == OPTION_TIME_OFFSET)
      interface->offset_seconds = (gint64)dq_capture_reader_u64(reader, value);
    at = value + ((size + 3) & ~3U);
  }
  return DQ_OK;
}

static DqStatus read_interface(Pcapng *self, GError **error) {
  Interface interface = {.link_type = dq_capture_reader_u16(&self->reader, 8),
                         .snap_length = u32_at(self, 12)};
  if (self->interfaces->len == MOST_INTERFACES)
    return dq_capture_reader_fail(&self->reader, error, "a section has more than %u interfaces",
                                  MOST_INTERFACES);
  set_resolution(&interface, DEFAULT_RESOLUTION);
  const DqStatus status = read_interface_options(self, &interface, error);
  g_array_append_val(self->interfaces, interface);
  return status;
}

static DqStatus read_section(Pcapng *self, GError **error) {
  const guint major = dq_capture_reader_u16(&self->reader, 12);
  g_array_set_size(self->interfaces, 0);
  return major == 1
             ? DQ_OK
             : dq_capture_reader_fail(&self->reader, error,
                                      "a section has version %u of pcapng, and not 1", major);
}

static DqStatus read_packet(Pcapng *self, DqCaptureRecord *record, GError **error) {
  DqCaptureReader *reader = &self->reader;
  const gboolean is_simple = self->type == BLOCK_SIMPLE_PACKET;
  const guint header = is_simple ? SIMPLE_PACKET_HEADER : PACKET_HEADER;
  const guint32 number = self->type == BLOCK_ENHANCED_PACKET ? u32_at(self, 8)
                         : is_simple                         ? 0
                                                             : dq_capture_reader_u16(reader, 8);
  if (number >= self->interfaces->len)
    return dq_capture_reader_fail(
        reader, error, "a packet is from interface %u, which its section does not describe",
        number);
  const Interface *interface = &g_array_index(self->interfaces, Interface, number);
  const guint32 wire_size = u32_at(self, header - 4);
  const guint32 size = !is_simple               ? u32_at(self, 20)
                       : interface->snap_length ? MIN(wire_size, interface->snap_length)
                                                : wire_size;
  if (size > self->length - header - TRAILER)
    return dq_capture_reader_fail(reader, error, "a block of %u bytes claims a packet of %u",
                                  self->length, size);
  if (!is_simple)
    self->last_time = to_time(interface, (guint64)u32_at(self, 12) << 32 | u32_at(self, 16));
  *record = (DqCaptureRecord){.data = reader->input->data + header,
                              .size = size,
                              .wire_size = wire_size,
                              .link_type = interface->link_type,
                              .time = self->last_time,
                              .is_untimed = is_simple};
  reader->records++;
  return DQ_OK;
}

/* It is 0 for the blocks that say nothing about packets, which are skipped. */
static guint header_size(guint32 type) {
  switch (type) {
  case BLOCK_SECTION: return SECTION_HEADER;
  case BLOCK_INTERFACE: return INTERFACE_HEADER;
  case BLOCK_SIMPLE_PACKET: return SIMPLE_PACKET_HEADER;
  case BLOCK_OBSOLETE_PACKET:
  case BLOCK_ENHANCED_PACKET: return PACKET_HEADER;
  default: return 0;
  }
}

/* A section's type reads the same in both byte orders, and its magic tells which it has. */
static DqStatus read_byte_order(Pcapng *self, GError **error) {
  DqCaptureReader *reader = &self->reader;
  reader->is_big_endian = reader->input->data[BLOCK_HEADER] == BYTE_ORDER_MAGIC >> 24;
  const guint32 magic = u32_at(self, BLOCK_HEADER);
  if (magic == 0)
    return dq_capture_reader_cut(reader, DQ_CAPTURE_CUT_BY_ZEROS);
  return magic == BYTE_ORDER_MAGIC
             ? DQ_OK
             : dq_capture_reader_fail(reader, error, "a section does not tell its byte order");
}

static DqStatus read_block_header(Pcapng *self, GError **error) {
  DqCaptureReader *reader = &self->reader;
  DqStatus status = dq_capture_reader_need(reader, BLOCK_HEADER + TRAILER, error);
  if (status == DQ_OK && u32_at(self, 0) == BLOCK_SECTION)
    status = read_byte_order(self, error);
  if (status != DQ_OK)
    return status;
  self->type = u32_at(self, 0);
  self->length = u32_at(self, 4);
  const guint header = header_size(self->type);
  if (self->length == 0)
    return dq_capture_reader_cut(reader, DQ_CAPTURE_CUT_BY_ZEROS);
  if (self->length % 4 || self->length < MAX(header, BLOCK_HEADER) + TRAILER ||
      (header && self->length > DQ_CAPTURE_LARGEST_RECORD))
    return dq_capture_reader_fail(reader, error, "a block of type 0x%X cannot have %u bytes",
                                  self->type, self->length);
  self->is_skipping = header == 0;
  self->unskipped = self->length - TRAILER;
  return DQ_OK;
}

static DqStatus check_trailer(Pcapng *self, gsize offset, GError **error) {
  const guint32 length = u32_at(self, offset);
  if (G_LIKELY(length == self->length))
    return DQ_OK;
  return length == 0
             ? dq_capture_reader_cut(&self->reader, DQ_CAPTURE_CUT_BY_ZEROS)
             : dq_capture_reader_fail(&self->reader, error,
                                      "a block begins with a length of %u, and ends with one of %u",
                                      self->length, length);
}

/* Such a block can have any size, since it is never in memory as a whole. */
static DqStatus skip_block(Pcapng *self, GError **error) {
  DqCaptureInput *input = self->reader.input;
  DqStatus status = dq_capture_input_skip(input, &self->unskipped, error);
  if (status == DQ_OK)
    status = dq_capture_input_need(input, TRAILER, error);
  if (status != DQ_OK)
    return status == DQ_END ? dq_capture_reader_cut(&self->reader, DQ_CAPTURE_CUT_SHORT) : status;
  status = check_trailer(self, 0, error);
  dq_capture_input_consume(input, TRAILER);
  self->is_skipping = FALSE;
  return status;
}

static DqStatus read_block(Pcapng *self, DqCaptureRecord *record, GError **error) {
  DqStatus status = dq_capture_reader_need(&self->reader, self->length, error);
  if (status == DQ_OK)
    status = check_trailer(self, self->length - TRAILER, error);
  if (status != DQ_OK)
    return status;
  status = self->type == BLOCK_SECTION     ? read_section(self, error)
           : self->type == BLOCK_INTERFACE ? read_interface(self, error)
                                           : read_packet(self, record, error);
  dq_capture_input_consume(self->reader.input, self->length);
  return status;
}

static DqStatus next(DqCaptureReader *reader, DqCaptureRecord *record, GError **error) {
  Pcapng *self = (Pcapng *)reader;
  DqStatus status = DQ_OK;
  for (const guint64 before = reader->records; status == DQ_OK && reader->records == before;) {
    if (!self->is_skipping)
      status = read_block_header(self, error);
    if (status == DQ_OK)
      status = self->is_skipping ? skip_block(self, error) : read_block(self, record, error);
  }
  return status;
}

static void free_pcapng(DqCaptureReader *reader) {
  g_array_unref(((Pcapng *)reader)->interfaces);
  g_free(reader);
}

DqCaptureReader *dq_capture_pcapng_new(DqCaptureInput *input) {
  const DqCaptureReader reader = {.next = next, .free = free_pcapng, .input = input};
  if (dq_capture_reader_u32(&reader, 0) != BLOCK_SECTION)
    return NULL;
  Pcapng *self = g_new(Pcapng, 1);
  *self = (Pcapng){.reader = reader, .interfaces = g_array_new(FALSE, FALSE, sizeof(Interface))};
  return &self->reader;
}
