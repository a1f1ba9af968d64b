/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The CPU back end's conversions, with each set of instructions. docs/reference/performance.md
 * gives the method. */
#include "base/clock.h"
#include "bench/bench.h"
#include "convert/convert.h"
#include "elements/support/reference.h"
#include "memory/region.h"

#include <stdio.h>

#define SIZE 1536

/* In GB/s of output. */
static double measure(const Reference *how, const DqConverter *converter, DqMove first, gsize set) {
  const gsize out = dq_conversion_size(&converter->how, SIZE);
  const guint count = set / out, passes = MAX(32 * DQ_MIB / set, 1);
  g_autofree DqMove *moves = g_new0(DqMove, count);
  g_autofree guint8 *wanted = g_malloc(out);
  double times[RUNS];
  shuffle_moves(moves, count, first, SIZE + 64, out);
  for (int run = -1; run < RUNS; run++) {
    gint64 begin = dq_now();
    for (guint pass = 0; pass < passes; pass++)
      for (guint i = 0; i < count; i++)
        converter->convert(converter, moves[i].from, moves[i].to, SIZE);
    times[MAX(run, 0)] = (double)(dq_now() - begin);
  }
  reference_convert(how, moves[count - 1].from, SIZE, wanted);
  if (memcmp(moves[count - 1].to, wanted, out) != 0)
    g_error("The output is wrong.");
  return (double)(out * count * passes) / median(times);
}

int main(void) {
  static const char *const code[] = {"portable", "avx2", "avx512"};
  static const struct {
    const char *name;
    Reference how;
  } conversions[] = {
      {"none", {8, .scale = 1}},
      {"s4 to f16", {4, TRUE, TRUE, "f16", 0, 1}},
      {"s8 to f32", {8, TRUE, TRUE, "f32", 0, 1}},
      {"s12be to f32", {12, TRUE, TRUE, "f32", 0, 1}},
      {"s16be to f32", {16, TRUE, TRUE, "f32", 0, 1}},
  };
  const gsize large = 256 * DQ_MIB, small = DQ_MIB / 4;
  g_autoptr(DqRegion) in = dq_region_new(DQ_HOST_MEMORY, large + large / 8, NULL);
  g_autoptr(DqRegion) out = dq_region_new(DQ_HOST_MEMORY, large, NULL);
  g_assert_true(in && out);
  fill_with_noise(in->data, in->size);
  printf("CPU back end, one core, GB/s of output\nConversion    Code      256 KiB  256 MiB\n");
  for (guint i = 0; i < G_N_ELEMENTS(conversions); i++) {
    const Reference *how = &conversions[i].how;
    const DqConversion conversion = reference_to_conversion(how);
    const DqMove first = {in->data + 8, out->data};
    for (DqSimd simd = DQ_SIMD_PORTABLE; simd <= DQ_SIMD_AVX512; simd++) {
      DqConverter converter;
      if (dq_converter_init(&converter, &conversion, simd) == simd)
        printf("%-13s %-9s %7.1f %8.1f\n", conversions[i].name, how->output ? code[simd] : "memcpy",
               measure(how, &converter, first, small), measure(how, &converter, first, large));
    }
  }
  return 0;
}
