/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqirispectrum: power spectra of frames or audio, as frames or as a waterfall picture.
 *
 *   gst-launch-1.0 daqiritestsrc pattern=radio num-packets=65536 \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 input-format=s16le complex=true \
 *     ! daqirispectrum average=64 ! pngenc ! filesink location=waterfall.png
 */
#include "elements.h"

#include "dsp/spectrum/spectrogram.h"
#include "private/leaky-queue.h"
#include "reorder/settings.h"

#include <gst/fft/gstfftf32.h>

#define PICTURE_CAPS "video/x-raw, format=RGBA"

typedef enum { LEAKY_AUTO, LEAKY_YES, LEAKY_NO } Leaky;

struct _GstDaqiriSpectrum {
  GstDaqiriFilter parent;
  DqSpectrumSettings settings;
  DqSpectrogramSettings looks;
  DqBackendChoice backend;
  Leaky leaky;

  GstDaqiriLeakyQueue
      *leaky_queue; /* Where it is leaky. Its thread then owns all below @skipped. */
  gboolean has_begun;
  guint64 skipped;

  GstCaps *caps; /* Of the input. */
  DqGpu *gpu;
  DqSpectrum *spectrum;
  DqSpectrogram spectrogram;
  gboolean has_failed;
};
G_DEFINE_TYPE(GstDaqiriSpectrum, gst_daqiri_spectrum, gst_daqiri_filter_get_type())

static gpointer open_fft(guint size) {
  return gst_fft_f32_new((int)size, FALSE);
}

static void run_fft(gpointer fft, const float *samples, DqComplex *bins) {
  gst_fft_f32_fft(fft, samples, (GstFFTF32Complex *)bins);
}

static void push_spectrogram(GstDaqiriSpectrum *self) {
  const gsize size = dq_spectrogram_size(&self->spectrogram);
  guint8 *data = g_malloc(size);
  DqFrameInfo *info = dq_spectrogram_take(&self->spectrogram, data);
  GstBuffer *buffer = gst_buffer_new_wrapped(data, size);
  if (info)
    gst_daqiri_buffer_describe_frame(buffer, info);
  g_clear_pointer(&info, g_atomic_rc_box_release);
  if (self->spectrogram.first.pts >= 0)
    self->parent.last_pts = GST_BUFFER_PTS(buffer) =
        MAX((GstClockTime)self->spectrogram.first.pts, self->parent.last_pts);
  gst_daqiri_filter_push(&self->parent, buffer);
}

static void add_row(const DqRow *row, gpointer data) {
  GstDaqiriSpectrum *self = data;
  if (dq_spectrogram_add(&self->spectrogram, row))
    push_spectrogram(self);
}

static GstCaps *describe_frames(const GstDaqiriSpectrum *self, const DqFrameType *input) {
  const DqSpectrogram *spectrogram = &self->spectrogram;
  DqFrameType type;
  dq_frame_type_init(&type, "f32");
  type.shape = spectrogram->rows > 1 ? (DqShape){2, {spectrogram->rows, spectrogram->bins}}
                                     : (DqShape){1, {spectrogram->bins}};
  type.slots = spectrogram->rows;
  type.slot_size = spectrogram->bins * sizeof(float);
  type.frequency = input->frequency;
  GstCaps *caps = gst_daqiri_caps_new_frames(&type);
  if (input->rate)
    gst_caps_set_simple(caps, "bin-width", G_TYPE_DOUBLE, input->rate / self->settings.fft_size,
                        NULL);
  return caps;
}

static GstCaps *describe_pictures(const GstDaqiriSpectrum *self) {
  GstCaps *caps = gst_caps_from_string(PICTURE_CAPS ", framerate=0/1, pixel-aspect-ratio=1/1");
  gst_caps_set_simple(caps, "width", G_TYPE_INT, self->spectrogram.bins, "height", G_TYPE_INT,
                      self->spectrogram.rows, NULL);
  return caps;
}

/* The work is done where the frames lie. */
static gboolean choose_gpu(GstDaqiriSpectrum *self, const DqFrame *frame, GError **error) {
  DqReport *report = &self->parent.stats.report;
  g_autoptr(GError) reason = NULL;
  self->gpu =
      frame && self->backend != DQ_BACKEND_CPU && dq_cufft_load(&reason) ? frame->gpu : NULL;
  dq_report_label(report, "backend", self->gpu ? "cuda" : "cpu");
  if (!self->gpu && self->backend == DQ_BACKEND_CUDA)
    return dq_refuse(error, "backend=cuda cannot be used: %s. Mend that, or set backend=cpu.",
                     reason ? reason->message : "the frames are not in device memory");
  if (reason)
    dq_report_notice(report, DQ_NOTICE_WARNING, "Spectra are computed on the CPU, because %s.",
                     reason->message);
  return TRUE;
}

static gboolean begin(GstDaqiriSpectrum *self, const DqFrameType *type, const DqFrame *frame,
                      GError **error) {
  static const DqRealFft fft = {open_fft, run_fft, (GDestroyNotify)gst_fft_f32_free};
  static GstStaticCaps any_frames = GST_STATIC_CAPS(GST_DAQIRI_FRAME_CAPS);
  g_autoptr(GstCaps) frames = gst_static_caps_get(&any_frames);
  g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(self->parent.srcpad, NULL);
  const gboolean is_picture = !gst_caps_can_intersect(frames, wanted);
  /* Without the last bin of a real signal, a picture has a width that encoders like. */
  const guint bins = dq_spectrum_bins(&self->settings, type) - (is_picture && !type->is_complex);
  if (!dq_spectrogram_init(&self->spectrogram, &self->looks, is_picture, bins, error) ||
      !choose_gpu(self, frame, error))
    return FALSE;
  dq_frame_type_check_channels(type, &self->parent.stats.report);
  gst_daqiri_filter_set_caps(&self->parent,
                             is_picture ? describe_pictures(self) : describe_frames(self, type));
  self->spectrum = dq_spectrum_new(&self->settings, type, self->gpu, &fft,
                                   &self->parent.stats.report, add_row, self, error);
  return self->spectrum != NULL;
}

static void end(GstDaqiriSpectrum *self) {
  g_clear_pointer(&self->spectrum, dq_spectrum_free);
  dq_spectrogram_clear(&self->spectrogram);
}

static gboolean finish(GstDaqiriSpectrum *self, GError **error) {
  const gboolean is_done = !self->spectrum || dq_spectrum_drain(self->spectrum, error);
  if (self->spectrum && self->spectrogram.fresh)
    push_spectrogram(self);
  end(self);
  return is_done;
}

static gboolean analyse(GstDaqiriSpectrum *self, GstBuffer *buffer, gboolean follows_gap,
                        GError **error) {
  const DqFrame *frame = gst_daqiri_memory_peek_frame(buffer);
  DqFrameType type;
  DqSpectrumInput input = {.type = &type,
                           gst_daqiri_buffer_peek_frame_info(buffer),
                           gst_daqiri_buffer_get_time(buffer, &self->parent.epoch),
                           (gint64)GST_BUFFER_PTS(buffer),
                           follows_gap || GST_BUFFER_IS_DISCONT(buffer)};
  GstMapInfo map;
  if (gst_buffer_get_size(buffer) == 0)
    return TRUE;
  if (!gst_daqiri_caps_read(self->caps, gst_buffer_get_size(buffer), &type, error))
    return FALSE;
  if (g_str_equal(type.format, "bytes"))
    return dq_refuse(error, "The frames are bytes of no known format. Set input-format on "
                            "cudareorder, and complex=true for I/Q samples.");
  const gboolean begins_anew = (self->gpu && (!frame || frame->gpu != self->gpu)) ||
                               gst_daqiri_filter_needs_caps(&self->parent);
  if ((begins_anew && !finish(self, error)) ||
      (!self->spectrum && !begin(self, &type, frame, error)))
    return FALSE;
  if (self->gpu) {
    input.bytes = gst_daqiri_buffer_lend_frame(buffer, frame);
    return dq_spectrum_push(self->spectrum, &input, error);
  }
  if (!gst_daqiri_buffer_map(buffer, &map, error))
    return FALSE;
  input.bytes = (DqBytes){map.data, map.size};
  const gboolean is_done = dq_spectrum_push(self->spectrum, &input, error);
  gst_buffer_unmap(buffer, &map);
  return is_done;
}

static void read_mail(GstBuffer *buffer, gboolean follows_gap, gpointer data) {
  GstDaqiriSpectrum *self = data;
  GError *error = NULL;
  if (self->has_failed || analyse(self, buffer, follows_gap, &error))
    return;
  self->has_failed = TRUE;
  gst_daqiri_post_error(self, error);
}

static void note_skip(gpointer data) {
  GstDaqiriSpectrum *self = data;
  DqReport *report = &self->parent.stats.report;
  dq_report_set(report, DQ_SPECTRUM_SKIPPED, ++self->skipped);
  if (self->skipped == 1)
    dq_report_notice(report, DQ_NOTICE_INFO,
                     "Frames are left out of the spectra, so as not to slow the stream. With "
                     "leaky=no it would wait.");
}

static DqStatus take(GstDaqiriFilter *filter, GstBuffer *buffer, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(filter);
  GstClockTime latency;
  if (!self->has_begun && (self->leaky == LEAKY_AUTO ? gst_daqiri_filter_is_live(filter, &latency)
                                                     : self->leaky == LEAKY_YES))
    self->leaky_queue = gst_daqiri_leaky_queue_new(read_mail, note_skip, self);
  self->has_begun = TRUE;
  filter->is_detached = self->leaky_queue != NULL;
  if (!self->leaky_queue)
    return analyse(self, buffer, FALSE, error) ? DQ_OK : DQ_FAILED;
  gst_daqiri_leaky_queue_offer(self->leaky_queue, buffer);
  return DQ_OK;
}

static DqStatus drain(GstDaqiriFilter *filter, gboolean is_end, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(filter);
  if (self->leaky_queue)
    gst_daqiri_leaky_queue_wait(self->leaky_queue);
  return !is_end || self->has_failed || finish(self, error) ? DQ_OK : DQ_FAILED;
}

/* A frame's length may change without a break in the spectra. */
static DqStatus take_caps(GstDaqiriFilter *filter, GstCaps *caps, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(filter);
  DqFrameType before, next;
  const gboolean goes_on = gst_daqiri_caps_read(self->caps, 0, &before, NULL) &&
                           gst_daqiri_caps_read(caps, 0, &next, NULL) &&
                           before.is_complex == next.is_complex && before.rate == next.rate &&
                           before.frequency == next.frequency;
  const DqStatus status = drain(filter, !goes_on, error);
  gst_caps_replace(&self->caps, caps);
  return status;
}

static gboolean check(GstElement *element, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(element);
  const DqSpectrogramSettings *looks = &self->looks;
  return dq_spectrum_check(&self->settings, error) &&
         ((looks->min_db < looks->max_db && isfinite(looks->max_db - looks->min_db)) ||
          (looks->min_db == 0 && looks->max_db == 0) ||
          dq_refuse(error, "min-db=%g is not below max-db=%g. Set both, or neither.", looks->min_db,
                    looks->max_db));
}

static gboolean start(GstDaqiriFilter *filter, GError **error) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(filter);
  self->has_begun = self->has_failed = FALSE;
  self->skipped = dq_report_read(&filter->stats.report).counters[DQ_SPECTRUM_SKIPPED];
  self->caps = gst_pad_get_current_caps(filter->sinkpad);
  if (check(GST_ELEMENT(self), error))
    return TRUE;
  gst_clear_caps(&self->caps);
  return FALSE;
}

static void stop(GstDaqiriFilter *filter) {
  GstDaqiriSpectrum *self = GST_DAQIRI_SPECTRUM(filter);
  g_clear_pointer(&self->leaky_queue, gst_daqiri_leaky_queue_free);
  end(self);
  gst_clear_caps(&self->caps);
}

#define AT(member) klass, offsetof(GstDaqiriSpectrum, member)

static void add_properties(gpointer klass) {
  static const GEnumValue windows[] = {
      {DQ_WINDOW_HANN, "For most signals", "hann"},
      {DQ_WINDOW_HAMMING, "Lower near side lobes", "hamming"},
      {DQ_WINDOW_BLACKMAN_HARRIS, "For weak signals beside strong ones", "blackman-harris"},
      {DQ_WINDOW_FLAT_TOP, "For the true power of a tone between bins", "flat-top"},
      {DQ_WINDOW_RECTANGULAR, "None", "rectangular"},
      {0},
  };
  static const GEnumValue backends[] = {
      {DQ_BACKEND_AUTO, "The GPU for frames in device memory", "auto"},
      {DQ_BACKEND_CUDA, "The GPU, or an error", "cuda"},
      {DQ_BACKEND_CPU, "The CPU", "cpu"},
      {0},
  };
  static const GEnumValue leaks[] = {
      {LEAKY_AUTO, "If the stream is live", "auto"},
      {LEAKY_YES, "Upstream never waits", "yes"},
      {LEAKY_NO, "Every frame is used", "no"},
      {0},
  };
  gst_daqiri_add_uint(AT(settings.fft_size), "fft-size", 1024, "Samples a transform");
  gst_daqiri_add_enum(AT(settings.window), "window", "GstDaqiriSpectrumWindow", windows,
                      "The window on each transform");
  gst_daqiri_add_uint(AT(settings.average), "average", 1, "Transforms a spectrum");
  gst_daqiri_add_uint(AT(settings.lane), "lane", 0, "The lane or audio channel, counted from 0");
  gst_daqiri_add_uint(AT(looks.rows), "rows", 0, "Spectra a buffer (0: 1, or 256 in a picture)");
  gst_daqiri_add_boolean(AT(looks.decibels), "decibels", FALSE,
                         "Frames hold 10 log10 of the power");
  gst_daqiri_add_uint(AT(looks.step), "step", 0, "New rows from one picture to the next (0: all)");
  gst_daqiri_add_double(AT(looks.min_db), "min-db", 0,
                        "The power of the darkest colour (both 0: as each picture needs)");
  gst_daqiri_add_double(AT(looks.max_db), "max-db", 0, "The power of the brightest colour");
  gst_daqiri_add_enum(AT(backend), "backend", "GstDaqiriSpectrumBackend", backends,
                      "Where transforms are computed");
  gst_daqiri_add_enum(AT(leaky), "leaky", "GstDaqiriSpectrumLeaky", leaks,
                      "Work on a thread of its own, and skip frames while that is busy");
}

static void gst_daqiri_spectrum_class_init(GstDaqiriSpectrumClass *klass) {
  GstDaqiriFilterClass *filter = &klass->parent_class;
  filter->counters = dq_spectrum_counters;
  filter->start = start;
  filter->stop = stop;
  filter->take = take;
  filter->take_caps = take_caps;
  filter->drain = drain;
  gst_daqiri_set_check(klass, check);
  add_properties(klass);
  gst_daqiri_add_pad_template(klass, GST_PAD_SINK,
                              GST_DAQIRI_FRAME_CAPS
                              "; audio/x-raw, layout=interleaved, format={F32LE,F64LE,S32LE,S32BE,"
                              "S24LE,S24BE,S16LE,S16BE,S8,U8}");
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_FRAME_CAPS "; " PICTURE_CAPS);
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Spectrum analyser", "Filter/Analyzer",
      "Gives power spectra as frames, or a waterfall as video, on a GPU or the CPU", AUTHOR);
}

static void gst_daqiri_spectrum_init(GstDaqiriSpectrum *self) {
}
