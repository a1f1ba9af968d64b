/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending a check's packets, and waiting for them. */
#pragma once

#include "data/uploader.h"
#include "tools/selftest/pipeline.h"

typedef struct {
  Pipeline pipeline;
  Verifier verifier;
  DqUploader uploader; /* The packets are sent from its memory. */
  DqReport report;
  DqWaker waker;
  guint round; /* Of the last probes. */
} Traffic;

/* What became of the packets that were sent in one go. */
typedef struct {
  guint sent, lost;
  gint64 start; /* By dq_now(). */
  double rate;  /* Bits of payload a second, from the start to the last arrival. */
} Run;

/* Starts both ends, and returns once a probe has crossed the link. Clear it after a failure too. */
gboolean traffic_open(Traffic *traffic, const Link *link, const Setup *setup, GError **error);
void traffic_clear(Traffic *traffic);

/* Sends a few packets at a time and waits for them, so that a slow or busy machine loses none. Any
 * loss is an error. */
gboolean traffic_send_in_steps(Traffic *traffic, Run *run, GError **error);
/* Sends for @duration at @rate, or unpaced with 0. Loss is no error. */
gboolean traffic_send_at_rate(Traffic *traffic, double rate, gint64 duration, Run *run,
                              GError **error);
/* Sets @error from the elements' counters, and returns FALSE. */
gboolean traffic_explain_loss(Traffic *traffic, const Run *run, GError **error);

static inline gint64 traffic_time_left(const Traffic *traffic) {
  return traffic->pipeline.link->deadline - dq_now();
}
