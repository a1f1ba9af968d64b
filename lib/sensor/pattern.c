/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sensor/pattern.h"

/* A packet's samples are a slice of a fixed array of noise, at an offset that follows its sequence
 * number. The number of offsets is prime, so that frames of any size differ from each other. */
#define WINDOWS 65521
#define TAG 0x64717473U /* "dqts" */
/* The samples begin with the sequence number too, so that no two packets have the same. */
#define STAMP 4U

static const guint8 *window(guint32 sequence) {
  static guint8 noise[WINDOWS + DQ_PATTERN_MAX_SAMPLES];
  static gsize made;
  if (g_once_init_enter(&made)) {
    guint32 state = 1;
    for (gsize i = 0; i < sizeof noise; i++) {
      state = state * 1664525 + 1013904223;
      noise[i] = state >> 24;
    }
    g_once_init_leave(&made, 1);
  }
  return noise + sequence % WINDOWS;
}

void dq_pattern_write(guint8 *packet, guint32 sequence, guint size) {
  const guint32 header[] = {GUINT32_TO_BE(sequence), GUINT32_TO_BE(TAG)};
  memcpy(packet, header, sizeof header);
  memcpy(packet + DQ_PATTERN_HEADER, window(sequence), size);
  if (size >= STAMP)
    memcpy(packet + DQ_PATTERN_HEADER, header, STAMP);
}

gboolean dq_pattern_holds_samples(const guint8 *samples, guint32 sequence, guint size) {
  const guint32 stamp = GUINT32_TO_BE(sequence);
  const guint skip = size >= STAMP ? STAMP : 0;
  return size <= DQ_PATTERN_MAX_SAMPLES && memcmp(samples, &stamp, skip) == 0 &&
         memcmp(samples + skip, window(sequence) + skip, size - skip) == 0;
}

gboolean dq_pattern_holds_packet(const guint8 *packet, guint length) {
  guint32 header[2];
  if (length < DQ_PATTERN_HEADER)
    return FALSE;
  memcpy(header, packet, sizeof header);
  return GUINT32_FROM_BE(header[1]) == TAG &&
         dq_pattern_holds_samples(packet + DQ_PATTERN_HEADER, GUINT32_FROM_BE(header[0]),
                                  length - DQ_PATTERN_HEADER);
}
