/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The elements of one check: a source for each queue, and a sink for each stream.
 *
 * The check's own thread pushes bursts into the sinks. What the sources receive goes to a verifier.
 * URIs are set as properties, and are never parsed as part of a pipeline. */
#pragma once

#include "tools/selftest/ports.h"
#include "tools/selftest/verifier.h"

#include <gst/gst.h>

#define MAX_SOURCES 2
#define RULE_FLOW_ID 7

typedef enum {
  STEER_NOTHING, /* One stream. */
  STEER_DROP,    /* Stream 0 is RULE_FLOW_ID, a rule drops stream 1, and none matches stream 2. */
  STEER_QUEUES,  /* A rule leads stream N to queue N. */
  STEER_RSS,     /* One rule spreads MAX_STREAMS senders over the queues. */
} Steering;

/* How the elements are set up. All zeros is one stream in host memory. */
typedef struct {
  DqMemoryKind memory, send_memory;
  guint header_size;
  Steering steering;
  gboolean striding;
  gboolean full_pool;    /* The source has its default pool-size, and not a small one. */
  const char *roce_mode; /* Of roceasink, or NULL. */
} Setup;

typedef struct {
  const Link *link;
  Setup setup;
  Verifier *verifier;
  Ports ports;
  guint queues, streams;
  guint wanted_streams;  /* The packets of the later ones must not arrive. */
  char from[16], to[16]; /* The addresses on a raw link. */
  GstElement *bin, *sources[MAX_SOURCES], *sinks[MAX_STREAMS];
  GstPad *pads[MAX_STREAMS];

  GMutex lock; /* Of what follows. */
  GPtrArray *notices;
  GError *error;
} Pipeline;

/* It opens nothing. @link and @verifier outlive it. */
void pipeline_init(Pipeline *pipeline, const Link *link, const Setup *setup, Verifier *verifier);
/* Also reports the elements' counters and messages to the parent. */
void pipeline_clear(Pipeline *pipeline);

/* Starts to send at @rate bits a second, or unpaced with 0. It may be called again. */
gboolean pipeline_start(Pipeline *pipeline, double rate, GError **error);
/* It takes @burst. */
gboolean pipeline_send(Pipeline *pipeline, guint stream, DqBurst *burst, GError **error);
/* Ends the streams, which waits until all has left. */
gboolean pipeline_finish(Pipeline *pipeline, GError **error);
/* FALSE once an element has posted an error. */
gboolean pipeline_check(Pipeline *pipeline, GError **error);

/* The elements' last message that matches the regular expression @pattern, or @otherwise. */
const char *pipeline_find_notice(Pipeline *pipeline, const char *pattern, const char *otherwise);
guint64 element_counter(GstElement *element, const char *name);
/* "" if it has none. The text stays valid. */
const char *element_label(GstElement *element, const char *name);
