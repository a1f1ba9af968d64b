/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Carries out the requests of the control protocol, which docs/reference/control.md describes. */
#pragma once

#include "tools/run/meter.h"

/* What the threads of the clients share with the main loop of a run. */
typedef struct {
  GstElement *pipeline;
  const GPtrArray *recorders; /* Of GstElement. */
  gint64 start_time;          /* On GLib's monotonic clock. */
  int has_loss, is_ending;    /* Atomic. The main loop sets them. */
  int must_quit;              /* Atomic. A client sets it. */
} Controlled;

/* Call it once, before the first request. */
void requests_prepare(GstElement *pipeline);
/* On any thread. Returns the answer to the @size bytes of @line, after which comes a zero. */
char *requests_answer(Controlled *run, const char *line, gsize size);
/* The answer that refuses a request for that reason. */
char *requests_refuse(const char *why);
