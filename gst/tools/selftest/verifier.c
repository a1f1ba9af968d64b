/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/verifier.h"

#include "base/clock.h"
#include "base/lock.h"
#include "sensor/pattern.h"

#define HEADER (SMALLEST_PACKET - DQ_PATTERN_HEADER)
#define DAMAGE_REMEDY                                                                              \
  "Do not record over this link. Try another cable, port and slot, and report this output."

void verifier_init(Verifier *self, guint streams, guint probe_size) {
  *self = (Verifier){.token = g_random_int(),
                     .streams = streams,
                     .probe_size = probe_size,
                     .packet_size = probe_size,
                     .seen = g_malloc0(MAX_PACKETS / 8),
                     .progress = g_array_new(FALSE, FALSE, sizeof(Progress))};
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
}

void verifier_clear(Verifier *self) {
  g_free(self->seen);
  g_array_unref(self->progress);
  g_clear_error(&self->error);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->changed);
}

static guint length_of(const Verifier *self, guint32 number, gboolean is_probe) {
  if (is_probe)
    return self->probe_size;
  if (self->varies_size && number % 4 == 3)
    return SMALLEST_PACKET + number / 4 * 7 % (self->packet_size - SMALLEST_PACKET);
  return self->packet_size;
}

guint verifier_write(const Verifier *self, guint8 *packet, guint32 number, gboolean is_probe) {
  const guint32 header[] = {is_probe ? ~self->token : self->token,
                            GUINT32_TO_BE(number % self->streams)};
  const guint length = length_of(self, number, is_probe);
  memcpy(packet, header, HEADER);
  dq_pattern_write(packet + HEADER, number, length - SMALLEST_PACKET);
  return length;
}

void verifier_begin_run(Verifier *self) {
  DQ_LOCK(&self->lock);
  self->run_first = self->written;
  self->run_start = dq_wall_time();
  self->arrivals.count = 0;
  g_array_set_size(self->progress, 0);
}

static gboolean check_bytes(const Verifier *self, const DqPacket *packet, const guint32 *header,
                            GError **error) {
  const gboolean is_probe = header[0] != self->token;
  const guint32 number = GUINT32_FROM_BE(header[2]);
  if (!is_probe && number >= (guint)g_atomic_int_get(&self->written))
    return dq_fail(error, DQ_ERROR_READ,
                   "A packet arrived with the number %u, which was never sent. " DAMAGE_REMEDY,
                   number);
  const guint length = length_of(self, number, is_probe);
  if (packet->length != length)
    return dq_fail(error, DQ_ERROR_READ,
                   "Packet %u arrived with %u bytes in place of %u. " DAMAGE_REMEDY, number,
                   packet->length, length);
  if (GUINT32_FROM_BE(header[1]) == number % self->streams &&
      dq_pattern_holds_packet(packet->data + HEADER, length - HEADER))
    return TRUE;
  g_autofree guint8 *right = g_malloc(length);
  guint at = 0;
  verifier_write(self, right, number, is_probe);
  while (at + 1 < length && right[at] == packet->data[at])
    at++;
  return dq_fail(error, DQ_ERROR_READ,
                 "Packet %u arrived with wrong bytes that no checksum caught: byte %u of %u is "
                 "0x%02x, and 0x%02x was sent. " DAMAGE_REMEDY,
                 number, at, length, packet->data[at], right[at]);
}

static void record_stamp(Verifier *self, gint64 stamp, gint64 now) {
  Arrivals *arrivals = &self->arrivals;
  const gint64 error = stamp > now ? stamp - now : MIN(stamp - self->run_start, 0);
  if (ABS(error) > ABS(arrivals->stamp_error))
    arrivals->stamp_error = error;
}

/* @packet is number @index of @burst, in memory that the CPU reads. */
static gboolean take_packet(Verifier *self, const DqBurst *burst, guint index,
                            const DqPacket *packet, guint queue, gint64 now, GError **error) {
  Arrivals *arrivals = &self->arrivals;
  guint32 header[3];
  if (packet->length >= SMALLEST_PACKET)
    memcpy(header, packet->data, sizeof header);
  if (packet->length < SMALLEST_PACKET || (header[0] != self->token && header[0] != ~self->token)) {
    arrivals->foreign++;
    return TRUE;
  }
  if (!check_bytes(self, packet, header, error))
    return FALSE;
  const guint32 number = GUINT32_FROM_BE(header[2]), stream = number % self->streams;
  if (header[0] != self->token) {
    arrivals->streams[stream].round = MAX(arrivals->streams[stream].round, number / self->streams);
    return TRUE;
  }
  if (self->seen[number / 8] & 1U << number % 8)
    return dq_fail(error, DQ_ERROR_READ,
                   "Packet %u arrived twice. Look for a loop or a mirror port between the two "
                   "ports, and report this output if they are cabled directly.",
                   number);
  if (burst->heads &&
      memcmp(burst->heads[index], packet->data, MIN(burst->head_size, packet->length)) != 0)
    return dq_fail(error, DQ_ERROR_READ,
                   "The start of packet %u differs between host and GPU memory. Do not use "
                   "header-size here, and report this output.",
                   number);
  self->seen[number / 8] |= 1U << number % 8;
  record_stamp(self, packet->time, now);
  arrivals->total++;
  arrivals->count += number >= self->run_first;
  arrivals->stamped += burst->hardware_time != 0;
  arrivals->split += burst->heads && burst->head_size >= SMALLEST_PACKET;
  arrivals->in_memory[burst->memory.kind]++;
  arrivals->address = burst->packets[index].data;
  arrivals->streams[stream].queues |= 1U << queue;
  arrivals->streams[stream].flow = packet->flow;
  return TRUE;
}

void verifier_take(Verifier *self, DqBurst *burst, guint queue) {
  const gint64 now = dq_wall_time();
  DQ_LOCK(&self->lock);
  const guint before = self->arrivals.count;
  g_autoptr(DqBurst) readable = self->error ? NULL : dq_burst_on_host(burst, &self->error);
  for (guint i = 0; !self->error && i < readable->count; i++)
    take_packet(self, burst, i, &readable->packets[i], queue, now, &self->error);
  if (self->arrivals.count > before) {
    const Progress progress = {.time = dq_now(), .count = self->arrivals.count};
    self->arrivals.last = progress.time;
    g_array_append_val(self->progress, progress);
  }
  g_cond_signal(&self->changed);
}

Arrivals verifier_read(Verifier *self) {
  DQ_LOCK(&self->lock);
  return self->arrivals;
}

gboolean verifier_await(Verifier *self, guint count, gint64 timeout) {
  const gint64 end = g_get_monotonic_time() + timeout / DQ_MICROSECOND;
  DQ_LOCK(&self->lock);
  while (self->arrivals.count < count && !self->error)
    if (!g_cond_wait_until(&self->changed, &self->lock, end))
      break;
  return self->arrivals.count >= count;
}

gboolean verifier_await_probes(Verifier *self, guint streams, guint round, gint64 timeout) {
  const gint64 end = g_get_monotonic_time() + timeout / DQ_MICROSECOND;
  DQ_LOCK(&self->lock);
  for (guint i = 0; i < streams; i++)
    while (self->arrivals.streams[i].round < round)
      if (self->error || !g_cond_wait_until(&self->changed, &self->lock, end))
        return FALSE;
  return TRUE;
}

gboolean verifier_check(Verifier *self, GError **error) {
  DQ_LOCK(&self->lock);
  if (self->error)
    g_propagate_error(error, g_error_copy(self->error));
  return !self->error;
}
