/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/media.h"

#include <gst/video/gstvideometa.h>
#include <math.h>

#define MAX_CHANNELS 64

/* Each narrows @fields, which downstream takes, to frames of @type, or says why it cannot. */
typedef const char *(*Fit)(GstStructure *fields, const DqFrameType *type);

static gboolean set_value(GstStructure *fields, const char *name, GValue *value) {
  const GValue *wanted = gst_structure_get_value(fields, name);
  const gboolean fits = !wanted || gst_value_intersect(NULL, wanted, value);
  if (fits)
    gst_structure_set_value(fields, name, value);
  g_value_unset(value);
  return fits;
}

static gboolean set_int(GstStructure *fields, const char *name, guint64 number) {
  GValue value = G_VALUE_INIT;
  g_value_set_int(g_value_init(&value, G_TYPE_INT), (int)number);
  return number <= G_MAXINT && set_value(fields, name, &value);
}

static gboolean set_string(GstStructure *fields, const char *name, const char *text) {
  GValue value = G_VALUE_INIT;
  g_value_set_string(g_value_init(&value, G_TYPE_STRING), text);
  return set_value(fields, name, &value);
}

static void set_framerate(GstStructure *fields, const DqFrameType *type) {
  const double duration = dq_frame_type_duration(type);
  int frames = 0, seconds = 1;
  if (duration > 1e-9 && duration < 1e9)
    gst_util_double_to_fraction(1 / duration, &frames, &seconds);
  if (gst_structure_has_field(fields, "framerate"))
    gst_structure_fixate_field_nearest_fraction(fields, "framerate", frames, seconds);
  else
    gst_structure_set(fields, "framerate", GST_TYPE_FRACTION, frames, seconds, NULL);
}

static const char *fit_audio(GstStructure *fields, const DqFrameType *type) {
  const DqShape *shape = &type->shape;
  g_autofree char *format = g_strdup_printf("%c%u%s", g_ascii_toupper(type->kind), type->bits,
                                            type->bits == 8    ? ""
                                            : type->big_endian ? "BE"
                                                               : "LE");
  int asked = 1;
  if (type->bits % 8 || type->bits > (type->kind == DQ_SAMPLE_FLOAT ? 64 : 32) ||
      (type->bits == 16 && type->kind != DQ_SAMPLE_SIGNED && type->kind != DQ_SAMPLE_UNSIGNED) ||
      g_str_equal(type->format, "bytes") || !set_string(fields, "format", format))
    return "that audio has another sample format. Set input-format and output-format, or add "
           "audioconvert";
  if (type->lanes > 1)
    return "audio cannot have lanes. Keep one, with match";
  gst_structure_get_int(fields, "channels", &asked);
  const guint64 channels = type->is_complex  ? (guint64)2 * type->channels
                           : shape->axes > 1 ? shape->lengths[shape->axes - 1]
                                             : (guint64)MAX(asked, 1);
  if (channels > MAX_CHANNELS || dq_frame_type_size(type) % (channels * type->bits / 8) ||
      !set_int(fields, "channels", channels) || !set_string(fields, "layout", "interleaved"))
    return "the channels do not fit. Set channels, to 64 at most";
  if (type->rate ? type->rate != floor(type->rate) || type->rate > G_MAXINT ||
                       !set_int(fields, "rate", (guint64)type->rate)
                 : !gst_structure_has_field_typed(fields, "rate", G_TYPE_INT))
    return "audio needs a whole rate that both sides agree on. Set sample-rate";
  if (channels > 2 && !gst_structure_has_field(fields, "channel-mask"))
    gst_structure_set(fields, "channel-mask", GST_TYPE_BITMASK, (guint64)0, NULL);
  return NULL;
}

/* Left open, these would be fixed at the far end of their ranges. */
static void fix_picture(GstStructure *fields, const DqFrameType *type) {
  gst_structure_remove_fields(fields, "colorimetry", "chroma-site", NULL);
  if (gst_structure_has_field(fields, "pixel-aspect-ratio"))
    gst_structure_fixate_field_nearest_fraction(fields, "pixel-aspect-ratio", 1, 1);
  set_string(fields, "interlace-mode", "progressive");
  set_framerate(fields, type);
}

static const char *fit_video(GstStructure *fields, const DqFrameType *type) {
  const DqShape *shape = &type->shape;
  const char *wide = type->big_endian ? "GRAY16_BE" : "GRAY16_LE";
  int asked = 0;
  if (type->kind != DQ_SAMPLE_UNSIGNED || type->is_complex ||
      (type->bits != 8 && type->bits != 16) ||
      !set_string(fields, "format", type->bits == 8 ? "GRAY8" : wide))
    return "video is GRAY16 from u16 samples, or GRAY8 from u8. Set input-format and "
           "output-format, or add videoconvert";
  if (shape->axes == 3 && (shape->lengths[2] == 3 || shape->lengths[2] == 4))
    return "the last axis looks like colours, and this video is grey. Set shape to HEIGHTxWIDTH";
  gst_structure_get_int(fields, "width", &asked);
  const guint64 width = shape->axes > 1 ? shape->lengths[shape->axes - 1] : (guint64)MAX(asked, 0);
  if (!width || dq_shape_samples(shape) % width || dq_frame_type_size(type) > G_MAXINT ||
      !set_int(fields, "width", width) ||
      !set_int(fields, "height", dq_shape_samples(shape) / width))
    return "the picture's size is unknown or does not fit. Set shape to HEIGHTxWIDTH";
  fix_picture(fields, type);
  return NULL;
}

static const char *fit_cuda_memory(GstStructure *fields, const DqFrameType *type) {
  const char *why, *format = gst_daqiri_cuda_memory_find_format(type, &why);
  if (!format)
    return why;
  if (!set_string(fields, "format", format) || !set_int(fields, "height", type->shape.lengths[0]) ||
      !set_int(fields, "width", type->shape.lengths[1]))
    return "that CUDA element takes another format or size. Add cudaconvertscale";
  fix_picture(fields, type);
  /* Grey samples use the whole range, where luma would be taken to run from 16 to 235. */
  if (format[0] != 'R')
    set_string(fields, "colorimetry", "1:3:0:0");
  return NULL;
}

static const char *tensor_kind(DqSampleKind kind) {
  return kind == DQ_SAMPLE_FLOAT ? "float" : kind == DQ_SAMPLE_SIGNED ? "int" : "uint";
}

/* nnstreamer puts the fastest axis first, and may fill up with axes of length 1. */
static const char *fit_tensors(GstStructure *fields, const DqFrameType *type) {
  g_autofree char *name = g_strdup_printf("%s%u", tensor_kind(type->kind), type->bits);
  g_autoptr(GString) axes = g_string_new(type->is_complex ? "2" : "");
  const char *asked = gst_structure_get_string(fields, "dimensions");
  if (!dq_frame_type_is_native(type) || type->kind == DQ_SAMPLE_BRAIN_FLOAT ||
      !set_string(fields, "types", name))
    return "those tensors have another type. Set output-format";
  for (guint i = type->shape.axes; i-- > 0;)
    g_string_append_printf(axes, "%s%lu", axes->len ? ":" : "", type->shape.lengths[i]);
  while (asked && axes->len < strlen(asked))
    g_string_append(axes, ":1");
  if (!set_string(fields, "dimensions", axes->str) || !set_int(fields, "num_tensors", 1) ||
      !set_string(fields, "format", "static"))
    return "a frame is one static tensor, whose dimensions are shape in reverse. Set shape";
  set_framerate(fields, type);
  return NULL;
}

static Fit find_fit(const GstStructure *fields) {
  return gst_structure_has_name(fields, "audio/x-raw")     ? fit_audio
         : gst_structure_has_name(fields, "video/x-raw")   ? fit_video
         : gst_structure_has_name(fields, "other/tensors") ? fit_tensors
                                                           : NULL;
}

GstCaps *gst_daqiri_media_fit(const GstCaps *wanted, const DqFrameType *type, GError **error) {
  g_autoptr(GstCaps) own = gst_daqiri_caps_new_frames(type);
  const char *why = NULL;
  if (gst_caps_can_intersect(own, wanted))
    return g_steal_pointer(&own);
  for (guint i = 0; i < gst_caps_get_size(wanted); i++) {
    g_autoptr(GstCaps) caps = gst_caps_copy_nth(wanted, i);
    GstStructure *fields = gst_caps_get_structure(caps, 0);
    const gboolean is_cuda = gst_daqiri_caps_are_cuda_memory(caps);
    const Fit fit = is_cuda ? fit_cuda_memory : find_fit(fields);
    const char *objection = fit ? fit(fields, type) : NULL;
    if (!is_cuda)
      gst_caps_set_features(caps, 0, NULL);
    if (fit && !objection && gst_caps_can_intersect(caps, wanted)) {
      gst_daqiri_caps_set_slots(caps, type);
      return gst_caps_fixate(g_steal_pointer(&caps));
    }
    /* A converter offers its peer's format first, and then all others. */
    why = objection ? objection : why;
  }
  g_autofree char *text = gst_caps_to_string(own);
  g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
              "Downstream does not accept %s: %s.", text, why ? why : "change its caps to fit");
  return NULL;
}

GstCaps *gst_daqiri_media_negotiate(GstPad *srcpad, const DqFrameType *type, GError **error) {
  g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(srcpad, NULL);
  return gst_daqiri_media_fit(wanted, type, error);
}

gboolean gst_daqiri_media_mark(GstBuffer *buffer, const GstCaps *caps, GError **error) {
  const GstStructure *fields = gst_caps_get_structure(caps, 0);
  const Fit fit = find_fit(fields);
  GstMeta *old_layout = gst_buffer_get_meta(buffer, GST_VIDEO_META_API_TYPE);
  DqFrameType type;
  if (old_layout)
    gst_buffer_remove_meta(buffer, old_layout);
  const gboolean is_frame = (fit || gst_structure_has_field(fields, "rate")) &&
                            gst_daqiri_caps_read(caps, gst_buffer_get_size(buffer), &type, NULL);
  /* Our own caps and audio have a sample rate. Video and tensors have a frame rate, or 0. */
  double duration = is_frame ? dq_frame_type_duration(&type) : 0;
  int frames, seconds;
  if (gst_structure_get_fraction(fields, "framerate", &frames, &seconds) && frames > 0)
    duration = (double)seconds / frames;
  GST_BUFFER_DURATION(buffer) = duration > 0 && duration < 1e9
                                    ? (GstClockTime)llround(duration * GST_SECOND)
                                    : GST_CLOCK_TIME_NONE;
  if (gst_daqiri_caps_are_cuda_memory(caps))
    return gst_daqiri_cuda_memory_convert(buffer, caps, error);
  /* Without this, rows would be taken to be padded to four bytes. */
  if (is_frame && fit == fit_video) {
    gsize offsets[GST_VIDEO_MAX_PLANES] = {0};
    int strides[GST_VIDEO_MAX_PLANES] = {(int)(type.shape.lengths[1] * type.bits / 8)};
    gst_buffer_add_video_meta_full(
        buffer, 0, gst_video_format_from_string(gst_structure_get_string(fields, "format")),
        type.shape.lengths[1], type.shape.lengths[0], 1, offsets, strides);
  }
  return TRUE;
}

static gboolean read_audio(const GstStructure *fields, const char *format, gsize size,
                           DqFrameType *type) {
  g_autofree char *name = g_ascii_strdown(format, -1);
  int channels = 0, rate = 0;
  gst_structure_get(fields, "channels", G_TYPE_INT, &channels, "rate", G_TYPE_INT, &rate, NULL);
  if (!dq_frame_type_init(type, name) || type->bits % 8 || channels < 1 || rate < 1 ||
      g_strcmp0(gst_structure_get_string(fields, "layout"), "interleaved") != 0)
    return FALSE;
  dq_frame_type_init_as(type, type->kind, type->bits, type->big_endian);
  type->channels = channels;
  type->rate = rate;
  type->shape = (DqShape){channels > 1 ? 2 : 1, {size * 8 / type->bits / channels, channels}};
  return TRUE;
}

static gboolean read_video(const GstStructure *fields, const char *format, DqFrameType *type) {
  const gboolean is_wide = g_str_has_prefix(format, "GRAY16_");
  int width = 0, height = 0;
  gst_structure_get(fields, "width", G_TYPE_INT, &width, "height", G_TYPE_INT, &height, NULL);
  dq_frame_type_init_as(type, DQ_SAMPLE_UNSIGNED, is_wide ? 16 : 8, g_str_has_suffix(format, "BE"));
  type->shape = (DqShape){2, {MAX(height, 0), MAX(width, 0)}};
  return is_wide || g_str_equal(format, "GRAY8");
}

static gboolean read_tensors(const GstStructure *fields, DqFrameType *type) {
  const char *name = gst_structure_get_string(fields, "types");
  g_autofree char *axes = g_strdup(gst_structure_get_string(fields, "dimensions"));
  DqShape shape;
  if (!name || !axes || !dq_shape_parse(&shape, g_strdelimit(axes, ":", 'x'), NULL) ||
      !dq_frame_type_init_as(type, *name == 'i' ? DQ_SAMPLE_SIGNED : (DqSampleKind)*name,
                             g_ascii_strtoull(name + strcspn(name, "13468"), NULL, 10), FALSE))
    return FALSE;
  while (shape.axes > 1 && shape.lengths[shape.axes - 1] == 1)
    shape.axes--;
  while (shape.axes)
    type->shape.lengths[type->shape.axes++] = shape.lengths[--shape.axes];
  return type->shape.axes > 0;
}

gboolean gst_daqiri_media_read(const GstStructure *fields, gsize size, DqFrameType *type) {
  const char *format = gst_structure_get_string(fields, "format");
  const Fit fit = format ? find_fit(fields) : NULL;
  return fit == fit_audio   ? read_audio(fields, format, size, type)
         : fit == fit_video ? read_video(fields, format, type)
                            : fit && read_tensors(fields, type);
}
