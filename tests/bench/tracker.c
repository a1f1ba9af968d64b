/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Prints the packets a second that sequencing and the window place, with a back end that moves
 * nothing. */
#include "base/clock.h"
#include "reorder/reorder.h"

#include <stdio.h>

#define SLOTS 1024
#define SIZE 4
#define LOOP (8 * SLOTS)
/* Packets are shuffled in groups that do not keep to frames. */
#define GROUP 1000
#define TURNS 10000
#define CHUNK 256

/* A frame fills one page, so a slot and its packet lie alike in theirs. */
static _Alignas(SLOTS *SIZE) guint8 samples[LOOP * SIZE];

static DqArrival arrivals[LOOP];
static DqPacket packets[LOOP];
static guint64 rows[LOOP][2];

static void check_moves(DqBackend *backend, const DqMove *moves, guint count, guint size) {
  for (guint i = 0; i < count; i += 64)
    g_assert_true(!moves[i].from ||
                  ((guintptr)moves[i].to - (guintptr)moves[i].from) % ((gsize)SLOTS * SIZE) == 0);
}

static void drop_frame(DqFrame *frame, guint packets, gpointer data) {
  dq_frame_clear(frame);
}

static void ignore(DqNoticeLevel level, const char *text, gpointer data) {
}

static guint make_packets(void) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  guint count = 0;
  for (guint number = 0; number < LOOP; number++) {
    if (g_rand_double(random) < 0.01)
      continue;
    const guint other = g_rand_int_range(random, (int)(count - count % GROUP), (int)count + 1);
    arrivals[count++] = arrivals[other];
    arrivals[other] = (DqArrival){.counter = number,
                                  .data = samples + (gsize)number * SIZE,
                                  .size = SIZE,
                                  .fingerprint = number + 1};
  }
  for (guint i = 0; i < count; i++) {
    packets[i] = (DqPacket){.data = arrivals[i].data, .length = SIZE};
    rows[i][0] = arrivals[i].counter;
    rows[i][1] = arrivals[i].fingerprint;
  }
  return count;
}

/* As cudareorder does for a plain counter: the packets that the short way leaves go the long one.
 */
static void take(DqSequencer *sequencer, guint first, guint end) {
  for (guint step = 2; first < end; first += step, step *= 8) {
    first += dq_sequencer_take_plain(sequencer, packets + first,
                                     (DqColumns){.values = rows[first], .width = 2}, end - first);
    dq_sequencer_take(sequencer, arrivals + first, MIN(step, end - first));
  }
}

int main(void) {
  const DqReorderSettings settings = {.sequence = "u32be@0",
                                      .sequence_modulus = (guint64)LOOP,
                                      .packets_per_frame = SLOTS,
                                      .scale = 1,
                                      .max_gap = 64};
  const guint count = make_packets();
  DqRules rules;
  DqFormat format;
  DqLayout layout;
  DqReport report;
  DqBackend backend = {check_moves, .batch = 1024, DQ_HOST_MEMORY};
  DqBuilder builder = {&layout, &format, &backend, &report, .deliver = drop_frame};
  dq_report_init(&report, dq_reorder_counters, ignore, NULL);
  g_assert_true(dq_rules_init(&rules, &settings, NULL) &&
                dq_format_init(&format, &settings, rules.lanes, NULL) &&
                dq_layout_init(&layout, &settings, &rules, &format, SIZE, NULL));
  DqWindow window;
  DqSenders senders;
  dq_senders_init(&senders);
  dq_window_init(&window, &settings, &rules, &builder);
  DqSequencer *sequencer = dq_sequencer_new(&window, &senders, (DqTimeStep){0}, NULL);
  const gint64 began = dq_now();
  for (guint turn = 0; turn < TURNS; turn++)
    for (guint first = 0; first < count; first += CHUNK)
      take(sequencer, first, MIN(first + CHUNK, count));
  dq_sequencer_end(sequencer, TRUE);
  dq_builder_flush(&builder);
  const double seconds = (double)(dq_now() - began) / DQ_SECOND;
  g_assert_cmpuint(report.unpublished[DQ_REORDER_PLACED], ==, (guint64)TURNS * count);
  g_assert_cmpuint(report.unpublished[DQ_REORDER_MISSING], ==, (guint64)TURNS * (LOOP - count));
  printf("%f\n", (double)TURNS * count / seconds);
  return 0;
}
