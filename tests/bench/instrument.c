/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "bench/instrument.h"

#include "base/clock.h"
#include "bench/bench.h"

#define BURST 1024
#define LOSS 0.01
/* Packets are shuffled in groups of so many, which do not keep to frames or bursts. */
#define GROUP 63
#define PERIOD 10
/* Where a packet's samples have its number, so that no two laps are alike. */
#define STAMP 16

static guint lanes_an_input(const Instrument *self) {
  return self->lanes / self->inputs;
}

/* The first group stays whole and in order, so that a stream's first frame begins with n = 0. */
static void draw_order(Instrument *self) {
  const guint count = self->lap_length * lanes_an_input(self);
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  self->order = g_new0(guint, count);
  self->positions = memset(g_new(int, count), -1, count * sizeof(int));
  for (guint number = 0; number < count; number++) {
    const guint at = self->sent;
    if (at >= GROUP && g_rand_double(random) < LOSS)
      continue;
    const guint other =
        at < GROUP ? at : (guint)g_rand_int_range(random, (int)(at - at % GROUP), (int)at + 1);
    self->order[self->sent++] = self->order[other];
    self->order[other] = number;
  }
  for (guint i = 0; i < self->sent; i++)
    self->positions[self->order[i]] = (int)i;
}

void instrument_init(Instrument *self) {
  const gboolean is_on_device = self->memory.kind == DQ_MEMORY_DEVICE;
  DqMemory host = self->memory;
  host.kind = is_on_device ? DQ_MEMORY_PINNED : host.kind;
  self->lap_length = (self->size > 2048  ? 1 << 16
                      : self->size > 512 ? 1 << 19
                                         : 1 << 20) /
                     self->lanes;
  self->stride = dq_round_up(self->header + self->size + self->trailer, 64);
  draw_order(self);
  const gsize size = self->stride * self->sent * self->inputs;
  self->host = dq_region_new(host, size, NULL);
  self->device = is_on_device ? dq_region_new(self->memory, size, NULL) : NULL;
  g_assert_true(self->host && (self->device || !is_on_device));
  fill_with_noise(self->host->data, size);
  for (gsize at = 0; at < size; at += self->stride)
    memset(self->host->data + at, 0, self->header);
}

static void write_field(const HeaderField *each, guint8 *packet, guint lane, guint64 n) {
  const DqField field = each->field;
  guint64 value = each->is_of_lane ? lane : n;
  value = each->divisor > 1 ? value / each->divisor : value;
  value = (each->modulus ? value % each->modulus : value) * each->factor;
  value = (each->denominator > 1 ? value / each->denominator : value) + each->constant;
  value = each->wrap ? value % each->wrap : value;
  const guint64 mask = dq_field_max(field) << field.low, bits = value << field.low & mask;
  for (guint i = 0; i < field.bytes; i++) {
    guint8 *byte = packet + field.offset + (field.big_endian ? field.bytes - 1 - i : i);
    *byte = (*byte & ~(mask >> 8 * i)) | bits >> 8 * i;
  }
}

void instrument_write_lap(Instrument *self, guint lap) {
  const guint lanes = lanes_an_input(self);
  guint8 *packet = self->host->data;
  self->lap = lap;
  for (guint input = 0; input < self->inputs; input++)
    for (guint i = 0; i < self->sent; i++, packet += self->stride) {
      const guint64 n = (guint64)lap * self->lap_length + self->order[i] / lanes;
      const guint lane = input * lanes + self->order[i] % lanes;
      __builtin_prefetch(packet + 16 * self->stride, 1);
      memcpy(packet + self->header + STAMP, &n, sizeof n);
      for (const HeaderField *field = (const HeaderField *)self->fields->data;
           field < (const HeaderField *)self->fields->data + self->fields->len; field++)
        if (field->factor || !lap)
          write_field(field, packet, lane, n);
    }
  if (!self->device)
    return;
  g_autoptr(DqStream) stream = dq_stream_new(self->memory.gpu, NULL);
  dq_stream_copy(stream, self->device->data, self->host->data, packet - self->host->data);
  g_assert_true(dq_stream_finish(stream, NULL));
}

DqBurst *instrument_describe(const Instrument *self, guint input, guint first) {
  const gsize stride = self->stride, offset = ((gsize)input * self->sent + first) * stride;
  const guint count = MIN(BURST, self->sent - first);
  DqBurst *burst = dq_burst_new_for(count, self->device ? self->memory.gpu : NULL);
  burst->region = self->device ? self->device : self->host;
  burst->memory = self->memory;
  DqPacket *const packets = burst->packets;
  DqPacket packet = {.data = burst->region->data + offset,
                     .time = DQ_SECOND + ((gint64)self->lap * self->sent + first) * PERIOD,
                     .length = self->header + self->size + self->trailer,
                     .header_length = DQ_PLAIN_IPV4_HEADERS,
                     .sender = 1};
  for (guint i = 0; i < count; i++, packet.data += stride, packet.time += PERIOD)
    packets[i] = packet;
  burst->count = count;
  burst->bytes = (gsize)count * packet.length;
  if (self->has_heads) {
    const guint8 **heads = burst->heads = g_new(const guint8 *, count),
                 *head = self->host->data + offset;
    burst->head_size = G_MAXUINT;
    for (guint i = 0; i < count; i++)
      heads[i] = head + i * stride;
  }
  return burst;
}

const guint8 *instrument_samples(const Instrument *self, guint lane, guint64 n) {
  const guint lanes = lanes_an_input(self);
  g_assert_cmpuint(n / self->lap_length, ==, self->lap);
  const int position = self->positions[n % self->lap_length * lanes + lane % lanes];
  return position < 0 ? NULL
                      : self->host->data + self->header +
                            ((gsize)(lane / lanes) * self->sent + position) * self->stride;
}
