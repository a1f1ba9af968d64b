/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Averaged power spectra of a stream of samples. One thread at a time may use a DqSpectrum.
 *
 * Transforms follow one another without overlap, across frames. One that touches a hole or a break
 * in the stream is left out of its average.
 *
 * This header has only plain types, so an element that uses it needs nothing else of the core. */
#pragma once

#include <glib.h>

typedef enum {
  DQ_WINDOW_HANN,
  DQ_WINDOW_HAMMING,
  DQ_WINDOW_BLACKMAN_HARRIS,
  DQ_WINDOW_FLAT_TOP,
  DQ_WINDOW_RECTANGULAR,
} DqWindow;

typedef struct {
  guint fft_size, average;
  DqWindow window;
} DqSpectrumSettings;

/* The CPU's FFT comes from outside the core. */
typedef struct {
  gpointer (*open)(guint size);
  /* From @size real samples to the first @size / 2 + 1 bins, each a pair of floats. */
  void (*run)(gpointer fft, const float *samples, gpointer bins);
  void (*close)(gpointer fft);
} DqRealFft;

/* Where the transforms are computed, which is where the samples lie. */
typedef struct {
  int gpu;              /* The CUDA device, or -1 for the CPU. */
  gpointer stream;      /* On a GPU: the CUstream to work on. */
  const DqRealFft *fft; /* On the CPU. */
} DqSpectrumBackend;

/* One lane of a frame. On a GPU, the caller keeps @data until the stream has read it. */
typedef struct {
  const guint8 *data;
  const char *format;
  gboolean is_complex;
  guint64 samples;    /* In this lane. */
  guint64 first, end; /* The part of them to take, all of which has @rate. */
  /* The @lanes take turns in runs of @run samples, and this is number @lane. */
  guint lane, lanes;
  guint64 run;
  const guint64 *holes; /* The byte offset and size of each of the frame's holes, in order. */
  gsize n_holes;
  double rate;        /* 0 if it is not known. */
  gint64 time, pts;   /* Of the sample @first. @pts is negative where there is none. */
  gint64 sensor_time; /* Likewise, and negative where there is none. */
  GVariant *fields;   /* The frame's header values, or NULL. */
  gboolean discont;
} DqSpectrumInput;

typedef struct {
  const float *power; /* Lowest frequency first. NULL where every transform was left out. */
  gint64 time, pts, sensor_time; /* As those of the input, for its first sample. */
  GVariant *fields;              /* Of the frame with that sample, or NULL. Owned. */
  gboolean discont;
} DqRow;

/* Makes @row a copy of @other. An empty @other frees what @row owns. */
static inline void dq_row_assign(DqRow *row, const DqRow *other) {
  GVariant *old = row->fields;
  *row = *other;
  if (row->fields)
    g_variant_ref(row->fields);
  if (old)
    g_variant_unref(old);
}

typedef void (*DqRowFunc)(const DqRow *row, gpointer user_data);

typedef struct {
  guint64 transforms, spoilt;
} DqSpectrumCounts;

typedef struct DqSpectrum DqSpectrum;

/* Refuses a size that the FFTs are slow for. */
gboolean dq_spectrum_check(const DqSpectrumSettings *settings, GError **error);
/* Whether a GPU can compute the transforms. The text of an error is a lower-case clause. */
gboolean dq_spectrum_load_cufft(GError **error);
guint dq_spectrum_bins(const DqSpectrumSettings *settings, gboolean is_complex);

/* For inputs that are real or complex as @first is, and of about its length. It borrows @settings.
 */
DqSpectrum *dq_spectrum_new(const DqSpectrumSettings *settings, const DqSpectrumInput *first,
                            DqSpectrumBackend backend, DqRowFunc deliver, gpointer user_data,
                            GError **error);
void dq_spectrum_free(DqSpectrum *spectrum);

gboolean dq_spectrum_push(DqSpectrum *spectrum, const DqSpectrumInput *input, GError **error);
/* Leaves out the transforms that touch the last so many @samples, and an unfinished average that
 * has one of them. Returns how many of the delivered rows touch those samples too. */
guint64 dq_spectrum_spoil(DqSpectrum *spectrum, guint64 samples);
/* Delivers the last average, however few transforms it has. */
gboolean dq_spectrum_drain(DqSpectrum *spectrum, GError **error);
/* Those since the last call. */
DqSpectrumCounts dq_spectrum_take_counts(DqSpectrum *spectrum);
