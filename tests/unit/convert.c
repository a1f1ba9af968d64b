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

typedef void (*CheckFunc)(const Reference *how, guint size, gconstpointer context);

static void each_length(const Reference *how, CheckFunc check, gconstpointer context) {
  /* The fewest bytes that hold whole samples. */
  const guint unit = how->bits / MIN(how->bits & -how->bits, 8);
  for (guint size = unit; size <= 70;
       size += unit * (how->output ? g_test_rand_int_range(1, 6) : 1))
    check(how, size, context);
  check(how, 16 * unit, context);
  check(how, g_test_rand_int_range(200, MAX_IN) / unit * unit, context);
}

/* Ties, saturation, overflow to infinity and numbers below the normal range all occur. */
static void each_scaling(Reference how, CheckFunc check, gconstpointer context) {
  static const double scalings[][2] = {{0, 1},   {0.5, 1},     {-3.7, -1.0 / 3}, {0, 0x1p-26},
                                       {1, 300}, {1e30, 1e30}, {0.1, 1e-41}};
  static const double levels[] = {-3.3165, -1,   1,     3.3165, 0.5, 1.5, 2.5,   -0.0,
                                  7e4,     -7e4, 255.5, 1e-7,   9,   10,  65520, 1e30};
  for (guint i = 0; i < G_N_ELEMENTS(scalings); i++) {
    how.bias = scalings[i][0];
    how.scale = scalings[i][1];
    how.levels = how.bits <= 4 && i % 3 == 0 && (i > 0 || !how.is_signed) ? levels : NULL;
    if (i == 0)
      each_length(&how, check, context);
    else
      check(&how, how.bits * 37, context);
  }
}

/* NULL is a plain copy. */
static const char *const outputs[] = {NULL, "f16", "bf16", "f32", "f64", "u8", "u16", "s16", "s32"};

static void each_input(const char *output, CheckFunc check, gconstpointer context) {
  if (!output) {
    each_length(&(Reference){.bits = 8, .scale = 1}, check, context);
    return;
  }
  for (guint bits = 1; bits <= 32; bits++)
    for (guint variant = 0; variant < 4; variant++)
      each_scaling((Reference){bits, variant % 2 == 1, variant / 2 == 1, output}, check, context);
}

static void fill_randomly(guint8 *bytes, gsize size) {
  static const guint8 extremes[] = {0x00, 0xFF, 0x80, 0x7F};
  gboolean extreme = g_test_rand_int_range(0, 4) == 0;
  for (gsize i = 0; i < size; i++)
    bytes[i] = extreme ? extremes[g_test_rand_int_range(0, 4)] : g_test_rand_int();
}

static void compare(const Reference *how, guint size, const guint8 *got, const guint8 *wanted,
                    gsize length) {
  if (memcmp(got, wanted, length) != 0)
    g_error("%c%u%s to %s, %u bytes, bias %g, scale %g%s: the bytes differ",
            how->is_signed ? 's' : 'u', how->bits, how->big_endian ? "be" : "le",
            how->output ? how->output : "itself", size, how->bias, how->scale,
            how->levels ? ", levels" : "");
}

typedef struct {
  DqSimd simd;
  guint8 *page; /* Between two that fault. */
} Cpu;

static void check_cpu(const Reference *how, guint size, gconstpointer context) {
  static _Alignas(64) guint8 got[MAX_OUT + 128], wanted[MAX_OUT + 128];
  const Cpu *cpu = context;
  const DqConversion conversion = reference_to_conversion(how);
  const guint unit = dq_output_size(conversion.output);
  const gsize starts[] = {0, getpagesize() - size, g_test_rand_int_range(1, 64)};
  const gsize length = dq_conversion_size(&conversion, size) + 128;
  DqConverter converter;
  dq_converter_init(&converter, &conversion, cpu->simd);
  for (guint i = 0; i < G_N_ELEMENTS(starts); i++) {
    guint8 *from = cpu->page + starts[i];
    guint skip = g_test_rand_int_range(0, 64) / unit * unit;
    fill_randomly(from, size);
    memset(got, POISON, length);
    memset(wanted, POISON, length);
    reference_convert(how, from, size, wanted + skip);
    converter.convert(&converter, from, got + skip, size);
    compare(how, size, got, wanted, length);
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
static void check_gpu(const Reference *how, guint size, gconstpointer context) {
  static guint8 packet[MAX_IN], converted[MAX_OUT];
  const Gpu *gpu = context;
  const DqConversion conversion = reference_to_conversion(how);
  const guint unit = dq_output_size(conversion.output);
  const gboolean aligned = g_test_rand_int_range(0, 4) == 0;
  fill_randomly(packet, size);
  const gsize out = reference_convert(how, packet, size, converted);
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
  compare(how, size, gpu->out->data, gpu->wanted, count * stride);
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

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/convert/reference", test_reference);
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
