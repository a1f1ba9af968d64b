/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Every back end against the reference: each pair of formats, at many alignments and lengths. */
#include "convert/convert.h"
#include "convert/scatter-kernel.h"
#include "elements/support/reference.h"
#include "memory/region.h"

#include <sys/mman.h>
#include <unistd.h>

#define MAX_IN 1200
#define MAX_OUT (MAX_IN * 64)
#define POISON 0xA5
/* Each alignment of the packet with each of the slot. */
#define MOVES (16 * 16)

typedef enum { INTEGER, FLOAT, MONO12_PACKED, BLOCK_FLOAT } Kind;

/* The shared reference reads only integers. This file reads the other kinds. */
typedef struct {
  Kind kind;
  Reference how;
} Case;

typedef void (*CheckFunc)(const Case *test, guint size, gconstpointer context);

static char *name_input(const Case *test) {
  const Reference *how = &test->how;
  if (test->kind == MONO12_PACKED)
    return g_strdup("u12packed");
  if (test->kind == BLOCK_FLOAT)
    return g_strdup_printf("bfp%u", how->bits);
  const char letter = how->is_signed ? 's' : 'u';
  return g_strdup_printf("%c%u%s", test->kind == FLOAT ? 'f' : letter, how->bits,
                         how->big_endian ? "be" : "le");
}

static DqConversion to_conversion(const Case *test) {
  if (test->kind == INTEGER)
    return reference_to_conversion(&test->how);
  g_autofree char *input = name_input(test);
  const DqReorderSettings settings = {.input_format = input,
                                      .output_format = (char *)test->how.output,
                                      .bias = test->how.bias,
                                      .scale = test->how.scale};
  g_autoptr(GError) error = NULL;
  DqFormat format;
  dq_format_init(&format, &settings, 1, &error);
  g_assert_no_error(error);
  return format.conversion;
}

/* The fewest bytes that hold whole samples. */
static guint group_size(const Case *test) {
  const guint bits = test->how.bits;
  return test->kind == BLOCK_FLOAT ? 1 + 3 * bits : bits / MIN(bits & -bits, 8);
}

/* Reads @count bits from bit @first, high bit first. */
static double read_bits(const guint8 *from, gsize first, int count) {
  double value = 0;
  for (gsize at = first; at < first + count; at++)
    value = 2 * value + (from[at / 8] >> (7 - at % 8) & 1);
  return value;
}

static double read_float(const Reference *how, const guint8 *from) {
  const int exponent_bits = how->bits == 16 ? 5 : how->bits == 32 ? 8 : 11;
  const int fraction_bits = (int)how->bits - 1 - exponent_bits, top = (1 << exponent_bits) - 1;
  guint8 bytes[8] = {0};
  for (guint i = 0; i < how->bits / 8; i++)
    bytes[i] = from[how->big_endian ? i : how->bits / 8 - 1 - i];
  const int exponent = (int)read_bits(bytes, 1, exponent_bits);
  const double fraction = ldexp(read_bits(bytes, 1 + exponent_bits, fraction_bits), -fraction_bits);
  double size = ldexp(fraction + (exponent > 0), MAX(exponent, 1) - top / 2);
  if (exponent == top)
    size = fraction > 0 ? NAN : INFINITY;
  return bytes[0] & 0x80 ? -size : size;
}

/* Sample @index of the group at @from. */
static double read_sample(const Case *test, const guint8 *from, gsize index) {
  const int bits = (int)test->how.bits;
  if (test->kind == FLOAT)
    return read_float(&test->how, from);
  if (test->kind == MONO12_PACKED)
    return 16 * read_bits(from, index ? 16 : 0, 8) + read_bits(from, index ? 8 : 12, 4);
  const gsize first = 8 + index * bits;
  const double mantissa = read_bits(from, first, bits) - ldexp(read_bits(from, first, 1), bits);
  return ldexp(mantissa, (int)read_bits(from, 4, 4));
}

static gsize write_sample(const Reference *how, double value, guint8 *to) {
  static const struct {
    const char *output, *bytes;
  } nans[] = {{"f16", "\0\x7E"},
              {"bf16", "\xC0\x7F"},
              {"f32", "\0\0\xC0\x7F"},
              {"f64", "\0\0\0\0\0\0\xF8\x7F"}};
  /* The shared reference computes and rounds, with the value as the level of code 0. */
  const Reference level = {.bits = how->bits > 24 ? 32 : 8,
                           .output = how->output,
                           .bias = how->bias == 0 ? -0.0 : how->bias,
                           .scale = how->scale,
                           .levels = &value};
  const gboolean is_nan = isnan(value) || (isinf(value) && how->scale == 0);
  if (is_nan)
    value = 0;
  const gsize size = reference_convert(&level, (const guint8[4]){0}, level.bits / 8, to);
  if (is_nan)
    memset(to, 0, size);
  for (guint i = 0; is_nan && i < G_N_ELEMENTS(nans); i++)
    if (g_str_equal(how->output, nans[i].output))
      memcpy(to, nans[i].bytes, size);
  return size;
}

/* Returns the bytes written. */
static gsize expect(const Case *test, const guint8 *from, gsize size, guint8 *to) {
  if (test->kind == INTEGER || !test->how.output)
    return reference_convert(&test->how, from, size, to);
  const guint samples = test->kind == BLOCK_FLOAT ? 24 : test->kind == MONO12_PACKED ? 2 : 1;
  gsize written = 0;
  for (gsize at = 0; at < size; at += group_size(test))
    for (guint i = 0; i < samples; i++)
      written += write_sample(&test->how, read_sample(test, from + at, i), to + written);
  return written;
}

static void each_length(const Case *test, CheckFunc check, gconstpointer context) {
  const guint unit = group_size(test), longest = test->kind == INTEGER ? 70 : 220;
  const gboolean skips = test->kind == INTEGER && test->how.output;
  for (guint size = unit; size <= longest; size += unit * (skips ? g_test_rand_int_range(1, 6) : 1))
    check(test, size, context);
  check(test, 16 * unit, context);
  check(test, g_test_rand_int_range(200, MAX_IN) / unit * unit, context);
}

/* Ties, saturation, overflow to infinity and numbers below the normal range all occur. */
static void each_scaling(Kind kind, Reference how, CheckFunc check, gconstpointer context) {
  static const double scalings[][2] = {{0, 1},   {0.5, 1},     {-3.7, -1.0 / 3}, {0, 0x1p-26},
                                       {1, 300}, {1e30, 1e30}, {0.1, 1e-41},     {0, 0}};
  static const double levels[] = {-3.3165, -1,   1,     3.3165, 0.5, 1.5, 2.5,   -0.0,
                                  7e4,     -7e4, 255.5, 1e-7,   9,   10,  65520, 1e30};
  for (guint i = 0; i < G_N_ELEMENTS(scalings); i++) {
    how.bias = scalings[i][0];
    how.scale = scalings[i][1];
    how.levels = how.bits <= 4 && i % 3 == 0 && (i > 0 || !how.is_signed) ? levels : NULL;
    const Case test = {.kind = kind, .how = how};
    const guint unit = group_size(&test);
    if (i == 0)
      each_length(&test, check, context);
    else
      check(&test, kind == INTEGER ? how.bits * 37 : MAX_IN / unit * unit, context);
  }
}

/* NULL is a plain copy. */
static const char *const outputs[] = {NULL, "f16", "bf16", "f32", "f64", "u8", "u16", "s16", "s32"};

static void each_input(const char *output, CheckFunc check, gconstpointer context) {
  if (!output) {
    each_length(&(Case){.how = {.bits = 8, .scale = 1}}, check, context);
    each_length(&(Case){.kind = FLOAT, .how = {.bits = 64, .big_endian = TRUE, .scale = 1}}, check,
                context);
    return;
  }
  for (guint bits = 1; bits <= 32; bits++)
    for (guint variant = 0; variant < 4; variant++)
      each_scaling(INTEGER, (Reference){bits, variant % 2 == 1, variant / 2 == 1, output}, check,
                   context);
  for (guint bits = 16; bits <= 64; bits *= 2)
    for (int big = 0; big < 2; big++)
      each_scaling(FLOAT, (Reference){.bits = bits, .big_endian = big, .output = output}, check,
                   context);
  each_scaling(MONO12_PACKED, (Reference){.bits = 12, .output = output}, check, context);
  for (guint bits = 8; bits <= 16; bits++)
    each_scaling(BLOCK_FLOAT, (Reference){.bits = bits, .output = output}, check, context);
}

/* Random bits are seldom a special value, a tie, or even within the range of a narrower output. So
 * this picks an exponent near the edge of some format, and a short fraction. It then moves that by
 * up to one in the last place, which also makes NaN from infinity. */
static guint64 pick_float(guint bits) {
  static const int edges[] = {-1023, -149, -134, -127, -25, -14, 0, 7, 15, 31, 127, 1024};
  const int exponent_bits = bits == 16 ? 5 : bits == 32 ? 8 : 11;
  const int fraction_bits = (int)bits - 1 - exponent_bits, top = (1 << exponent_bits) - 1;
  const int exponent =
      edges[g_test_rand_int_range(0, G_N_ELEMENTS(edges))] + top / 2 + g_test_rand_int_range(-1, 2);
  const int kept = g_test_rand_bit() ? 0 : g_test_rand_int_range(1, MIN(fraction_bits, 25) + 1);
  const guint64 fraction = (guint64)g_test_rand_int_range(0, 1 << kept) << (fraction_bits - kept);
  const guint64 sign = (guint64)g_test_rand_int_range(0, 2) << (bits - 1);
  return (sign | (guint64)CLAMP(exponent, 0, top) << fraction_bits | fraction) +
         g_test_rand_int_range(-1, 2);
}

static void fill_randomly(const Case *test, guint8 *bytes, gsize size) {
  static const guint8 extremes[] = {0x00, 0xFF, 0x80, 0x7F};
  gboolean extreme = g_test_rand_int_range(0, 4) == 0;
  for (gsize i = 0; i < size; i++)
    bytes[i] = extreme ? extremes[g_test_rand_int_range(0, 4)] : g_test_rand_int();
  const guint width = test->how.bits / 8;
  for (gsize at = 0; test->kind == FLOAT && at < size; at += width) {
    if (g_test_rand_int_range(0, 4) == 0)
      continue;
    const guint64 word = pick_float(test->how.bits);
    for (guint i = 0; i < width; i++)
      bytes[at + (test->how.big_endian ? width - 1 - i : i)] = word >> 8 * i;
  }
}

static void compare(const Case *test, guint size, const guint8 *got, const guint8 *wanted,
                    gsize length) {
  const Reference *how = &test->how;
  if (memcmp(got, wanted, length) != 0)
    g_error("%s to %s, %u bytes, bias %g, scale %g%s: the bytes differ", name_input(test),
            how->output ? how->output : "itself", size, how->bias, how->scale,
            how->levels ? ", levels" : "");
}

typedef struct {
  DqSimd simd;
  guint8 *page; /* Between two that fault. */
} Cpu;

static void check_cpu(const Case *test, guint size, gconstpointer context) {
  static _Alignas(64) guint8 got[MAX_OUT + 128], wanted[MAX_OUT + 128];
  const Cpu *cpu = context;
  const DqConversion conversion = to_conversion(test);
  const guint unit = dq_output_size(conversion.output);
  const gsize starts[] = {0, getpagesize() - size, g_test_rand_int_range(1, 64)};
  const gsize length = dq_conversion_size(&conversion, size) + 128;
  DqConverter converter;
  const DqSimd simd = dq_converter_init(&converter, &conversion, cpu->simd);
  if (test->kind != INTEGER && test->how.output)
    g_assert_cmpint(simd, ==, MIN(cpu->simd, DQ_SIMD_AVX2));
  g_assert_cmpuint(dq_conversion_group_size(&conversion), ==, group_size(test));
  for (guint i = 0; i < G_N_ELEMENTS(starts); i++) {
    guint8 *from = cpu->page + starts[i];
    guint skip = g_test_rand_int_range(0, 64) / unit * unit;
    fill_randomly(test, from, size);
    memset(got, POISON, length);
    memset(wanted, POISON, length);
    const gsize written = expect(test, from, size, wanted + skip);
    g_assert_cmpuint(dq_conversion_size(&conversion, size), ==, written);
    converter.convert(&converter, from, got + skip, size);
    compare(test, size, got, wanted, length);
  }
}

static void test_cpu(gconstpointer simd) {
  const DqConversion usual = reference_to_conversion(&(Reference){16, TRUE, TRUE, "f32", 0, 1});
  const gsize page = getpagesize();
  Cpu cpu = {GPOINTER_TO_INT(simd)};
  DqConverter converter;
  if (dq_converter_init(&converter, &usual, cpu.simd) != cpu.simd) {
    g_test_skip_printf("this processor lacks %s", cpu.simd == DQ_SIMD_AVX2 ? "avx2" : "avx512vbmi");
    return;
  }
  guint8 *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cpu.page = pages + page;
  g_assert_cmpint(mprotect(cpu.page, page, PROT_READ | PROT_WRITE), ==, 0);
  for (guint i = 0; i < G_N_ELEMENTS(outputs); i++)
    each_input(outputs[i], check_cpu, &cpu);
  munmap(pages, 3 * page);
}

typedef struct {
  DqGpu *gpu;
  DqStream *stream;
  DqRegion *moves, *in, *out; /* Pinned. */
  guint8 *wanted;
} Gpu;

/* The first packet starts its allocation and the last ends it, for a memory checker's sake. */
static void check_gpu(const Case *test, guint size, gconstpointer context) {
  static guint8 packet[MAX_IN], converted[MAX_OUT];
  const Gpu *gpu = context;
  const DqConversion conversion = to_conversion(test);
  const guint unit = dq_output_size(conversion.output);
  const gboolean aligned = g_test_rand_int_range(0, 4) == 0;
  fill_randomly(test, packet, size);
  const gsize out = expect(test, packet, size, converted);
  const gsize stride = dq_round_up(out, 16) + 32, in_stride = dq_round_up(size, 16) + 17;
  const guint step = aligned ? 16 : unit, count = 16 * (16 / step) + 2;

  DqMove *moves = (DqMove *)gpu->moves->data;
  memset(gpu->out->data, POISON, count * stride);
  memset(gpu->wanted, POISON, count * stride);
  for (guint i = 0; i < count; i++) {
    gsize offset = i * stride + (i + i / 16) % (16 / step) * (gsize)step;
    guint8 *from = gpu->in->data + (i == count - 1 ? gpu->in->size - size : i % 16 * in_stride);
    moves[i] =
        (DqMove){i == count - 2 ? NULL : memcpy(from, packet, size), gpu->out->data + offset};
    if (moves[i].from)
      memcpy(gpu->wanted + offset, converted, out);
    else
      memset(gpu->wanted + offset, 0, out);
  }
  g_autoptr(GError) error = NULL;
  DqScatterKernel scatter;
  g_assert_true(dq_scatter_kernel_init(&scatter, gpu->gpu, &conversion, NULL));
  dq_scatter_kernel_launch(&scatter, gpu->stream, moves, count, size, aligned);
  dq_stream_finish(gpu->stream, &error);
  g_assert_no_error(error);
  compare(test, size, gpu->out->data, gpu->wanted, count * stride);
}

static void test_gpu(gconstpointer output) {
  g_autoptr(GError) error = NULL;
  DqGpu *device = dq_gpu_get(0, &error);
  if (g_error_matches(error, DQ_ERROR, DQ_ERROR_NOT_FOUND)) {
    g_test_skip("there is no GPU");
    return;
  }
  g_assert_no_error(error);
  const DqMemory pinned = {DQ_MEMORY_PINNED, -1, device};
  const gsize out_size = (gsize)(MOVES + 2) * (MAX_OUT + 48);
  g_autoptr(DqRegion) moves = dq_region_new(pinned, (MOVES + 2) * sizeof(DqMove), NULL);
  g_autoptr(DqRegion) in = dq_region_new(pinned, (gsize)18 * (MAX_IN + 33), NULL);
  g_autoptr(DqRegion) out = dq_region_new(pinned, out_size, NULL);
  g_autoptr(DqStream) stream = dq_stream_new(device, NULL);
  g_autofree guint8 *wanted = g_malloc(out_size);
  each_input(output, check_gpu, &(Gpu){device, stream, moves, in, out, wanted});
}

/* Worked by hand, so that the reference is itself checked. */
static void test_reference(void) {
  const struct {
    Reference how;
    const char *in, *out;
    gsize in_size, out_size;
  } cases[] = {
      {{12, TRUE, TRUE, "s16", 0, 1}, "\x80\x17\xFF", "\x01\xF8\xFF\x07", 3, 4},
      {{12, FALSE, FALSE, "u16", 0, 1}, "\x21\x43\x65", "\x21\x03\x54\x06", 3, 4},
      {{4, TRUE, TRUE, "f16", 0, 1}, "\x1E", "\x00\x3C\x00\xC0", 1, 4},
      {{2, FALSE, FALSE, "u8", 0.5, 1}, "\xE4", "\x00\x02\x02\x04", 1, 4},
      {{16, FALSE, TRUE, "bf16", 0, 1}, "\x01\x01\x01\x03", "\x80\x43\x82\x43", 4, 4},
      {{16, FALSE, TRUE, "f16", 0, 1}, "\xFF\xEF\xFF\xF0", "\xFF\x7B\x00\x7C", 4, 4},
      {{8, TRUE, TRUE, "f16", 0, 0x1p-25}, "\x01\x03", "\x00\x00\x02\x00", 2, 4},
      {{32, FALSE, TRUE, "s32", 0, 1}, "\xFF\xFF\xFF\xFF", "\xFF\xFF\xFF\x7F", 4, 4},
      {{8, TRUE, TRUE, "f32", 1, 0.5}, "\xFC", "\x00\x00\xC0\xBF", 1, 4},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    guint8 out[8];
    gsize size =
        reference_convert(&cases[i].how, (const guint8 *)cases[i].in, cases[i].in_size, out);
    g_assert_cmpmem(out, size, cases[i].out, cases[i].out_size);
  }
}

/* The first output samples of a group that begins with these bytes, and goes on with zeros. */
static void test_reference_of_other_kinds(void) {
  const struct {
    Case test;
    guint8 in[49];
    const char *out;
    gsize out_size;
  } cases[] = {
      {{MONO12_PACKED, {12, FALSE, FALSE, "u16", 0, 1}}, "\x12\x63\x45", "\x23\x01\x56\x04", 4},
      {{BLOCK_FLOAT, {9, TRUE, TRUE, "s16", 0, 1}}, "\xF2\xFF\x80\xC0", "\xFC\xFF\x0C\x00", 4},
      {{BLOCK_FLOAT, {16, TRUE, TRUE, "s32", 0, 1}}, "\x0F\x80", "\x00\x00\x00\xC0", 4},
      {{FLOAT, {16, FALSE, TRUE, "f32", 0, 1}}, "\x80\x00", "\x00\x00\x00\x80", 4},
      {{FLOAT, {16, FALSE, FALSE, "f32", 0, 1}}, "\x01\x00", "\x00\x00\x80\x33", 4},
      {{FLOAT, {32, FALSE, TRUE, "f16", 0, 1}}, "\xFF\x80\x00\x01", "\x00\x7E", 2},
      {{FLOAT, {32, FALSE, TRUE, "bf16", 0, 0}}, "\x7F\x80", "\xC0\x7F", 2},
      {{FLOAT, {32, FALSE, TRUE, "s16", 5, 1}}, "\x7F\xC0", "\x00\x00", 2},
      {{FLOAT, {64, FALSE, TRUE, "s16", 0, 1}}, "\xFF\xF0", "\x00\x80", 2},
      {{FLOAT, {64, FALSE, TRUE, "f16", 0, 1}}, "\x3F\xF0\x02\0\0\0\0\x01", "\x01\x3C", 2},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    guint8 out[24 * 4];
    expect(&cases[i].test, cases[i].in, group_size(&cases[i].test), out);
    g_assert_cmpmem(out, cases[i].out_size, cases[i].out, cases[i].out_size);
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/convert/reference", test_reference);
  g_test_add_func("/convert/reference-of-other-kinds", test_reference_of_other_kinds);
  g_test_add_data_func("/convert/portable", GINT_TO_POINTER(DQ_SIMD_PORTABLE), test_cpu);
  g_test_add_data_func("/convert/avx2", GINT_TO_POINTER(DQ_SIMD_AVX2), test_cpu);
  g_test_add_data_func("/convert/avx512", GINT_TO_POINTER(DQ_SIMD_AVX512), test_cpu);
  /* A test for each output, since racecheck needs minutes for them all. */
  for (guint i = 0; i < G_N_ELEMENTS(outputs); i++) {
    g_autofree char *name = g_strconcat("/convert/cuda/", outputs[i] ? outputs[i] : "copy", NULL);
    g_test_add_data_func(name, outputs[i], test_gpu);
  }
  return g_test_run();
}
