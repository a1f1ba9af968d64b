/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Two live inputs whose NICs have different clocks, with a counter that wraps many times in
 * between. */
#include "reorder/reorder.h"

#define PLACES 64
#define PACKETS 6400
#define PERIOD (100 * DQ_MICROSECOND)

typedef struct {
  guint32 first_lost, end_lost; /* Of the second input. */
} Loss;

typedef struct __attribute__((packed)) {
  guint8 counter;
  guint32 number; /* From 1. */
} Packet;

static gboolean collect(DqFrame *frame, gpointer samples) {
  g_array_append_vals(samples, frame->data, frame->size / sizeof(guint32));
  dq_frame_clear(frame);
  return TRUE;
}

static void ignore(DqNoticeLevel level, const char *text, gpointer data) {
}

static gboolean is_lost(const Loss *loss, guint input, guint32 n) {
  return input == 1 && n >= loss->first_lost && n < loss->end_lost;
}

static void push(DqReorder *reorder, guint input, guint32 n, gint64 time) {
  const Packet packet = {.counter = n, .number = n + 1};
  g_autoptr(DqBurst) burst = dq_burst_new(1);
  burst->hardware_time = TRUE;
  dq_burst_add(burst,
               (DqPacket){.data = (const guint8 *)&packet, .time = time, .length = sizeof packet});
  g_assert_cmpint(dq_reorder_push(reorder, input, burst, NULL, NULL), ==, DQ_OK);
}

static void test_loss(gconstpointer loss) {
  const DqReorderSettings settings = {.sequence = "u8@0",
                                      .lane = "pad",
                                      .lanes = "0-1",
                                      .payload_offset = 1,
                                      .packets_per_frame = PLACES,
                                      .scale = 1,
                                      .channels = 1,
                                      .max_gap = 64,
                                      .backend = DQ_BACKEND_CPU};
  g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(guint32));
  const gint64 start = dq_wall_time();
  DqReport report;
  dq_report_init(&report, dq_reorder_counters, ignore, NULL);
  DqReorder *reorder = dq_reorder_new(&settings, &report, NULL, collect, samples, NULL);
  dq_reorder_add_input(reorder, 0, FALSE);
  dq_reorder_add_input(reorder, 1, FALSE);
  dq_reorder_listen(reorder);
  for (guint32 n = 0; n < PACKETS; n++)
    for (guint input = 0; input < 2; input++)
      if (!is_lost(loss, input, n))
        push(reorder, input, n, start + n * PERIOD - input * DQ_SECOND / 2);
  dq_reorder_end(reorder, NULL);
  dq_reorder_free(reorder);
  dq_report_clear(&report);
  g_assert_cmpuint(samples->len, ==, (guint64)2 * PACKETS);
  for (guint i = 0; i < samples->len; i++)
    g_assert_cmpuint(g_array_index(samples, guint32, i), ==,
                     is_lost(loss, i % 2, i / 2) ? 0 : i / 2 + 1);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_data_func("/clocks/outage", &(Loss){.first_lost = 2000, .end_lost = 2300}, test_loss);
  g_test_add_data_func("/clocks/late-start", &(Loss){.end_lost = 1000}, test_loss);
  return g_test_run();
}
