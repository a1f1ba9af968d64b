/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The checks of timestamps, of pacing and of the highest rate. */
#include "tools/selftest/checks.h"

#include "base/lock.h"
#include "tools/selftest/child.h"
#include "tools/units.h"

#define STAMP_TOLERANCE (10 * DQ_MILLISECOND)
#define TRIAL_TIME (500 * DQ_MILLISECOND)
/* A sink makes up for a pause of 20 ms, which must stay well within the tolerance. */
#define PACING_TIME (750 * DQ_MILLISECOND)
#define PACING_TOLERANCE 0.05
#define PACING_TRIALS 4
#define HIGHEST_PACED_RATE 1e9
#define SLICES 15
#define RATE_TRIALS 8
/* The search ends when the rates with and without loss are this close. */
#define RATE_PRECISION 1.1

char *check_timestamps(Traffic *traffic, GError **error) {
  Arrivals arrivals = {0};
  Run run;
  /* A second run after a pause shows a clock that stands still, or runs at a wrong speed. */
  if (!check_delivery(traffic, &arrivals, error))
    return NULL;
  g_usleep(20 * STAMP_TOLERANCE / DQ_MICROSECOND);
  if (!traffic_send_in_steps(traffic, &run, error))
    return NULL;
  arrivals = verifier_read(&traffic->verifier);
  if (ABS(arrivals.stamp_error) > STAMP_TOLERANCE)
    return check_failed(error,
                        "A packet's time is at least %.3f s %s the system's clock. Run this again "
                        "if the clock was just set, and otherwise report this output.",
                        (double)ABS(arrivals.stamp_error) / DQ_SECOND,
                        arrivals.stamp_error > 0 ? "ahead of" : "behind");
  if (arrivals.stamped < arrivals.total)
    return check_unavailable(
        error, "The NIC stamped %u of %u packets. %s", arrivals.stamped, arrivals.total,
        pipeline_find_notice(&traffic->pipeline, "(?i)time ?stamp|clock",
                             "The host's own times agree with the system's clock."));
  return g_strdup_printf("The NIC stamped %u packets, within %ld ms of the system's clock.",
                         arrivals.total, STAMP_TOLERANCE / DQ_MILLISECOND);
}

static int compare_rates(gconstpointer a, gconstpointer b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of the rates in equal slices of the last run. A stall of the host lowers the mean, and
 * leaves this as it is. */
static double find_median_rate(Verifier *verifier) {
  DQ_LOCK(&verifier->lock);
  const Progress *all = (const Progress *)verifier->progress->data;
  const guint count = verifier->progress->len;
  double rates[SLICES];
  if (count <= SLICES)
    return 0;
  for (guint i = 0; i < SLICES; i++) {
    const Progress from = all[i * (count - 1) / SLICES], to = all[(i + 1) * (count - 1) / SLICES];
    rates[i] =
        8e9 * (to.count - from.count) * verifier->packet_size / (double)MAX(to.time - from.time, 1);
  }
  qsort(rates, SLICES, sizeof *rates, compare_rates);
  return rates[SLICES / 2];
}

/* Which pacer is in use and why, as a sentence after a space, or "". To free. */
static char *describe_pacer(Pipeline *pipeline) {
  const char *pacer = element_label(pipeline->sinks[0], "pacer");
  const char *reason = pipeline_find_notice(pipeline, "paced in software", NULL);
  if (reason && g_str_equal(pacer, "software"))
    return g_strconcat(" ", reason, NULL);
  return *pacer ? g_strdup_printf(" The sink has pacer=%s.", pacer) : g_strdup("");
}

static gboolean is_near(double measured, double rate) {
  return ABS(measured - rate) <= rate * PACING_TOLERANCE;
}

/* The rate is a quarter of what this machine has just carried, so a sink that does not pace shows.
 * A busy machine can only make the mean too low, and gets slower and longer trials. */
char *check_pacing(Traffic *traffic, GError **error) {
  Run run;
  if (!traffic_send_in_steps(traffic, &run, error))
    return NULL;
  const double first_rate = MIN(run.rate / 4, HIGHEST_PACED_RATE);
  for (guint trial = 1;; trial++) {
    const double rate = first_rate / (1U << (trial - 1));
    if (!traffic_send_at_rate(traffic, rate, trial * PACING_TIME, &run, error))
      return NULL;
    /* The first packet leaves at once, so it does not count. */
    const double mean = run.rate * (run.sent - 1) / run.sent;
    const double measured = is_near(mean, rate) ? mean : find_median_rate(&traffic->verifier);
    g_autofree char *pacer = describe_pacer(&traffic->pipeline);
    if (mean > rate * (1 + PACING_TOLERANCE))
      return check_failed(error, "The sink was set to %s, and sent %s.%s Report this output.",
                          quantity(rate, "b/s").text, quantity(mean, "b/s").text, pacer);
    if (!run.lost && is_near(measured, rate))
      return g_strdup_printf("The sink was set to %s, and %s arrived.%s",
                             quantity(rate, "b/s").text, quantity(measured, "b/s").text, pacer);
    if (trial < PACING_TRIALS && traffic_time_left(traffic) > (trial + 2) * PACING_TIME)
      continue;
    if (run.lost)
      traffic_explain_loss(traffic, &run, error);
    else
      check_failed(error,
                   "The sink was set to %s, and only %s arrived.%s Run this again when the machine "
                   "is idle, and report this output if it stays so.",
                   quantity(rate, "b/s").text, quantity(mean, "b/s").text, pacer);
    return NULL;
  }
}

static char *describe_rate(const Traffic *traffic, double best, double lossy) {
  const guint size = traffic->verifier.packet_size;
  g_autofree char *limit =
      lossy ? g_strdup_printf("Packets were lost at %s.", quantity(lossy, "b/s").text)
            : g_strdup("The sender went no faster.");
  child_report_node("bits-per-second", json_node_init_double(json_node_alloc(), best));
  return g_strdup_printf("%s without loss, in payloads of %u bytes on one queue. %s",
                         quantity(best, "b/s").text, size, limit);
}

/* The first trial is unpaced. After a loss, the search bisects. A trial's rate is what reached the
 * verifier, so packets that only waited in a buffer do not raise it. */
char *check_highest_rate(Traffic *traffic, GError **error) {
  const Pipeline *pipeline = &traffic->pipeline;
  double rate = 0, best = 0, lossless = 0, lossy = 0;
  Run run;
  if (!uri_is_roce(pipeline->link->send_uri))
    traffic->verifier.packet_size = ports_largest_payload(&pipeline->ports, pipeline->link);
  for (guint trial = 1;; trial++) {
    const gint64 start = dq_now();
    const guint64 damaged = element_counter(pipeline->sources[0], "dropped-checksum");
    if (!traffic_send_at_rate(traffic, rate, TRIAL_TIME, &run, error))
      return NULL;
    if (run.lost && element_counter(pipeline->sources[0], "dropped-checksum") > damaged)
      return check_failed(error, "Packets arrived with wrong checksums. Try another cable.");
    if (run.lost) {
      lossy = rate ? rate : 8e9 * run.sent * traffic->verifier.packet_size / TRIAL_TIME;
    } else {
      lossless = rate;
      best = MAX(best, run.rate);
    }
    if (lossy <= lossless * RATE_PRECISION || trial == RATE_TRIALS ||
        traffic_time_left(traffic) < 3 * (dq_now() - start))
      break;
    rate = lossless ? (lossless + lossy) / 2 : lossy / (trial < 3 ? 2 : 4);
  }
  /* Where even the lowest rate had loss, packets that wait for each other still give a figure. */
  if (!best && !traffic_send_in_steps(traffic, &run, error))
    return NULL;
  return describe_rate(traffic, best ? best : run.rate, lossy);
}
