/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The NIC's clocks: a free-running counter, and a PTP clock that runs on TAI. */
#include "rigs/doubles/verbs.h"

#define SECOND G_GUINT64_CONSTANT(1000000000)
#define TAI_OFFSET (37 * SECOND)
/* The counter is 5 % fast, so that a test sees in a second what a crystal does in an hour. */
#define TICKS_A_NANOSECOND (COUNTER_KILOHERTZ * 1.05e-6)

static guint64 read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

static guint64 read_counter(void) {
  return (guint64)((double)read_clock(CLOCK_MONOTONIC) * TICKS_A_NANOSECOND);
}

/* As mlx5_query_rt_values() in providers/mlx5/verbs.c. Where pages are larger than 4 KiB,
 * set_ucontext_resp() in drivers/infiniband/hw/mlx5/main.c does not offer the counter. */
int query_clock(struct ibv_context *context, struct ibv_values_ex *values) {
  REQUIRE(values->comp_mask == IBV_VALUES_MASK_RAW_CLOCK);
  values->raw_clock = (struct timespec){.tv_nsec = (long)read_counter()};
  return lacks("reading") ? EOPNOTSUPP : 0;
}

/* As create_cq() in providers/mlx5/verbs.c. */
static gboolean asks_for_real_time(const Cq *cq) {
  return !lacks("realtime") && cq->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK &&
         !(cq->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
}

/* It is the receive queue that is refused: get_ts_format() in drivers/infiniband/hw/mlx5/qp.c. */
gboolean can_stamp(const Cq *cq) {
  return !lacks("counter") || !(cq->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
}

/* The real-time format has seconds in the upper half and nanoseconds in the lower: see
 * mlx5_real_time_cyc2time() in drivers/net/ethernet/mellanox/mlx5/core/lib/clock.h. */
static guint64 read_in_format(const Cq *cq) {
  if (!asks_for_real_time(cq) && !lacks("counter") && !lacks("format"))
    return read_counter();
  const guint64 tai = read_clock(CLOCK_REALTIME) + TAI_OFFSET;
  return tai / SECOND << 32 | tai % SECOND;
}

/* The log has the Unix time just before and just after the first few. */
guint64 stamp(const Cq *cq) {
  const guint64 before = read_clock(CLOCK_REALTIME), timestamp = read_in_format(cq);
  if (cq->produced < 8)
    write_log("stamp %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT, before, read_clock(CLOCK_REALTIME));
  return timestamp;
}

/* mlx5_cq_fill_pfns() in providers/mlx5/cq.c passes a real-time stamp on as it is, and converts a
 * counter's to the PTP clock. */
guint64 to_wall_clock(const Cq *cq, guint64 timestamp) {
  if (asks_for_real_time(cq))
    return timestamp;
  const double age = (double)(read_counter() - timestamp) / TICKS_A_NANOSECOND;
  return read_clock(CLOCK_REALTIME) + TAI_OFFSET - (guint64)age;
}
