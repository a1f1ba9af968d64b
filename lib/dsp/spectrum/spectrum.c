/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/spectrum/spectrum.h"

#include "base/clock.h"
#include "base/text.h"

#define LEAST_SIZE 16
#define LARGEST_SIZE (1 << 22)
/* Samples that are transformed at once. The CPU's stay in its cache. */
#define GPU_BATCH (1 << 23)
#define CPU_BATCH (1 << 14)

const char *const dq_spectrum_counters[] = {"frames", "skipped", "transforms",
                                            "spoilt", "spectra", NULL};

struct DqSpectrum {
  const DqSpectrumSettings *settings;
  DqReport *report;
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
  if (!dq_check_range("fft-size", rest, LEAST_SIZE, LARGEST_SIZE, error) ||
      !dq_check_range("average", settings->average, 1, G_MAXINT, error))
    return FALSE;
  for (guint factor = 2; factor <= 5; factor++)
    while (rest % factor == 0)
      rest /= factor;
  return (rest == 1 && settings->fft_size % 2 == 0) ||
         dq_refuse(error,
                   "fft-size=%u is odd, or has a prime factor above 5. Choose one like 1000 or "
                   "1024.",
                   settings->fft_size);
}

guint dq_spectrum_bins(const DqSpectrumSettings *settings, const DqFrameType *type) {
  return type->is_complex ? settings->fft_size : settings->fft_size / 2 + 1;
}

/* Periodic, as suits spectra: each is a sum of cosines. */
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

static guint64 count_samples(const DqFrameType *type) {
  return dq_shape_samples(&type->shape) / type->lanes / type->channels;
}

DqSpectrum *dq_spectrum_new(const DqSpectrumSettings *settings, const DqFrameType *type, DqGpu *gpu,
                            const DqRealFft *fft, DqReport *report, DqRowFunc deliver,
                            gpointer user_data, GError **error) {
  const guint size = settings->fft_size;
  const guint batch = MAX(MIN(count_samples(type), gpu ? GPU_BATCH : CPU_BATCH) / size, 1);
  double sum;
  DqSpectrum *self = g_new(DqSpectrum, 1);
  *self = (DqSpectrum){settings,
                       report,
                       deliver,
                       user_data,
                       type->is_complex,
                       {size, batch, make_window(settings->window, size, &sum)},
                       .usable = g_malloc(batch),
                       .starts = g_new(DqRow, batch),
                       .sums = g_new0(double, size),
                       .power = g_new(float, size)};
  self->gain = sum * sum;
  self->transform =
      gpu ? dq_cuda_transform_new(&self->plan, gpu, error) : dq_cpu_transform_new(&self->plan, fft);
  if (!self->transform)
    g_clear_pointer(&self, dq_spectrum_free);
  return self;
}

void dq_spectrum_free(DqSpectrum *self) {
  gpointer memory[] = {(gpointer)self->plan.window, self->usable, self->starts, self->sums,
                       self->power};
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
  dq_report_add(self->report, DQ_SPECTRUM_SPECTRA, 1);
  self->deliver(&self->row, self->user_data);
  memset(self->sums, 0, size * sizeof(double));
  self->taken = self->used = 0;
}

static gboolean end_batch(DqSpectrum *self, GError **error) {
  const guint size = self->plan.size, average = self->settings->average;
  DqSpectrumSum job = {size, self->filled / size, average - self->taken, average,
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
        self->row = self->starts[i];
      self->row.discont |= self->starts[i].discont;
      self->used += self->usable[i];
      dq_report_add(self->report, self->usable[i] ? DQ_SPECTRUM_TRANSFORMS : DQ_SPECTRUM_SPOILT, 1);
    }
    for (guint bin = 0; bin < size; bin++)
      self->sums[bin] += power[(gsize)sum * size + bin];
    if (self->taken == average)
      end_average(self);
  }
  return power != NULL;
}

static gboolean find_signal(const DqSpectrum *self, const DqFrameType *type, DqSignal *signal,
                            GError **error) {
  const guint lane = self->settings->lane, lanes = type->lanes * type->channels;
  const guint bits = dq_frame_type_sample_bits(type);
  const gboolean by_slots = type->lanes > 1 && !type->planar;
  const guint64 run = by_slots             ? (guint64)type->slot_size * 8 / bits
                      : type->channels > 1 ? 1
                                           : count_samples(type);
  if (lane >= lanes)
    return dq_refuse(error, "lane=%u does not exist: the frames have %u, counted from 0.", lane,
                     lanes);
  if ((type->lanes > 1 && type->channels > 1) ||
      (by_slots && (run * bits != (guint64)type->slot_size * 8 ||
                    (guint64)type->slot_size * type->slots != dq_frame_type_size(type))))
    return dq_refuse(error, "The lanes' slots do not all hold the same whole samples. Set "
                            "lane-layout=planar on cudareorder.");
  *signal = (DqSignal){type->bits,
                       type->kind == DQ_SAMPLE_SIGNED,
                       type->kind == DQ_SAMPLE_FLOAT || type->kind == DQ_SAMPLE_BRAIN_FLOAT,
                       type->kind == DQ_SAMPLE_BRAIN_FLOAT,
                       type->big_endian,
                       type->is_complex,
                       lane * run,
                       run,
                       lanes * run};
  return TRUE;
}

/* Whether the signal's samples from @first up to @end touch a slot that did not arrive. */
static gboolean touches_hole(const DqSpectrum *self, const DqSpectrumInput *input, guint64 first,
                             guint64 end) {
  const DqFrameType *type = input->type;
  if (!input->info || !input->info->missing)
    return FALSE;
  if (!dq_frame_type_has_slots(type, input->info->slots))
    return TRUE;
  const guint64 bits = (guint64)dq_frame_type_sample_bits(type) * type->channels;
  const guint lane = type->lanes > 1 ? self->settings->lane : 0;
  const guint last = dq_frame_type_slot_at(type, lane, (end * bits - 1) / 8);
  for (guint slot = dq_frame_type_slot_at(type, lane, first * bits / 8); slot <= last;
       slot += type->planar ? 1 : type->lanes)
    if (!dq_frame_info_has(input->info, slot))
      return TRUE;
  return FALSE;
}

/* Notes what is known of the transforms that @job adds to. */
static void note_transforms(DqSpectrum *self, const DqSpectrumInput *input,
                            const DqSpectrumLoad *job) {
  const guint size = job->size, end = job->at + job->count;
  const double period = input->type->rate ? DQ_SECOND / input->type->rate : 0;
  for (guint at = job->at, next; at < end; at = next) {
    const guint64 first = job->first + at - job->at;
    const gint64 delay = llround(MIN((double)first * period, 0x1p60));
    next = MIN(end, (at / size + 1) * size);
    if (at % size == 0) {
      self->usable[at / size] = TRUE;
      self->starts[at / size] = (DqRow){NULL, input->time + delay,
                                        input->pts < 0 ? -1 : input->pts + delay, self->discont};
      self->discont = FALSE;
    }
    self->usable[at / size] &= !touches_hole(self, input, first, first + next - at);
  }
}

gboolean dq_spectrum_push(DqSpectrum *self, const DqSpectrumInput *input, GError **error) {
  const guint size = self->plan.size, room = size * self->plan.batch;
  const guint64 samples = count_samples(input->type);
  DqSpectrumLoad job = {.frame = input->bytes.data, .size = size};
  if (!find_signal(self, input->type, &job.how, error))
    return FALSE;
  if (input->discont && self->filled % size) {
    dq_report_add(self->report, DQ_SPECTRUM_SPOILT, 1);
    self->filled -= self->filled % size;
  }
  self->discont |= input->discont;
  for (; job.first < samples; job.first += job.count) {
    job.at = self->filled;
    job.count = MIN(samples - job.first, room - self->filled);
    note_transforms(self, input, &job);
    self->filled += job.count;
    if (!self->transform->load(self->transform, &input->bytes, job, error) ||
        (self->filled == room && !end_batch(self, error)))
      return FALSE;
  }
  dq_report_add(self->report, DQ_SPECTRUM_FRAMES, 1);
  dq_report_publish(self->report);
  return TRUE;
}

gboolean dq_spectrum_drain(DqSpectrum *self, GError **error) {
  if (!end_batch(self, error))
    return FALSE;
  if (self->taken)
    end_average(self);
  dq_report_publish(self->report);
  return TRUE;
}
