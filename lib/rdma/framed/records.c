/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/framed/records.h"

#include "base/big-endian.h"
#include "rdma/framed/sensor-part.h"

#define BUFFER_SIZE 68
#define FRAME_SIZE 20
#define BURST_SIZE 4
#define PACKET_SIZE 16
#define END_SIZE 8
#define GRANT_SIZE 20
#define STATE_SIZE 25
#define MAX_TEXT 1024

enum { BYTES, FRAME, BURST };
enum { DISCONT = 1, HARDWARE_TIME = 2, RENUMBERED = 4, SENSOR_PART = 8 };

static gsize mask_words(guint64 slots) {
  return (slots + 63) / 64;
}

static gsize frame_size(const DqControlRecord *record) {
  const DqFrameInfo *info = record->buffer.frame.info;
  return FRAME_SIZE + mask_words(info->slots) * 8 +
         (record->has_sensor_part ? dq_sensor_part_size(info) : 0);
}

static gsize body_size(const DqControlRecord *record) {
  const DqRdmaBuffer *buffer = &record->buffer;
  switch (record->type) {
  case DQ_CONTROL_RECORD_BUFFER:
    return BUFFER_SIZE + (buffer->caps ? strlen(buffer->caps) : 0) +
           (buffer->burst        ? BURST_SIZE + (gsize)buffer->burst->count * PACKET_SIZE
            : buffer->frame.info ? frame_size(record)
                                 : 0);
  case DQ_CONTROL_RECORD_GRANT: return GRANT_SIZE;
  case DQ_CONTROL_RECORD_STATE: return STATE_SIZE;
  case DQ_CONTROL_RECORD_ERROR: return MIN(strlen(record->text), MAX_TEXT);
  default: return END_SIZE;
  }
}

static void write_buffer(const DqControlRecord *record, guint8 *at) {
  const DqRdmaBuffer *buffer = &record->buffer;
  const guint64 words[] = {buffer->frame.size,    buffer->pts,    buffer->dts,
                           buffer->duration,      buffer->offset, buffer->offset_end,
                           record->extent.address};
  const gsize caps = buffer->caps ? strlen(buffer->caps) : 0;
  for (guint i = 0; i < G_N_ELEMENTS(words); i++)
    dq_put(&at, 8, words[i]);
  dq_put(&at, 4, record->extent.rkey);
  dq_put(&at, 4, buffer->flags);
  dq_put(&at, 4, caps);
  if (caps)
    at = mempcpy(at, buffer->caps, caps);
  if (buffer->burst) {
    dq_put(&at, 4, buffer->burst->count);
    for (guint i = 0; i < buffer->burst->count; i++) {
      const DqPacket *packet = &buffer->burst->packets[i];
      dq_put(&at, 8, packet->time);
      dq_put(&at, 4, packet->length);
      dq_put(&at, 2, packet->header_length);
      dq_put(&at, 2, packet->flow);
    }
  } else if (buffer->frame.info) {
    dq_put(&at, 8, buffer->frame.info->index);
    dq_put(&at, 8, buffer->frame.info->time);
    dq_put(&at, 4, buffer->frame.info->slots);
    for (gsize i = 0; i < mask_words(buffer->frame.info->slots); i++)
      dq_put(&at, 8, buffer->frame.info->mask[i]);
    if (record->has_sensor_part)
      dq_sensor_part_write(buffer->frame.info, at);
  }
}

void dq_control_record_write(const DqControlRecord *record, GByteArray *out) {
  const DqRdmaBuffer *buffer = &record->buffer;
  const gsize size = body_size(record), start = out->len;
  g_byte_array_set_size(out, start + DQ_CONTROL_RECORD_HEAD + size);
  guint8 *at = out->data + start;
  dq_put(&at, 1, record->type);
  dq_put(&at, 1, buffer->burst ? BURST : buffer->frame.info ? FRAME : BYTES);
  dq_put(&at, 2,
         (buffer->discont ? DISCONT : 0) | (record->has_sensor_part ? SENSOR_PART : 0) |
             (buffer->burst && buffer->burst->hardware_time ? HARDWARE_TIME : 0) |
             (buffer->frame.info && buffer->frame.info->is_renumbered ? RENUMBERED : 0));
  dq_put(&at, 4, size);
  if (record->type == DQ_CONTROL_RECORD_BUFFER) {
    write_buffer(record, at);
  } else if (record->type == DQ_CONTROL_RECORD_GRANT) {
    dq_put(&at, 8, record->extent.address);
    dq_put(&at, 8, record->extent.size);
    dq_put(&at, 4, record->extent.rkey);
  } else if (record->type == DQ_CONTROL_RECORD_STATE) {
    dq_put(&at, 8, record->state.credits);
    dq_put(&at, 8, record->state.landed);
    dq_put(&at, 8, record->state.taken);
    dq_put(&at, 1, record->state.ended);
  } else if (record->type == DQ_CONTROL_RECORD_END) {
    dq_put(&at, 8, record->count);
  } else if (size) {
    memcpy(at, record->text, size);
  }
}

/* These return what is wrong, or NULL. */

/* Far from where sums of times would overflow. */
static gboolean is_time(guint64 time) {
  return time <= G_MAXINT64 / 2;
}

static const char *read_frame(DqControlRecord *record, const guint8 *at, gsize size) {
  DqRdmaBuffer *buffer = &record->buffer;
  if (size < FRAME_SIZE)
    return "a frame without its description";
  const guint64 index = dq_get(&at, 8), time = dq_get(&at, 8), slots = dq_get(&at, 4);
  const gsize used = FRAME_SIZE + mask_words(slots) * 8;
  if (slots > buffer->frame.size || size < used || (size > used && !record->has_sensor_part))
    return "a mask that does not fit its frame";
  DqFrameInfo *info = buffer->frame.info = dq_frame_info_new(slots);
  info->index = index;
  info->time = (gint64)time;
  for (gsize i = 0; i < mask_words(slots); i++) {
    info->mask[i] = dq_get(&at, 8) & (slots - i * 64 < 64 ? (1UL << slots % 64) - 1 : G_MAXUINT64);
    info->missing -= __builtin_popcountl(info->mask[i]);
  }
  if (!is_time(time))
    return "a time out of range";
  return record->has_sensor_part ? dq_sensor_part_read(&buffer->frame.info, at, size - used) : NULL;
}

static const char *read_burst(DqRdmaBuffer *buffer, const guint8 *at, gsize size) {
  const guint64 count = size < BURST_SIZE ? 0 : dq_get(&at, 4);
  if (count == 0 || count > DQ_MAX_BURST || size != BURST_SIZE + count * PACKET_SIZE)
    return "a burst with a wrong number of packets";
  buffer->burst = dq_burst_new(count);

  while (!dq_burst_is_full(buffer->burst)) {
    DqPacket packet = {.time = (gint64)dq_get(&at, 8)};
    packet.length = dq_get(&at, 4);
    packet.header_length = dq_get(&at, 2);
    packet.flow = dq_get(&at, 2);
    if (!is_time(packet.time))
      return "a time out of range";
    dq_burst_add(buffer->burst, packet);
  }
  return buffer->burst->bytes == buffer->frame.size ? NULL
                                                    : "packets that do not add up to their burst";
}

static const char *read_buffer(DqControlRecord *record, guint kind, const guint8 *at, gsize size) {
  DqRdmaBuffer *buffer = &record->buffer;
  guint64 *const words[] = {&record->extent.size,   &buffer->pts,    &buffer->dts,
                            &buffer->duration,      &buffer->offset, &buffer->offset_end,
                            &record->extent.address};
  if (size < BUFFER_SIZE)
    return "a buffer without its description";
  for (guint i = 0; i < G_N_ELEMENTS(words); i++)
    *words[i] = dq_get(&at, 8);
  buffer->frame.size = record->extent.size;
  record->extent.rkey = dq_get(&at, 4);
  buffer->flags = dq_get(&at, 4);
  const gsize caps = dq_get(&at, 4);
  size -= BUFFER_SIZE;
  if (caps > MIN(size, DQ_MAX_CAPS) || !g_utf8_validate_len((const char *)at, caps, NULL))
    return "caps that are too long, or no text";
  buffer->caps = caps ? g_ref_string_new_len((const char *)at, (gssize)caps) : NULL;
  return kind == FRAME                   ? read_frame(record, at + caps, size - caps)
         : kind == BURST                 ? read_burst(buffer, at + caps, size - caps)
         : kind == BYTES && size == caps ? NULL
                                         : "a buffer of an unknown kind";
}

/* The peer's text goes to a terminal, so it keeps no control character. */
static char *read_text(const guint8 *at, gsize size) {
  char *text = g_strndup((const char *)at, MIN(size, MAX_TEXT));
  for (char *letter = text; *letter; letter++)
    *letter = g_ascii_isprint(*letter) ? *letter : '?';
  return text;
}

static const char *read_body(DqControlRecord *record, guint kind, const guint8 *at, gsize size) {
  if (record->type == DQ_CONTROL_RECORD_BUFFER)
    return read_buffer(record, kind, at, size);
  if (record->type == DQ_CONTROL_RECORD_ERROR) {
    record->text = read_text(at, size);
  } else if (record->type == DQ_CONTROL_RECORD_GRANT && size == GRANT_SIZE) {
    record->extent.address = dq_get(&at, 8);
    record->extent.size = dq_get(&at, 8);
    record->extent.rkey = dq_get(&at, 4);
  } else if (record->type == DQ_CONTROL_RECORD_STATE && size == STATE_SIZE) {
    record->state.credits = dq_get(&at, 8);
    record->state.landed = dq_get(&at, 8);
    record->state.taken = dq_get(&at, 8);
    record->state.ended = dq_get(&at, 1) != 0;
  } else if (record->type == DQ_CONTROL_RECORD_END && size == END_SIZE) {
    record->count = dq_get(&at, 8);
  } else {
    return "a record of an unknown type or a wrong length";
  }
  return NULL;
}

DqStatus dq_control_record_read(const guint8 *at, gsize size, DqControlRecord *record,
                                const char **problem) {
  *record = (DqControlRecord){.buffer = DQ_RDMA_BUFFER_INIT};
  if (size < DQ_CONTROL_RECORD_HEAD)
    return DQ_AGAIN;
  record->type = dq_get(&at, 1);
  const guint kind = dq_get(&at, 1), flags = dq_get(&at, 2);
  const gsize body = dq_get(&at, 4);
  record->has_sensor_part = (flags & SENSOR_PART) != 0;
  record->length = DQ_CONTROL_RECORD_HEAD + body;
  if (record->length <= DQ_MAX_RECORD && record->length > size)
    return DQ_AGAIN;
  *problem = record->length > DQ_MAX_RECORD ? "a record that is too long"
                                            : read_body(record, kind, at, body);
  record->buffer.discont = (flags & DISCONT) != 0;
  if (record->buffer.burst)
    record->buffer.burst->hardware_time = (flags & HARDWARE_TIME) != 0;
  if (record->buffer.frame.info)
    record->buffer.frame.info->is_renumbered = (flags & RENUMBERED) != 0;
  return *problem ? DQ_FAILED : DQ_OK;
}

void dq_control_record_clear(DqControlRecord *record) {
  dq_rdma_buffer_clear(&record->buffer);
  g_clear_pointer(&record->text, g_free);
}
