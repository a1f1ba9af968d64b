/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqirispectrum: power spectra of frames or audio, as frames or as a waterfall picture.
 *
 *   gst-launch-1.0 daqiritestsrc pattern=radio num-packets=65536 \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 input-format=s16le complex=true \
 *     ! daqirispectrum average=64 ! pngenc ! filesink location=waterfall.png
 *
 * Beside its own arithmetic it uses only the installed headers, as anybody's element would.
 */
#include "dsp/spectrum/spectrogram.h"

#include <gst/daqiri/daqiri.h>
#include <gst/fft/gstfftf32.h>
#include <math.h>

#define FRAME_CAPS "application/x-daqiri-frames"
#define PICTURE_CAPS "video/x-raw, format=RGBA"
#define AUDIO_CAPS                                                                                 \
  "audio/x-raw, layout=interleaved, "                                                              \
  "format={F32LE,F64LE,S32LE,S32BE,S24LE,S24BE,S16LE,S16BE,S8,U8}"

enum { TRANSFORMS, SPOILT, SPECTRA };

G_DECLARE_FINAL_TYPE(GstDaqiriSpectrum, gst_daqiri_spectrum, GST, DAQIRI_SPECTRUM,
                     GstDaqiriTransform)

struct _GstDaqiriSpectrum {
  GstDaqiriTransform parent;
  DqSpectrumSettings settings;
  DqSpectrogramSettings display;
  guint lane;

  DqSpectrum *spectrum; /* The rest describes this, while there is one. */
  gboolean is_complex;
  double rate, frequency;
  DqSpectrogram spectrogram;
  GstCaps *caps;
  guint64 index;
  gboolean has_unknown_holes; /* Some input had no mask, so no later output has one. */
  GError *failure;            /* Of making an output, which happens in a callback. */
};

G_DEFINE_TYPE(GstDaqiriSpectrum, gst_daqiri_spectrum, GST_TYPE_DAQIRI_TRANSFORM)

#define REFUSE(error, ...)                                                                         \
  (g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, __VA_ARGS__), FALSE)

static gpointer open_fft(guint size) {
  return gst_fft_f32_new((int)size, FALSE);
}

static void run_fft(gpointer fft, const float *samples, gpointer bins) {
  gst_fft_f32_fft(fft, samples, bins);
}

static GstBuffer *take_picture(GstDaqiriSpectrum *self) {
  const gsize size = dq_spectrogram_size(&self->spectrogram);
  guint8 *pixels = g_malloc(size);
  dq_spectrogram_take(&self->spectrogram, pixels, NULL);
  GstBuffer *buffer = gst_buffer_new_wrapped(pixels, size);
  const gint64 time = self->spectrogram.first.sensor_time;
  if (time != GST_DAQIRI_NO_SENSOR_TIME) {
    g_autoptr(GstCaps) clock = gst_caps_new_empty_simple("timestamp/x-unix");
    gst_buffer_add_reference_timestamp_meta(buffer, clock, time, GST_CLOCK_TIME_NONE);
  }
  return buffer;
}

/* Its mask has an entry for each row. The first frame also gives the caps. */
static GstBuffer *take_frame(GstDaqiriSpectrum *self, GError **error) {
  DqSpectrogram *spectrogram = &self->spectrogram;
  const guint axes = spectrogram->rows > 1 ? 2 : 1;
  const guint64 shape[] = {spectrogram->rows, spectrogram->bins};
  const guint64 mask_shape[] = {spectrogram->rows, 1};
  g_autofree guint8 *valid = g_malloc(spectrogram->rows);
  g_autoptr(GstDaqiriFrame) frame =
      gst_daqiri_frame_new("f32", FALSE, shape + 2 - axes, axes, -1, error);
  if (!frame)
    return NULL;
  dq_spectrogram_take(spectrogram, gst_daqiri_frame_get_writable_address(frame), valid);
  gst_daqiri_frame_set_discont(frame, spectrogram->first.discont || self->index == 0);
  gst_daqiri_frame_set_index(frame, self->index++);
  gst_daqiri_frame_set_time(frame, MAX(spectrogram->first.time, 0));
  gst_daqiri_frame_set_frequency(frame, self->frequency);
  gst_daqiri_frame_set_sensor_time(frame, spectrogram->first.sensor_time);
  if (!gst_daqiri_frame_set_valid(frame, valid, spectrogram->rows, mask_shape, axes, error) ||
      (spectrogram->first.fields &&
       !gst_daqiri_frame_set_fields(frame, spectrogram->first.fields, error)))
    return NULL;
  if (self->has_unknown_holes)
    gst_daqiri_frame_set_holes_unknown(frame);
  if (!self->caps) {
    self->caps = gst_daqiri_frame_get_caps(frame);
    if (self->rate)
      gst_caps_set_simple(self->caps, "bin-width", G_TYPE_DOUBLE,
                          self->rate / self->settings.fft_size, NULL);
  }
  return gst_daqiri_frame_to_buffer(frame, error);
}

static void push_spectrogram(GstDaqiriSpectrum *self) {
  const gint64 pts = self->spectrogram.first.pts;
  GstBuffer *buffer =
      self->spectrogram.is_picture ? take_picture(self) : take_frame(self, &self->failure);
  if (buffer) {
    GST_BUFFER_PTS(buffer) = pts < 0 ? GST_CLOCK_TIME_NONE : (GstClockTime)pts;
    gst_daqiri_transform_push_buffer(&self->parent, buffer, self->caps);
  }
}

static void add_row(const DqRow *row, gpointer data) {
  GstDaqiriSpectrum *self = data;
  gst_daqiri_transform_count(&self->parent, SPECTRA, 1);
  if (!self->failure && dq_spectrogram_add(&self->spectrogram, row))
    push_spectrogram(self);
}

/* Ends a call into the spectrum, which has succeeded if @is_done. */
static gboolean collect(GstDaqiriSpectrum *self, gboolean is_done, GError **error) {
  const DqSpectrumCounts counts = dq_spectrum_take_counts(self->spectrum);
  gst_daqiri_transform_count(&self->parent, TRANSFORMS, counts.transforms);
  gst_daqiri_transform_count(&self->parent, SPOILT, counts.spoilt);
  if (!is_done || !self->failure)
    return is_done;
  g_propagate_error(error, g_steal_pointer(&self->failure));
  return FALSE;
}

static void stop(GstDaqiriTransform *base) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(base);
  g_clear_pointer(&self->spectrum, dq_spectrum_free);
  dq_spectrogram_clear(&self->spectrogram);
  gst_clear_caps(&self->caps);
  g_clear_error(&self->failure);
}

static gboolean drain(GstDaqiriTransform *base, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(base);
  if (!self->spectrum)
    return TRUE;
  gboolean is_done = dq_spectrum_drain(self->spectrum, error);
  if (self->spectrogram.fresh && !self->failure)
    push_spectrogram(self);
  is_done = collect(self, is_done, error);
  stop(base);
  return is_done;
}

static gboolean downstream_takes(GstDaqiriSpectrum *self, const GstCaps *caps) {
  g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(GST_BASE_TRANSFORM_SRC_PAD(self), NULL);
  return gst_caps_can_intersect(caps, wanted);
}

/* A frame's length may change without a break in the spectra. */
static gboolean must_begin_anew(GstDaqiriSpectrum *self, const DqSpectrumInput *input,
                                double frequency) {
  return self->is_complex != input->is_complex || self->rate != input->rate ||
         self->frequency != frequency ||
         (self->caps && gst_pad_check_reconfigure(GST_BASE_TRANSFORM_SRC_PAD(self)) &&
          !downstream_takes(self, self->caps));
}

static void warn_of_hidden_channels(GstDaqiriSpectrum *self, GstDaqiriFrame *frame) {
  guint axes;
  const guint64 *shape = gst_daqiri_frame_get_shape(frame, &axes), last = shape[axes - 1];
  if (axes > 1 && last > 1 && last < 16 && gst_daqiri_frame_get_lane_run(frame, NULL) != 1)
    GST_ELEMENT_WARNING(self, STREAM, FAILED,
                        ("The frames are taken as one signal, although their last axis is only %lu "
                         "long. If that holds channels, or I and Q, set channels or complex on "
                         "cudareorder.",
                         last),
                        (NULL));
}

static gboolean begin(GstDaqiriSpectrum *self, GstDaqiriFrame *frame, const DqSpectrumInput *input,
                      double frequency, GError **error) {
  static const DqRealFft fft = {
      .open = open_fft, .run = run_fft, .close = (GDestroyNotify)gst_fft_f32_free};
  const DqSpectrumBackend backend = {.gpu = gst_daqiri_transform_get_gpu(&self->parent),
                                     .stream = gst_daqiri_transform_get_stream(&self->parent),
                                     .fft = &fft};
  g_autoptr(GstCaps) frames = gst_caps_new_empty_simple(FRAME_CAPS);
  const gboolean is_picture = !downstream_takes(self, frames);
  /* Without the last bin of a real signal, a picture has a width that encoders like. */
  const guint bins =
      dq_spectrum_bins(&self->settings, input->is_complex) - (is_picture && !input->is_complex);
  if (!dq_spectrogram_init(&self->spectrogram, &self->display, is_picture, bins, error))
    return FALSE;
  self->is_complex = input->is_complex;
  self->rate = input->rate;
  self->frequency = frequency;
  self->index = 0;
  self->has_unknown_holes = FALSE;
  if (is_picture) {
    self->caps = gst_caps_from_string(PICTURE_CAPS ", framerate=0/1, pixel-aspect-ratio=1/1");
    gst_caps_set_simple(self->caps, "width", G_TYPE_INT, bins, "height", G_TYPE_INT,
                        self->spectrogram.rows, NULL);
  }
  /* An output has the time of its first new sample, and leaves after its last. */
  const double samples =
      (double)self->spectrogram.step * self->settings.average * self->settings.fft_size;
  const double seconds = self->rate ? MIN(samples / self->rate, 3600) : 0;
  gst_daqiri_transform_set_latency(&self->parent, (GstClockTime)(seconds * GST_SECOND));
  warn_of_hidden_channels(self, frame);
  self->spectrum = dq_spectrum_new(&self->settings, input, backend, add_row, self, error);
  return self->spectrum != NULL;
}

/* A retune that was announced late changed samples of earlier frames. What has not left yet of
 * their spectra would carry the wrong tuning, so it is left out. */
static void spoil_retuned_samples(GstDaqiriSpectrum *self, GstDaqiriFrame *frame) {
  gint64 sample;
  double frequency, rate;
  for (guint i = 0; gst_daqiri_frame_get_retune(frame, i, &sample, &frequency, &rate) && sample < 0;
       i++)
    if ((self->frequency && frequency && frequency != self->frequency) ||
        (self->rate && rate && rate != self->rate)) {
      dq_spectrogram_spoil(&self->spectrogram, dq_spectrum_spoil(self->spectrum, -(guint64)sample));
      return;
    }
}

/* Takes the samples of @input from its first up to its end, which all have one tuning. */
static gboolean push_part(GstDaqiriSpectrum *self, GstDaqiriFrame *frame,
                          const DqSpectrumInput *input, double frequency, GError **error) {
  if ((self->spectrum && must_begin_anew(self, input, frequency) && !drain(&self->parent, error)) ||
      (!self->spectrum && !begin(self, frame, input, frequency, error)))
    return FALSE;
  self->has_unknown_holes |= gst_daqiri_frame_get_n_slots(frame) == 0;
  return collect(self, dq_spectrum_push(self->spectrum, input, error), error);
}

static gint64 add_delay(gint64 time, gint64 delay) {
  return MIN(time, G_MAXINT64 - delay) + delay;
}

/* Moves @input on to the samples after its end. They have @rate, or the same if that is 0. */
static void advance(DqSpectrumInput *input, double rate) {
  /* The first rate that the sensor tells of also holds for the samples before it. */
  const double old_rate = input->rate ? input->rate : rate;
  const double samples = (double)(input->end - input->first);
  const gint64 delay = old_rate ? llround(MIN(samples * GST_SECOND / old_rate, 0x1p60)) : 0;
  input->time = input->time ? add_delay(input->time, delay) : 0;
  input->pts = input->pts < 0 ? -1 : add_delay(input->pts, delay);
  input->sensor_time =
      input->sensor_time >= 0 && old_rate ? add_delay(input->sensor_time, delay) : -1;
  input->first = input->end;
  input->rate = rate ? rate : input->rate;
  input->discont = FALSE;
}

/* Divides the frame at its retunes, so that no output has samples of two tunings. */
static gboolean push_parts(GstDaqiriSpectrum *self, GstDaqiriFrame *frame, DqSpectrumInput input,
                           GError **error) {
  double frequency = gst_daqiri_frame_get_frequency(frame), next_frequency, rate;
  gint64 sample;
  for (guint i = 0; gst_daqiri_frame_get_retune(frame, i, &sample, &next_frequency, &rate); i++) {
    if (sample <= 0 || (guint64)sample >= input.samples)
      continue;
    input.end = sample;
    if (input.end > input.first && !push_part(self, frame, &input, frequency, error))
      return FALSE;
    advance(&input, rate);
    frequency = next_frequency ? next_frequency : frequency;
  }
  input.end = input.samples;
  return push_part(self, frame, &input, frequency, error);
}

static gboolean process(GstDaqiriTransform *base, GstDaqiriFrame *frame, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(base);
  const guint lanes = gst_daqiri_frame_get_n_lanes(frame);
  gsize size, n_numbers;
  const guint8 *on_host = gst_daqiri_frame_get_data(frame, &size);
  if (g_str_equal(gst_daqiri_frame_get_format(frame), "bytes"))
    return REFUSE(error, "The frames are bytes of no known format. Set input-format on "
                         "cudareorder, and complex=true for I/Q samples.");
  if (self->lane >= lanes)
    return REFUSE(error, "lane=%u does not exist: the frames have %u, counted from 0.", self->lane,
                  lanes);
  g_autofree guint64 *holes = gst_daqiri_frame_get_holes(frame, &n_numbers);
  g_autoptr(GVariant) fields = gst_daqiri_frame_get_fields(frame);
  const DqSpectrumInput input = {.data =
                                     on_host ? on_host : gst_daqiri_frame_get_device_address(frame),
                                 .format = gst_daqiri_frame_get_format(frame),
                                 .is_complex = gst_daqiri_frame_is_complex(frame),
                                 .samples = gst_daqiri_frame_get_n_samples(frame) / lanes,
                                 .lane = self->lane,
                                 .lanes = lanes,
                                 .run = gst_daqiri_frame_get_lane_run(frame, error),
                                 .holes = holes,
                                 .n_holes = n_numbers / 2,
                                 .rate = gst_daqiri_frame_get_rate(frame),
                                 .time = gst_daqiri_frame_get_time(frame),
                                 .pts = (gint64)gst_daqiri_frame_get_pts(frame),
                                 .sensor_time = gst_daqiri_frame_get_sensor_time(frame),
                                 .fields = fields,
                                 .discont = gst_daqiri_frame_is_discont(frame)};
  if (!input.run)
    return FALSE;
  if (self->spectrum)
    spoil_retuned_samples(self, frame);
  return push_parts(self, frame, input, error);
}

static gboolean check(GstDaqiriTransform *base, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(base);
  const double low = self->display.min_db, high = self->display.max_db;
  return dq_spectrum_check(&self->settings, error) &&
         ((low < high && isfinite(high - low)) || (low == 0 && high == 0) ||
          REFUSE(error, "min-db=%g is not below max-db=%g. Set both, or neither.", low, high));
}

static gboolean check_cuda(GstDaqiriTransform *base, GError **error) {
  return dq_spectrum_load_cufft(error);
}

#define ADD(member, kind, name, blurb, ...)                                                        \
  gst_daqiri_transform_class_install_property(klass, offsetof(GstDaqiriSpectrum, member),          \
                                              g_param_spec_##kind(name, name, blurb, __VA_ARGS__))

static void add_properties(GstDaqiriTransformClass *klass) {
  static const GEnumValue windows[] = {
      {DQ_WINDOW_HANN, "For most signals", "hann"},
      {DQ_WINDOW_HAMMING, "Lower near side lobes", "hamming"},
      {DQ_WINDOW_BLACKMAN_HARRIS, "For weak signals beside strong ones", "blackman-harris"},
      {DQ_WINDOW_FLAT_TOP, "For the true power of a tone between bins", "flat-top"},
      {DQ_WINDOW_RECTANGULAR, "None", "rectangular"},
      {0},
  };
  const GType window_type = g_enum_register_static("GstDaqiriSpectrumWindow", windows);
  const GParamFlags fixed = G_PARAM_READWRITE | GST_PARAM_MUTABLE_READY;
  const GParamFlags live = G_PARAM_READWRITE | GST_PARAM_MUTABLE_PLAYING;
  gst_type_mark_as_plugin_api(window_type, 0);
  ADD(settings.fft_size, uint, "fft-size", "Samples a transform", 16, 1 << 22, 1024, fixed);
  ADD(settings.window, enum, "window", "The window on each transform", window_type, DQ_WINDOW_HANN,
      fixed);
  ADD(settings.average, uint, "average", "Transforms a spectrum", 1, G_MAXINT, 1, fixed);
  ADD(lane, uint, "lane", "The lane or audio channel, counted from 0", 0, G_MAXINT, 0, fixed);
  ADD(display.rows, uint, "rows", "Spectra a buffer (0: 1, or 256 in a picture)", 0, 1 << 28, 0,
      fixed);
  ADD(display.decibels, boolean, "decibels", "Frames hold 10 log10 of the power", FALSE, fixed);
  ADD(display.step, uint, "step", "New rows from one picture to the next (0: all)", 0, G_MAXUINT, 0,
      fixed);
  ADD(display.min_db, double, "min-db",
      "The power of the darkest colour (both 0: as each picture needs)", -G_MAXFLOAT, G_MAXFLOAT, 0,
      live);
  ADD(display.max_db, double, "max-db", "The power of the brightest colour", -G_MAXFLOAT,
      G_MAXFLOAT, 0, live);
  gst_daqiri_transform_class_allow_leaking(klass);
}

static void gst_daqiri_spectrum_class_init(GstDaqiriSpectrumClass *klass) {
  static GstStaticPadTemplate sink = GST_STATIC_PAD_TEMPLATE(
      "sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS(FRAME_CAPS "; " AUDIO_CAPS));
  static GstStaticPadTemplate source = GST_STATIC_PAD_TEMPLATE(
      "src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(FRAME_CAPS "; " PICTURE_CAPS));
  static const char *const counters[] = {"transforms", "spoilt", "spectra", NULL};
  GstDaqiriTransformClass *transform = &klass->parent_class;
  transform->counters = counters;
  transform->check = check;
  transform->check_cuda = check_cuda;
  transform->process_cpu = transform->process_cuda = process;
  transform->drain = drain;
  transform->stop = stop;
  add_properties(transform);
  gst_element_class_add_static_pad_template(GST_ELEMENT_CLASS(klass), &sink);
  gst_element_class_add_static_pad_template(GST_ELEMENT_CLASS(klass), &source);
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Spectrum analyser", "Filter/Analyzer",
      "Gives power spectra as frames, or a waterfall as video, on a GPU or the CPU",
      "The gst-daqiri authors");
}

static void gst_daqiri_spectrum_init(GstDaqiriSpectrum *self) {
}
