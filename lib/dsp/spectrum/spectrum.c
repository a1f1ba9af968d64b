/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/spectrum/spectrum.h"

#include "base/clock.h"
#include "data/timing.h"
#include "dsp/spectrum/transform.h"

/* Samples that are transformed at once. The CPU's stay in its cache. */
#define GPU_BATCH (1 << 23)
#define CPU_BATCH (1 << 14)

struct DqSpectrum {
  const DqSpectrumSettings *settings;
  DqSpectrumCounts counts;
  DqRowFunc deliver;
  gpointer user_data;
  gboolean is_complex;
  DqTransformPlan plan;
  double gain; /* The square of the window's sum. */
  DqTransform *transform;

  /* The batch. */
  guint filled; /* Samples. */
  guint8 *usable;
  DqRow *starts; /* When each transform begins. */
  gboolean discont;

  /* The average. */
  DqRow row;
  guint taken, used;
  double *sums;
  float *power;
};

gboolean dq_spectrum_check(const DqSpectrumSettings *settings, GError **error) {
  guint rest = settings->fft_size;
  for (guint factor = 2; factor <= 5; factor++)
    while (rest && rest % factor == 0)
      rest /= factor;
  return (rest == 1 && settings->fft_size % 2 == 0) ||
         dq_refuse(error,
                   "fft-size=%u is odd, or has a prime factor above 5. Choose one like 1000 or "
                   "1024.",
                   settings->fft_size);
}

guint dq_spectrum_bins(const DqSpectrumSettings *settings, gboolean is_complex) {
  return is_complex ? settings->fft_size : settings->fft_size / 2 + 1;
}

/* Each window is a sum of cosines. They have the periodic form, which is the usual one for spectra.
 */
static float *make_window(DqWindow kind, guint size, double *sum) {
  static const double terms[][5] = {
      [DQ_WINDOW_HANN] = {0.5, -0.5},
      [DQ_WINDOW_HAMMING] = {0.54, -0.46},
      [DQ_WINDOW_BLACKMAN_HARRIS] = {0.35875, -0.48829, 0.14128, -0.01168},
      [DQ_WINDOW_FLAT_TOP] = {0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368},
      [DQ_WINDOW_RECTANGULAR] = {1},
  };
  float *window = g_new(float, size);
  for (guint i = 0; i < size; i++) {
    double value = 0;
    for (guint k = 0; k < G_N_ELEMENTS(terms[kind]); k++)
      value += terms[kind][k] * cos(2 * G_PI * k * i / size);
    window[i] = (float)value;
  }
  *sum = terms[kind][0] * size;
  return window;
}

DqSpectrum *dq_spectrum_new(const DqSpectrumSettings *settings, const DqSpectrumInput *first,
                            DqSpectrumBackend backend, DqRowFunc deliver, gpointer user_data,
                            GError **error) {
  const guint size = settings->fft_size;
  const guint batch = MAX(MIN(first->samples, backend.gpu < 0 ? CPU_BATCH : GPU_BATCH) / size, 1);
  double sum;
  DqSpectrum *self = g_new(DqSpectrum, 1);
  *self = (DqSpectrum){
      .settings = settings,
      .deliver = deliver,
      .user_data = user_data,
      .is_complex = first->is_complex,
      .plan = {.size = size, .batch = batch, .window = make_window(settings->window, size, &sum)},
      .usable = g_malloc(batch),
      .starts = g_new0(DqRow, batch),
      .sums = g_new0(double, size),
      .power = g_new(float, size)};
  self->gain = sum * sum;
  self->transform = backend.gpu < 0 ? dq_cpu_transform_new(&self->plan, backend.fft)
                                    : dq_cuda_transform_new(&self->plan, backend, error);
  if (!self->transform)
    g_clear_pointer(&self, dq_spectrum_free);
  return self;
}

void dq_spectrum_free(DqSpectrum *self) {
  gpointer memory[] = {(gpointer)self->plan.window, self->usable, self->starts, self->sums,
                       self->power};
  for (guint i = 0; i < self->plan.batch; i++)
    dq_row_assign(&self->starts[i], &(DqRow){0});
  dq_row_assign(&self->row, &(DqRow){0});
  if (self->transform)
    self->transform->free(self->transform);
  for (guint i = 0; i < G_N_ELEMENTS(memory); i++)
    g_free(memory[i]);
  g_free(self);
}

/* A real signal's power at -k is added to that at k. */
static void end_average(DqSpectrum *self) {
  const guint size = self->plan.size, half = size / 2;
  const double scale = 1 / (self->gain * MAX(self->used, 1));
  for (guint i = 0; i < (self->is_complex ? size : half + 1); i++)
    self->power[i] = (float)(scale * (self->is_complex ? self->sums[i < half ? i + half : i - half]
                                                       : self->sums[i] * (i && i < half ? 2 : 1)));
  self->row.power = self->used ? self->power : NULL;

  self->deliver(&self->row, self->user_data);
  memset(self->sums, 0, size * sizeof(double));
  self->taken = self->used = 0;
}

static gboolean end_batch(DqSpectrum *self, GError **error) {
  const guint size = self->plan.size, average = self->settings->average;
  DqSpectrumSum job = {.size = size,
                       .count = self->filled / size,
                       .first = average - self->taken,
                       .average = average,
                       .usable = self->usable};
  self->filled = 0;
  if (job.count == 0)
    return TRUE;
  job.sums = (self->taken + job.count - 1) / average + 1;
  const float *power = self->transform->sum(self->transform, job, error);
  for (guint sum = 0; power && sum < job.sums; sum++) {
    for (guint i = dq_spectrum_sum_start(&job, sum); i < dq_spectrum_sum_start(&job, sum + 1);
         i++) {
      if (self->taken++ == 0)
        dq_row_assign(&self->row, &self->starts[i]);
      self->row.discont |= self->starts[i].discont;
      self->used += self->usable[i];
      self->counts.transforms += self->usable[i];
      self->counts.spoilt += !self->usable[i];
    }
    for (guint bin = 0; bin < size; bin++)
      self->sums[bin] += power[(gsize)sum * size + bin];
    if (self->taken == average)
      end_average(self);
  }
  return power != NULL;
}

static DqSignal describe_signal(const DqSpectrumInput *input) {
  DqFrameType type;
  dq_frame_type_init(&type, input->format);
  return (DqSignal){.bits = type.bits,
                    .is_signed = type.kind == DQ_SAMPLE_SIGNED,
                    .is_float = type.kind == DQ_SAMPLE_FLOAT || type.kind == DQ_SAMPLE_BRAIN_FLOAT,
                    .is_brain_float = type.kind == DQ_SAMPLE_BRAIN_FLOAT,
                    .big_endian = type.big_endian,
                    .is_complex = input->is_complex,
                    .first = input->lane * input->run,
                    .run = input->run,
                    .stride = input->lanes * input->run};
}

/* How many of the signal's samples lie before this @sample of the frame. */
static guint64 count_before(const DqSignal *signal, guint64 sample) {
  const guint64 within = MAX(sample % signal->stride, signal->first) - signal->first;
  return sample / signal->stride * signal->run + MIN(within, signal->run);
}

/* Whether the signal's samples from @first up to @end touch a hole. The calls for one frame go
 * forwards, so @next_hole remembers which holes have been passed. */
static gboolean touches_hole(const DqSpectrumInput *input, const DqSignal *signal, gsize *next_hole,
                             guint64 first, guint64 end) {
  const guint bits = signal->bits * (signal->is_complex ? 2 : 1);
  for (; *next_hole < input->n_holes; ++*next_hole) {
    const guint64 *hole = input->holes + 2 * *next_hole;
    const guint64 hole_first = count_before(signal, hole[0] * 8 / bits);
    const guint64 hole_end = count_before(signal, ((hole[0] + hole[1]) * 8 + bits - 1) / bits);
    if (hole_end > MAX(first, hole_first))
      return hole_first < end;
  }
  return FALSE;
}

/* Records when each transform that @job adds to begins, and whether it is usable. */
static void describe_transforms(DqSpectrum *self, const DqSpectrumInput *input,
                                const DqSpectrumLoad *job, gsize *next_hole) {
  const guint size = job->size, end = job->at + job->count;
  const double period = input->rate ? DQ_SECOND / input->rate : 0;
  for (guint at = job->at, next; at < end; at = next) {
    const guint64 first = job->first + at - job->at, offset = first - input->first;
    const gint64 delay = llround(MIN((double)offset * period, 0x1p60));
    next = MIN(end, (at / size + 1) * size);
    if (at % size == 0) {
      self->usable[at / size] = TRUE;
      const gboolean is_timed = input->sensor_time >= 0 && (offset == 0 || input->rate);
      const DqRow start = {.time = input->time ? input->time + delay : 0,
                           .pts = input->pts < 0 ? -1 : input->pts + delay,
                           .sensor_time = is_timed ? dq_time_add(input->sensor_time, delay) : -1,
                           .fields = input->fields,
                           .discont = self->discont};
      dq_row_assign(&self->starts[at / size], &start);
      self->discont = FALSE;
    }
    self->usable[at / size] &= !touches_hole(input, &job->how, next_hole, first, first + next - at);
  }
}

gboolean dq_spectrum_push(DqSpectrum *self, const DqSpectrumInput *input, GError **error) {
  const guint size = self->plan.size, room = size * self->plan.batch;
  DqSpectrumLoad job = {
      .how = describe_signal(input), .frame = input->data, .first = input->first, .size = size};
  gsize next_hole = 0;
  if (input->discont && self->filled % size) {
    self->counts.spoilt++;
    self->filled -= self->filled % size;
  }
  self->discont |= input->discont;
  for (; job.first < input->end; job.first += job.count) {
    job.at = self->filled;
    job.count = MIN(input->end - job.first, room - self->filled);
    describe_transforms(self, input, &job, &next_hole);
    self->filled += job.count;
    if (!self->transform->load(self->transform, job, error) ||
        (self->filled == room && !end_batch(self, error)))
      return FALSE;
  }
  return TRUE;
}

guint64 dq_spectrum_spoil(DqSpectrum *self, guint64 samples) {
  const guint size = self->plan.size;
  for (guint i = (self->filled - MIN(samples, self->filled)) / size; i * size < self->filled; i++)
    self->usable[i] = FALSE;
  if (samples <= self->filled)
    return 0;
  memset(self->sums, 0, size * sizeof(double));
  self->used = 0;
  const guint64 transforms = (samples - self->filled - 1) / size + 1;
  return transforms > self->taken ? (transforms - self->taken - 1) / self->settings->average + 1
                                  : 0;
}

gboolean dq_spectrum_drain(DqSpectrum *self, GError **error) {
  if (!end_batch(self, error))
    return FALSE;
  if (self->taken)
    end_average(self);
  return TRUE;
}

DqSpectrumCounts dq_spectrum_take_counts(DqSpectrum *self) {
  const DqSpectrumCounts counts = self->counts;
  self->counts = (DqSpectrumCounts){0};
  return counts;
}
