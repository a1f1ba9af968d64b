/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "elements/support/reference.h"

static double read_sample(const Reference *how, const guint8 *from, gsize index) {
  guint64 code = 0;
  for (guint i = 0; i < how->bits; i++) {
    gsize at = index * how->bits + i;
    if (how->big_endian)
      code = code << 1 | (from[at / 8] >> (7 - at % 8) & 1);
    else
      code |= (guint64)(from[at / 8] >> (at % 8) & 1) << i;
  }
  if (how->levels)
    return how->levels[code];
  double range = ldexp(1, (int)how->bits), value = (double)code;
  return how->is_signed && value >= range / 2 ? value - range : value;
}

static guint64 small_float(double value, int fraction, int exponent_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double infinity = ldexp(2 * bias + 1, fraction), size = fabs(value);
  int exponent = size == 0 || isinf(size) ? 1 - bias : MAX(ilogb(size), 1 - bias);
  double code = nearbyint(ldexp(size, fraction - exponent)) + ldexp(exponent + bias - 1, fraction);
  return (signbit(value) ? 0x8000 : 0) | (guint64)fmin(code, infinity);
}

static guint64 integer(double value, double low, double high) {
  return (guint64)(gint64)fmin(fmax(nearbyint(value), low), high);
}

static guint write_sample(const char *output, double value, guint8 *to) {
  const guint bits = g_ascii_strtoull(output + (output[0] == 'b' ? 2 : 1), NULL, 10);
  const double range = ldexp(1, (int)bits);
  const float single = (float)value;
  guint64 word = 0;
  if (output[0] == 'u')
    word = integer(value, 0, range - 1);
  else if (output[0] == 's')
    word = integer(value, -range / 2, range / 2 - 1);
  else if (bits == 16)
    word = output[0] == 'b' ? small_float(value, 7, 8) : small_float(value, 10, 5);
  else
    memcpy(&word, bits == 32 ? (const void *)&single : &value, bits / 8);
  for (guint i = 0; i < bits / 8; i++)
    to[i] = word >> (8 * i);
  return bits / 8;
}

gsize reference_convert(const Reference *how, const guint8 *from, gsize size, guint8 *to) {
  if (!how->output) {
    memcpy(to, from, size);
    return size;
  }
  gboolean wide =
      how->bits > 24 || g_str_equal(how->output, "f64") || g_str_equal(how->output, "s32");
  gsize written = 0;
  for (gsize i = 0; i < size * 8 / how->bits; i++) {
    double value = read_sample(how, from, i);
    value = wide ? (value + how->bias) * how->scale
                 : ((float)value + (float)how->bias) * (float)how->scale;
    written += write_sample(how->output, value, to + written);
  }
  return written;
}

DqConversion reference_to_conversion(const Reference *how) {
  g_autofree char *input = g_strdup_printf("%c%u%s", how->is_signed ? 's' : 'u', how->bits,
                                           how->big_endian ? "be" : "le");
  g_autoptr(GString) levels = g_string_new(NULL);
  for (guint i = 0; how->levels && i < 1U << how->bits; i++)
    g_string_append_printf(levels, "%.17g,", how->levels[i]);
  DqReorderSettings settings = {.input_format = input,
                                .output_format = (char *)how->output,
                                .levels = levels->str,
                                .bias = how->bias,
                                .scale = how->scale};
  g_autoptr(GError) error = NULL;
  DqFormat format;
  dq_format_init(&format, &settings, 1, &error);
  g_assert_no_error(error);
  return format.conversion;
}
