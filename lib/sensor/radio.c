/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A signal for a spectrum display: noise, a steady carrier, one that is switched on and off, one
 * that hops, and a sweep. Each sample depends only on its position in the stream. */
#include "sensor/pattern.h"

#include <math.h>

#define TABLE_BITS 12
#define TABLE (1 << TABLE_BITS)
/* The spectrogram repeats after 2 to the power of this many samples. */
#define CYCLE_BITS 25

/* The phase at sample @n of a tone with @cycles in each sample. A full turn is 2^64. */
#define TONE(n, cycles) ((n) * (guint64)(gint64)((cycles)*0x1p64))

static const gint16 *cosines(void) {
  static gint16 table[TABLE + TABLE / 4];
  static gsize made;
  if (g_once_init_enter(&made)) {
    for (guint i = 0; i < G_N_ELEMENTS(table); i++)
      table[i] = (gint16)lround(G_MAXINT16 * sin(2 * G_PI * i / TABLE));
    g_once_init_leave(&made, 1);
  }
  return table + TABLE / 4;
}

void dq_radio_write(guint8 *samples, guint32 sequence, guint size) {
  const gint16 *cosine = cosines();
  for (guint64 n = (guint64)sequence * (size / 4), end = n + size / 4; n < end; n++, samples += 4) {
    const guint64 hop = (n >> (CYCLE_BITS - 4)) * 5 % 8;
    const struct {
      guint64 phase;
      int amplitude;
    } tones[] = {
        {TONE(n, -0.35), 4000},
        {TONE(n, -0.2), n >> (CYCLE_BITS - 3) & 1 ? 1500 : 0},
        {TONE(n, 0.15) + hop * TONE(n, 0.03), 2500},
        {n * n << (63 - CYCLE_BITS), 6000},
    };
    guint64 noise = (n + 1) * 0x9E3779B97F4A7C15;
    noise = (noise ^ noise >> 31) * 0xBF58476D1CE4E5B9;
    int sums[] = {(int)(noise >> 52) - 2048, (int)(noise >> 40 & 4095) - 2048};
    for (guint i = 0; i < G_N_ELEMENTS(tones); i++) {
      const gint16 *at = cosine + (tones[i].phase >> (64 - TABLE_BITS));
      sums[0] += tones[i].amplitude * at[0] / G_MAXINT16;
      sums[1] += tones[i].amplitude * at[-TABLE / 4] / G_MAXINT16;
    }
    memcpy(samples, (gint16[]){GINT16_TO_LE(sums[0]), GINT16_TO_LE(sums[1])}, 4);
  }
}
