/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The flows of a capture or a link, with the ends of their first packets. */
#pragma once

#include "engines/engine.h"
#include "packet/merged.h"

#define SAMPLE_HEAD 128
#define SAMPLE_SIZE (SAMPLE_HEAD + 16)

typedef struct {
  guint8 bytes[SAMPLE_SIZE]; /* The payload; or of a longer one, its head and then its tail. */
  guint32 length, kept;      /* Of the payload, and of the part that was captured. */
  guint32 hash;
} Sample;

typedef struct {
  guint32 length;
  guint64 packets;
} Size;

typedef struct {
  DqTuple tuple; /* Without lengths. Its kind is DQ_KIND_OTHER from a socket. */
  DqTunnelKind tunnel;
  guint64 packets, bytes, fragmented, truncated;
  gint64 first_time, last_time;
  GArray *sizes;   /* Of Size, with the most bytes first. There may be more. */
  GArray *samples; /* Of Sample. */
  GBytes *longest; /* The payload of the longest of them. */

  /* Where GSO or GRO merged datagrams, all of the above is about the datagrams. */
  guint segment_size; /* Or 0. */
  guint64 merged;     /* The packets that held several. */
  guint64 unfilled;   /* Packets whose checksum is not filled in, as that of a merged one is not. */
  DqMergeDetector detector;
  GPtrArray *early; /* Of GBytes: the first payloads, to sample again if they prove merged. */
} Flow;

typedef struct {
  GPtrArray *flows;  /* With the most bytes first. */
  guint64 unlisted;  /* Packets of flows past the limit. */
  DqSnapshot counts; /* By dq_rx_counters. */
} Survey;

/* A link is read for @seconds, or 3 if that is 0. */
gboolean survey_take(Survey *survey, const char *uri, double seconds, GError **error);
void survey_clear(Survey *survey);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Survey, survey_clear)

const char *tunnel_name(DqTunnelKind kind);
