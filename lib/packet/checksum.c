/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packet/checksum.h"

/* This adds up 32-bit words in 64-bit lanes. It keeps the sum of the whole lanes and that of their
 * high halves, from which the low halves follow. So a vector costs one shift and two additions. */
#define DEFINE_SUM(name, bytes)                                                                    \
  static guint64 name(const guint8 *data, gsize size) {                                            \
    typedef guint64 Lanes __attribute__((vector_size(bytes)));                                     \
    Lanes whole = {0}, high = {0}, first, second;                                                  \
    for (const guint8 *end = data + size; data < end; data += 2 * sizeof first) {                  \
      memcpy(&first, data, sizeof first);                                                          \
      memcpy(&second, data + sizeof first, sizeof second);                                         \
      whole += first + second;                                                                     \
      high += (first >> 32) + (second >> 32);                                                      \
    }                                                                                              \
    const Lanes both = whole - (high << 32) + high;                                                \
    guint64 sum = 0;                                                                               \
    for (guint lane = 0; lane < sizeof both / sizeof sum; lane++)                                  \
      sum += both[lane];                                                                           \
    return sum;                                                                                    \
  }

#ifdef __x86_64__
__attribute__((target("avx2"))) static guint64 sum_avx2(const guint8 *data, gsize size);
DEFINE_SUM(sum_avx2, 32)
#endif
DEFINE_SUM(sum_portable, 16)

guint64 dq_checksum_sum_blocks(const guint8 *data, gsize size) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2"))
    return sum_avx2(data, size);
#endif
  return sum_portable(data, size);
}
