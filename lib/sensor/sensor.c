/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sensor/sensor.h"

#include "base/clock.h"
#include "base/text.h"
#include "data/uploader.h"
#include "sensor/pattern.h"

#define MAX_LOOP_SIZE (16 * DQ_GIB)

const char *const dq_sensor_counters[] = {"packets",    "bytes",    "bursts", "lost",
                                          "duplicated", "restarts", NULL};

/* A burst, and what it adds to the counters. */
typedef struct {
  DqBurst *burst; /* It is NULL if all of the last packets were lost. */
  guint64 counts[DQ_SENSOR_COUNTERS];
} Batch;

struct DqSensor {
  DqSensorSettings settings;
  DqReport *report;
  GRand *random;
  DqUploader uploader;

  guint64 left;     /* How many sequence numbers are still to be drawn. */
  guint64 sequence; /* The next of them. */
  GArray *drawn;    /* Of guint32: the numbers of the current group that were not lost, shuffled. */
  guint sent;       /* How many of @drawn are in bursts. */
  gint64 time;
  Batch batch; /* Being made. */

  GArray *loop; /* Of Batch. */
  guint64 turns;
  guint position;
};

gboolean dq_sensor_check(const DqSensorSettings *settings, GError **error) {
  if (settings->loop && settings->restart_after)
    return dq_refuse(error, "loop=%u and restart-after=%lu do not combine. Keep one.",
                     settings->loop, settings->restart_after);
  if (settings->pattern == DQ_PATTERN_RADIO && settings->payload_size % 4)
    return dq_refuse(error, "pattern=radio has samples of 4 bytes. Make payload-size a multiple.");
  return dq_check_range("loop", settings->loop, 0,
                        MAX_LOOP_SIZE / (settings->payload_size + settings->padding + 64), error) &&
         dq_check_real("loss", settings->loss, 0, settings->num_packets ? 1 : 0.999, error);
}

static gboolean happens(DqSensor *self, double chance) {
  return chance > 0 && g_rand_double(self->random) < chance;
}

/* Draws the next group of packets, loses or duplicates some, and shuffles the rest. No group spans
 * a restart. */
static void draw(DqSensor *self) {
  const DqSensorSettings *settings = &self->settings;
  GArray *drawn = self->drawn;
  guint64 count = MIN(self->left, (guint64)settings->disorder + 1);
  if (settings->restart_after && self->sequence == settings->restart_after) {
    self->sequence = 0;
    self->batch.counts[DQ_SENSOR_RESTARTS]++;
  }
  if (settings->restart_after)
    count = MIN(count, settings->restart_after - self->sequence);
  g_array_set_size(drawn, 0);
  self->sent = 0;
  for (self->left -= count; count > 0; count--) {
    guint32 sequence = self->sequence++;
    guint copies = happens(self, settings->loss) ? 0 : 1 + happens(self, settings->duplicate);
    self->batch.counts[DQ_SENSOR_LOST] += copies == 0;
    self->batch.counts[DQ_SENSOR_DUPLICATED] += copies == 2;
    g_array_append_vals(drawn, ((guint32[]){sequence, sequence}), copies);
  }
  guint32 *numbers = (guint32 *)drawn->data;
  for (guint i = drawn->len; i > 1; i--) {
    guint other = g_rand_int_range(self->random, 0, (gint32)i);
    guint32 last = numbers[i - 1];
    numbers[i - 1] = numbers[other];
    numbers[other] = last;
  }
}

static DqStatus add_packet(DqSensor *self, DqBurst *burst, GError **error) {
  const guint size = self->settings.payload_size, padding = self->settings.padding;
  const guint length = padding + DQ_PATTERN_HEADER + size;
  guint8 *at;
  DqStatus status = dq_burst_reserve(burst, &self->uploader.allocator, length, &at, error);
  if (status != DQ_OK)
    return status;
  memset(at, 0, padding);
  const guint32 sequence = g_array_index(self->drawn, guint32, self->sent++);
  dq_pattern_write(at + padding, sequence, size);
  if (self->settings.pattern == DQ_PATTERN_RADIO)
    dq_radio_write(at + padding + DQ_PATTERN_HEADER, sequence, size);
  dq_allocator_commit(&self->uploader.allocator, length);
  dq_burst_add(burst, (DqPacket){at, self->time, length, DQ_PLAIN_IPV4_HEADERS});
  self->time += DQ_SENSOR_PERIOD;
  return DQ_OK;
}

/* Completes self->batch. After DQ_INTERRUPTED, the next call goes on with the same batch. */
static DqStatus make_batch(DqSensor *self, GError **error) {
  Batch *batch = &self->batch;
  DqStatus status = DQ_OK;
  if (!batch->burst)
    batch->burst = dq_burst_new(self->settings.burst_size);
  while (status == DQ_OK && !dq_burst_is_full(batch->burst)) {
    if (self->sent < self->drawn->len)
      status = add_packet(self, batch->burst, error);
    else if (self->left)
      draw(self);
    else
      status = DQ_FULL;
  }
  if (status != DQ_OK && status != DQ_FULL)
    return status;
  if (batch->burst->count == 0) {
    g_clear_pointer(&batch->burst, dq_burst_unref);
    return DQ_END;
  }
  batch->counts[DQ_SENSOR_PACKETS] = batch->burst->count;
  batch->counts[DQ_SENSOR_BYTES] = batch->burst->bytes;
  batch->counts[DQ_SENSOR_BURSTS] = 1;
  return dq_uploader_seal(&self->uploader, &batch->burst, error);
}

static void clear_batch(gpointer batch) {
  g_clear_pointer(&((Batch *)batch)->burst, dq_burst_unref);
}

/* Makes the bursts of one turn of the loop, which are then sent again and again. If num-packets is
 * no multiple of loop, the packets after the last whole turn are made as they are needed. */
static gboolean prepare_loop(DqSensor *self, GError **error) {
  const DqSensorSettings *settings = &self->settings;
  DqStatus status = DQ_OK;
  for (self->left = settings->loop; status == DQ_OK; self->batch = (Batch){0}) {
    status = make_batch(self, error);
    g_array_append_val(self->loop, self->batch);
  }
  if (status == DQ_END && self->loop->len == 1 && !settings->num_packets)
    return dq_refuse(error, "loss=%g leaves nothing of loop=%u. Lower it.", settings->loss,
                     settings->loop);
  self->turns = settings->num_packets ? settings->num_packets / settings->loop : G_MAXUINT64;
  self->left = settings->num_packets % settings->loop;
  self->sequence = 0;
  return status == DQ_END;
}

/* The size is only a limit, since memory is allocated as it is used. It covers the worst case of a
 * loop: every packet is duplicated and alone in its burst, and the blocks are half empty. */
static gboolean open_memory(DqSensor *self, DqMemory memory, DqWaker *waker, GError **error) {
  const DqSensorSettings *settings = &self->settings;
  guint64 size =
      DQ_DEFAULT_POOL_SIZE +
      (guint64)settings->loop * MAX(settings->payload_size + settings->padding + 72, 1024) * 4;
  return dq_uploader_init(&self->uploader, memory, size, 5 * DQ_SECOND, self->report, waker, error);
}

DqSensor *dq_sensor_new(const DqSensorSettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error) {
  if (!dq_sensor_check(settings, error))
    return NULL;
  DqSensor *self = g_new(DqSensor, 1);
  *self = (DqSensor){.settings = *settings,
                     .report = report,
                     .random = g_rand_new_with_seed(settings->seed),
                     .left = settings->num_packets ? settings->num_packets : G_MAXUINT64,
                     .drawn = g_array_new(FALSE, FALSE, sizeof(guint32)),
                     .time = dq_wall_time(),
                     .loop = g_array_new(FALSE, FALSE, sizeof(Batch))};
  g_array_set_clear_func(self->loop, clear_batch);
  if (!open_memory(self, memory, waker, error) || (settings->loop && !prepare_loop(self, error)))
    g_clear_pointer(&self, dq_sensor_free);
  return self;
}

void dq_sensor_free(DqSensor *self) {
  clear_batch(&self->batch);
  g_array_unref(self->loop);
  g_array_unref(self->drawn);
  dq_uploader_clear(&self->uploader);
  g_rand_free(self->random);
  g_free(self);
}

void dq_sensor_update(DqSensor *self, const DqSensorSettings *settings) {
  self->settings = *settings;
}

static DqBurst *emit(DqSensor *self, const Batch *batch) {
  for (guint counter = 0; counter < DQ_SENSOR_COUNTERS; counter++)
    dq_report_add(self->report, counter, batch->counts[counter]);
  dq_report_publish(self->report);
  return batch->burst;
}

DqStatus dq_sensor_next(DqSensor *self, DqBurst **burst, GError **error) {
  while (self->turns) {
    DqBurst *prepared = emit(self, &g_array_index(self->loop, Batch, self->position));
    self->position = (self->position + 1) % self->loop->len;
    self->turns -= self->position == 0;
    if (prepared) {
      *burst = dq_burst_ref(prepared);
      return DQ_OK;
    }
  }
  DqStatus status = make_batch(self, error);
  if (status == DQ_OK || status == DQ_END) {
    *burst = emit(self, &self->batch);
    self->batch = (Batch){0};
  }
  return status;
}
