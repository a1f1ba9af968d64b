/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The Internet checksum, against the definition of RFC 1071. */
#include "packet/checksum.h"

#define LONGEST 65535

static guint16 by_definition(const guint8 *data, gsize size) {
  guint32 sum = 0;
  for (gsize i = 0; i < size; i++) {
    sum += data[i] << (i % 2 ? 0 : 8);
    sum = (sum & 0xFFFF) + (sum >> 16);
  }
  return htons(~sum);
}

static void compare(const guint8 *data, gsize size) {
  g_assert_cmpuint(dq_checksum_finish(dq_checksum_add(0, data, size)), ==,
                   by_definition(data, size));
}

/* With every alignment and every length of the last block. */
static void test_noise(void) {
  guint8 data[1000];
  for (gsize i = 0; i < sizeof data; i++)
    data[i] = g_test_rand_int();
  for (gsize start = 0; start < 32; start++)
    for (gsize size = 0; start + size <= sizeof data; size++)
      compare(data + start, size);
}

static void test_carries(void) {
  g_autofree guint8 *data = memset(g_malloc(LONGEST), 0xFF, LONGEST);
  for (gsize size = LONGEST - 70; size <= LONGEST; size++)
    compare(data, size);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/checksum/noise", test_noise);
  g_test_add_func("/checksum/carries", test_carries);
  return g_test_run();
}
