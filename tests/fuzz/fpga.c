/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=fpga, from packets to frames. The input picks a ring, and then has steps. Each sends packets
 * of a sound stream, from any place in it, or else one that is damaged or made up. */
#include "base/big-endian.h"
#include "fuzz.h"
#include "hsb/validator.h"

#define QP 2
#define KEY 7
#define LARGEST_WRITE 1024

typedef struct {
  DqRdmaSettings settings;
  DqReport report;
  DqReceiveProtocol protocol;
  DqHsbValidator validator;
  DqTuple tuple;
  guint write_size, writes; /* Of a frame, without its trailer's. */
  guint32 first_psn, next;
  gboolean is_sound; /* All packets so far were the stream's own. */
} Link;

static guint8 sample_of(guint64 frame) {
  return 1 + frame % 127;
}

static void check_frame(const Link *link, const DqRdmaBuffer *buffer) {
  const DqFrameInfo *info = buffer->frame.info;
  g_assert_cmpuint(buffer->frame.size, <=, link->settings.frame_size);
  g_assert_cmpuint(info ? info->slots : 0, ==, dq_ring_slots(buffer->frame.size));
  if (info)
    check_mask(info);
  for (guint slot = 0; info && slot < info->slots; slot++) {
    const guint8 *bytes = buffer->frame.data + (gsize)slot * DQ_RING_UNIT;
    const gsize size = MIN(DQ_RING_UNIT, buffer->frame.data + buffer->frame.size - bytes);
    const gboolean is_filled = dq_frame_info_has(info, slot);
    g_assert(!memchr(bytes, UNWRITTEN, size));
    if (is_filled && !link->is_sound)
      continue;
    g_assert_cmpuint(bytes[0], ==, is_filled ? sample_of(info->index) : 0);
    g_assert(memcmp(bytes, bytes + 1, size - 1) == 0);
  }
}

static void take_frames(Link *link) {
  for (DqRdmaBuffer buffer; dq_assembly_take(link->validator.assembly, &buffer);
       dq_rdma_buffer_clear(&buffer))
    check_frame(link, &buffer);
}

static void pass_packet(Link *link, guint8 *bytes, gsize size) {
  DqRocePacket packet;
  GError *error = NULL;
  if (!link->is_sound && dq_roce_parse(bytes, size, &packet))
    for (guint8 *at = (guint8 *)packet.data;
         (at = memchr(at, UNWRITTEN, packet.data + packet.length - at));)
      *at = 0;
  const DqStatus status =
      dq_hsb_validator_pass(&link->validator, &link->tuple, (DqPacket){bytes, 1, size}, &error);
  g_assert(status == DQ_OK && !error);
  take_frames(link);
}

/* Packet @number of the stream, which the same number always gives. To free. */
static guint8 *make_packet(const Link *link, guint32 number, gsize *size) {
  const DqRing *ring = &link->protocol.ring;
  const guint frame = number / (link->writes + 1), part = number % (link->writes + 1);
  const guint32 psn = (link->first_psn + number) & DQ_PSN_MASK, page = frame % ring->count;
  const gboolean is_last = part == link->writes;
  const guint64 offset = is_last ? ring->trailer : (guint64)part * link->write_size;
  guint8 data[LARGEST_WRITE], head[DQ_ROCE_MOST_HEAD], tail[DQ_ROCE_MOST_TAIL];
  const DqRocePacket packet = {
      QP,
      psn,
      .has_immediate = is_last,
      ring->base + page * ring->stride + offset,
      KEY,
      .immediate = dq_ring_immediate(ring, page, psn),
      data,
      is_last ? DQ_RING_UNIT : MIN(link->write_size, dq_round_up(ring->frame_size, 8) - offset)};
  gsize sizes[2];
  memset(data, sample_of(frame), sizeof data);
  if (is_last) {
    dq_trailer_write(&(DqTrailer){psn, 1, ring->frame_size, frame}, data);
    memset(data + 36, 0, 12); /* The clock's time would make runs differ. */
  }
  dq_roce_wrap(&packet, &link->tuple, number, head, tail, sizes);
  guint8 *bytes = g_malloc(*size = sizes[0] + packet.length + sizes[1]);
  mempcpy(mempcpy(mempcpy(bytes, head, sizes[0]), data, packet.length), tail, sizes[1]);
  return bytes;
}

static void send_next(Link *link, guint at, guint8 damage) {
  gsize size;
  g_autofree guint8 *bytes = make_packet(link, link->next++, &size);
  bytes[at % size] ^= damage;
  pass_packet(link, bytes, size);
}

/* Any part of a write that takes several packets, which follows on from the packet before. */
static void send_part(Link *link, Input *input, guint opcode) {
  guint8 bytes[DQ_ROCE_MOST_HEAD + LARGEST_WRITE + 4] = {0x26 + opcode % 4}, *at = bytes + 4;
  const gsize length = 4 * take_number(input, 1);
  dq_put(&at, 4, QP);
  dq_put(&at, 4, (link->first_psn + link->next++) & DQ_PSN_MASK);
  if (opcode % 4 == 0) {
    dq_put(&at, 8, link->protocol.ring.base + 4 * take_number(input, 1));
    dq_put(&at, 4, KEY);
    dq_put(&at, 4, 4 * take_number(input, 1));
  } else if (opcode % 4 == 3) {
    dq_put(&at, 4, take_number(input, 1));
  }
  pass_packet(link, bytes, at - bytes + length + 4);
}

static void take_step(Link *link, Input *input) {
  const guint step = take_number(input, 1), amount = step / 8;
  link->is_sound &= step % 8 < 4;
  switch (step % 8) {
  case 0:
    for (guint i = 0; i <= amount; i++)
      send_next(link, 0, 0);
    break;
  case 1: link->next += amount + 1; break;
  case 2: link->next -= MIN(amount + 1, link->next); break;
  case 3: dq_assembly_flush(link->validator.assembly); break;
  case 4: {
    const guint at = take_number(input, 1);
    send_next(link, at, take_number(input, 1));
    break;
  }
  case 5: send_part(link, input, amount); break;
  case 6:
    link->tuple.source_port ^= amount & 1;
    link->next += take_number(input, 3);
    break;
  default: {
    gsize size = take_number(input, 1);
    g_autofree guint8 *bytes = take_bytes(input, &size);
    pass_packet(link, bytes, size);
  }
  }
}

void fuzz_fpga(Input *input) {
  static const guint frame_sizes[] = {512, 1, 128, 1000, 3000, 70000};
  static const guint write_sizes[] = {256, 128, 200, LARGEST_WRITE};
  static const guint32 first_psns[] = {1000, 0, DQ_PSN_MASK - 20};
  const guint flags = take_number(input, 1);
  Link link = {{.base_address = flags & 1 ? 1UL << 40 : 0,
                .page_bits = flags & 2 ? 8 : 12,
                .check_icrc = flags >> 2 & 1,
                .pool_size = DQ_MIB,
                .qp_number = QP,
                .rkey = KEY},
               .is_sound = TRUE};
  link.settings.frame_size = TAKE_ONE_OF(input, frame_sizes);
  link.settings.page_count = 2 + take_number(input, 1) % 7;
  link.write_size = TAKE_ONE_OF(input, write_sizes);
  link.writes = (link.settings.frame_size - 1) / link.write_size + 1;
  link.first_psn = TAKE_ONE_OF(input, first_psns);
  dq_address_parse(flags & 8 ? "2001:db8::1" : "192.0.2.1", &link.tuple.source);
  link.tuple.destination = link.tuple.source;
  report_init(&link.report);
  const gboolean is_open = dq_hsb_validator_init(&link.validator, &link.protocol, &link.settings,
                                                 DQ_HOST_MEMORY, &link.report, NULL);
  g_assert(is_open);
  link.validator.learns = flags >> 4 & 1;
  while (input->left)
    take_step(&link, input);
  dq_assembly_flush(link.validator.assembly);
  take_frames(&link);
  g_assert(!link.is_sound || link.report.unpublished[DQ_RDMA_DROPPED_CHECKSUM] == 0);
  dq_hsb_validator_clear(&link.validator);
  dq_report_clear(&link.report);
}
