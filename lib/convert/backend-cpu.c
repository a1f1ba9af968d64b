/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "convert/backend.h"
#include "convert/convert.h"
#include "memory/streaming.h"

/* Few enough that a frame is still in the cache when it goes downstream. */
#define BATCH 256
/* Larger frames bypass the cache, unless packets are so small that they share cache lines. */
#define LARGE_FRAME (2 * DQ_MIB)
#define LARGE_PACKET 512
#define SMALL_PACKET 128
/* The output of small packets is prefetched this many ahead, in a list and in a row. */
#define AHEAD 4
#define ROW_AHEAD 16

typedef struct {
  DqBackend backend;
  DqConverter converter;
} Cpu;

static gboolean is_small_copy(const DqConverter *converter, guint size) {
  return converter->how.output == DQ_OUTPUT_SAME && size >= 16 && size <= SMALL_PACKET;
}

/* A call of memcpy() would cost more than a small packet's copy. @size is at least 16. */
static inline void copy_one_small(guint8 *to, const guint8 *from, gsize size) {
  for (gsize at = 0; at + 16 < size; at += 16) {
    memcpy(to + at, from + at, 16);
    /* Without this, the compiler makes the loop into a call of memcpy() again. */
    __asm__("" ::: "memory");
  }
  memcpy(to + size - 16, from + size - 16, 16);
}

static void copy_small(const DqMove *moves, guint count, gsize size) {
  for (guint i = 0; i < count; i++) {
    const DqMove move = moves[i];
    if (G_LIKELY(move.from))
      copy_one_small(move.to, move.from, size);
    else
      memset(move.to, 0, size);
  }
}

/* Listing the moves of small packets would take a third as long as doing them. */
static gboolean move_row(DqBackend *backend, const DqMoveRow *row, guint size) {
  const guint8 *const *from = row->from, *const *end = from + row->count;
  const gsize stride = row->stride;
  if (!is_small_copy(&((Cpu *)backend)->converter, size))
    return FALSE;
  for (guint8 *to = row->to; from < end; from++, to += stride) {
    __builtin_prefetch((const void *)((guintptr)to + ROW_AHEAD * stride), 1);
    if (G_LIKELY(*from))
      copy_one_small(to, *from, size);
  }
  return TRUE;
}

/* Stores to scattered slots would wait for memory one after the other. */
static void prefetch_output(const guint8 *to, gsize size) {
  for (gsize at = 0; at < size; at += DQ_CACHE_LINE)
    __builtin_prefetch(to + at, 1);
}

static void move(DqBackend *backend, const DqMove *moves, guint count, guint size) {
  const DqConverter *converter = &((Cpu *)backend)->converter;
  const gboolean streams = converter->how.output == DQ_OUTPUT_SAME &&
                           backend->frame_size > LARGE_FRAME && size >= LARGE_PACKET;
  if (is_small_copy(converter, size)) {
    copy_small(moves, count, size);
    return;
  }
  const gsize output = dq_conversion_size(&converter->how, size);
  for (guint i = 0; i < count; i++) {
    if (output < LARGE_PACKET && i + AHEAD < count)
      prefetch_output(moves[i + AHEAD].to, output);
    if (moves[i].from && streams)
      dq_streaming_copy(moves[i].to, moves[i].from, size);
    else if (moves[i].from && converter->how.output == DQ_OUTPUT_SAME)
      memcpy(moves[i].to, moves[i].from, size);
    else if (moves[i].from)
      converter->convert(converter, moves[i].from, moves[i].to, size);
    else
      memset(moves[i].to, 0, output);
  }
  dq_streaming_finish();
}

static void copy(DqBackend *backend, const DqMove *moves, guint count, guint size) {
  for (guint i = 0; i < count; i++)
    memcpy(moves[i].to, moves[i].from, size);
}

static void free_cpu(DqBackend *backend) {
  g_free(backend);
}

DqBackend *dq_cpu_backend_new(const DqConversion *conversion, DqReport *report) {
  static const char *const names[] = {"portable", "avx2", "avx512"};
  Cpu *cpu = g_new(Cpu, 1);
  cpu->backend = (DqBackend){.move = move,
                             .copy = copy,
                             .move_row = move_row,
                             .free = free_cpu,
                             .batch = BATCH,
                             .memory = DQ_HOST_MEMORY};
  DqSimd simd = dq_converter_init(&cpu->converter, conversion, DQ_SIMD_AVX512);
  dq_report_label(report, "backend", "cpu");
  dq_report_label(report, "simd", conversion->output == DQ_OUTPUT_SAME ? "memcpy" : names[simd]);
  return &cpu->backend;
}
