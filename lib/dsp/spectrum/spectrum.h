/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Averaged power spectra of a stream of frames. One thread at a time.
 *
 * Transforms follow one another without overlap, across frames. One that touches a hole or a break
 * in the stream is left out of its average. */
#pragma once

#include "data/frame.h"
#include "data/type.h"
#include "dsp/spectrum/transform.h"

typedef enum {
  DQ_SPECTRUM_FRAMES,
  DQ_SPECTRUM_SKIPPED,
  DQ_SPECTRUM_TRANSFORMS,
  DQ_SPECTRUM_SPOILT,
  DQ_SPECTRUM_SPECTRA,
} DqSpectrumCounter;
extern const char *const dq_spectrum_counters[];

typedef enum {
  DQ_WINDOW_HANN,
  DQ_WINDOW_HAMMING,
  DQ_WINDOW_BLACKMAN_HARRIS,
  DQ_WINDOW_FLAT_TOP,
  DQ_WINDOW_RECTANGULAR,
} DqWindow;

typedef struct {
  guint fft_size, average, lane;
  DqWindow window;
} DqSpectrumSettings;

typedef struct {
  const float *power; /* Lowest frequency first. NULL where every transform was left out. */
  gint64 time, pts;   /* Of its first sample. The second is negative where there is none. */
  gboolean discont;
} DqRow;
typedef void (*DqRowFunc)(const DqRow *row, gpointer user_data);

typedef struct DqSpectrum DqSpectrum;

gboolean dq_spectrum_check(const DqSpectrumSettings *settings, GError **error);

/* For frames like @type: on @gpu, where they then lie, or with NULL by @fft. It borrows @settings
 * and @report. */
DqSpectrum *dq_spectrum_new(const DqSpectrumSettings *settings, const DqFrameType *type, DqGpu *gpu,
                            const DqRealFft *fft, DqReport *report, DqRowFunc deliver,
                            gpointer user_data, GError **error);
void dq_spectrum_free(DqSpectrum *spectrum);

guint dq_spectrum_bins(const DqSpectrumSettings *settings, const DqFrameType *type);

typedef struct {
  DqBytes bytes;
  const DqFrameType *type; /* As real or complex as the first. */
  const DqFrameInfo *info; /* Or NULL. */
  gint64 time, pts;
  gboolean discont;
} DqSpectrumInput;

gboolean dq_spectrum_push(DqSpectrum *spectrum, const DqSpectrumInput *input, GError **error);
/* Delivers the last average, however few transforms it has. */
gboolean dq_spectrum_drain(DqSpectrum *spectrum, GError **error);
