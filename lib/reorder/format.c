/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/format.h"

#include "base/status.h"
#include "base/text.h"

/* Reads a name such as s12be or f32le, which is also a type of frame. */
static gboolean parse_number(DqFormat *format, const char *name) {
  DqConversion *how = &format->conversion;
  if (!name[0] || !strchr("suf", name[0]) || !g_ascii_isdigit(name[1]))
    return FALSE;
  char *order;
  const guint64 bits = g_ascii_strtoull(name + 1, &order, 10);
  const gboolean is_float = name[0] == 'f';
  if (is_float ? bits != 16 && bits != 32 && bits != 64 : bits < 1 || bits > 32)
    return FALSE;
  if (!g_str_equal(order, "be") && !g_str_equal(order, "le") && (*order || bits > 8))
    return FALSE;
  if (is_float)
    how->input = bits == 16 ? DQ_INPUT_F16 : bits == 32 ? DQ_INPUT_F32 : DQ_INPUT_F64;
  how->bits = bits;
  how->is_signed = name[0] == 's';
  how->big_endian = !g_str_equal(order, "le");
  return dq_frame_type_init_as(&format->type, (DqSampleKind)name[0], bits, how->big_endian);
}

/* Reads the name of a format that no frame can hold, so that it must be converted. */
static gboolean parse_packing(DqConversion *how, const char *name) {
  guint64 bits;
  if (g_str_equal(name, "u12packed"))
    *how = (DqConversion){.input = DQ_INPUT_U12_PACKED, .bits = 12};
  else if (g_str_has_prefix(name, "bfp") &&
           g_ascii_string_to_unsigned(name + strlen("bfp"), 10, 8, 16, &bits, NULL))
    *how =
        (DqConversion){.input = DQ_INPUT_BFP, .bits = bits, .is_signed = true, .big_endian = true};
  else
    return FALSE;
  return TRUE;
}

static gboolean parse_input(DqFormat *format, const char *text, GError **error) {
  g_autofree char *name = g_strstrip(g_ascii_strdown(text, -1));
  return parse_packing(&format->conversion, name) || parse_number(format, name) ||
         dq_refuse(error,
                   "input-format=%s is no sample format. Write s or u, 1 to 32 bits, and above 8 "
                   "bits be or le: s8, u2le, s12be. The others are f16, f32 and f64 with be or le, "
                   "u12packed, and bfp8 to bfp16.",
                   text);
}

static gboolean parse_output(DqFormat *format, const char *text, GError **error) {
  static const char *const names[] = {"", "f16", "bf16", "f32", "f64", "u8", "u16", "s16", "s32"};
  DqConversion *how = &format->conversion;
  g_autofree char *name = g_strstrip(g_ascii_strdown(text, -1));
  for (guint i = DQ_OUTPUT_F16; i < G_N_ELEMENTS(names); i++)
    if (g_str_equal(name, names[i]))
      how->output = i;
  how->wide = how->output == DQ_OUTPUT_F64 || how->output == DQ_OUTPUT_S32 || how->bits > 24;
  dq_frame_type_init(&format->type, names[how->output]);
  return how->output != DQ_OUTPUT_SAME ||
         dq_refuse(error,
                   "output-format=%s is unknown. Choose f16, bf16, f32, f64, u8, u16, s16 or s32.",
                   text);
}

static gboolean parse_levels(DqConversion *how, const char *text, GError **error) {
  g_auto(GStrv) levels = dq_text_split(text, ",");
  if (how->bits > 4)
    return dq_refuse(error,
                     "levels=%s needs codes of up to 4 bits, and input-format has %u. Use bias and "
                     "scale.",
                     text, how->bits);
  if (g_strv_length(levels) != 1U << how->bits)
    return dq_refuse(error, "levels=%s has %u values. Give %u, one for each code of %u bits.", text,
                     g_strv_length(levels), 1U << how->bits, how->bits);
  for (guint i = 0; levels[i]; i++) {
    char *end;
    how->levels[i] = g_ascii_strtod(levels[i], &end);
    if (*end || !(fabs(how->levels[i]) <= DQ_MAX_REAL))
      return dq_refuse(error, "levels=%s: \"%s\" is no number of at most %g. Write -3,-1,1,3.",
                       text, levels[i], DQ_MAX_REAL);
    how->levels32[i] = (float)how->levels[i];
  }
  how->has_levels = true;
  how->is_signed = false; /* The code is an index. */
  return TRUE;
}

static gboolean parse_conversion(DqFormat *format, const DqReorderSettings *settings,
                                 GError **error) {
  DqConversion *how = &format->conversion;
  gboolean has_levels = dq_text_is_set(settings->levels);
  if (has_levels && how->input != DQ_INPUT_INTEGER)
    return dq_refuse(
        error,
        "levels=%s needs integer codes of up to 4 bits, which input-format=%s does not "
        "have. Use bias and scale.",
        settings->levels, settings->input_format);
  if (!dq_text_is_set(settings->output_format)) {
    if (how->input == DQ_INPUT_U12_PACKED || how->input == DQ_INPUT_BFP)
      return dq_refuse(error,
                       "input-format=%s needs output-format. Set it, to %s for example, or leave "
                       "out input-format to keep the bytes as they are.",
                       settings->input_format, how->input == DQ_INPUT_BFP ? "f32" : "u16");
    if (has_levels)
      return dq_refuse(error, "levels=%s needs output-format. Set it, to f32 for example.",
                       settings->levels);
    return (settings->bias == 0 && settings->scale == 1) ||
           dq_refuse(error, "bias=%g and scale=%g need output-format. Set it, to f32 for example.",
                     settings->bias, settings->scale);
  }
  if (!parse_output(format, settings->output_format, error))
    return FALSE;
  if (!dq_text_is_set(settings->input_format))
    return dq_refuse(error, "output-format=%s needs input-format. Set it, to s16be for example.",
                     settings->output_format);
  /* Adding +0 would turn a float's -0 into +0. Adding -0 changes no value. */
  how->bias = settings->bias == 0 && how->input != DQ_INPUT_INTEGER ? -0.0 : settings->bias;
  how->scale = settings->scale;
  how->bias32 = (float)how->bias;
  how->scale32 = (float)settings->scale;
  return !has_levels || parse_levels(how, settings->levels, error);
}

/* A first axis of L is the number of lanes. */
static gboolean parse_shape(DqShape *shape, const char *text, guint lanes, GError **error) {
  g_autofree char *numbers =
      g_str_has_prefix(text, "Lx") ? g_strdup_printf("%u%s", lanes, text + 1) : g_strdup(text);
  return dq_shape_parse(shape, numbers, error);
}

gboolean dq_format_init(DqFormat *format, const DqReorderSettings *settings, guint lanes,
                        GError **error) {
  DqFrameType *type = &format->type;
  format->conversion = (DqConversion){.bits = 8};
  dq_frame_type_init(type, "bytes");
  if ((dq_text_is_set(settings->input_format) &&
       !parse_input(format, settings->input_format, error)) ||
      !parse_conversion(format, settings, error))
    return FALSE;
  type->is_complex = settings->complex_samples;
  type->channels = MAX(settings->channels, 1);
  type->rate = settings->sample_rate;
  return !dq_text_is_set(settings->shape) ||
         parse_shape(&type->shape, settings->shape, lanes, error);
}
