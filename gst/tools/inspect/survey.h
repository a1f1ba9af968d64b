/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The flows of a capture or a link, with the ends of their first packets. */
#pragma once

#include "engines/engine.h"
#include "packet/merged.h"
#include "tools/inspect/excerpt.h"

#define SHORT_HEAD 64
#define SAMPLE_HEAD 128
#define SAMPLE_SIZE (SAMPLE_HEAD + 64)

typedef struct {
  guint8 bytes[SAMPLE_SIZE]; /* The payload; or of a longer one, its head and then its tail. */
  guint32 length, kept;      /* Of the payload, and of the part that was captured. */
  guint32 hash;
} Sample;

typedef struct {
  guint32 length;
  guint64 packets;
  guint8 head[SHORT_HEAD], head_before[SHORT_HEAD]; /* Of its first packet, and the one before. */
} Size;

struct Flow {
  DqTuple tuple; /* Without lengths. Its kind is DQ_KIND_OTHER from a socket. */
  DqTunnelKind tunnel;
  guint64 packets, bytes, fragmented, truncated;
  gint64 first_time, last_time;
  guint least_length, most_length;
  GArray *sizes;   /* Of Size, with the most bytes first. There may be more. */
  GArray *samples; /* Of Sample. */
  GBytes *longest; /* The payload of the longest of them. */

  /* Where GSO or GRO merged datagrams, all of the above is about the datagrams. */
  guint segment_size; /* Or 0. */
  guint64 merged;     /* The packets that held several. */
  guint64 unfilled;   /* Packets whose checksum is not filled in, as that of a merged one is not. */
  DqMergeDetector detector;
  GPtrArray *early; /* Of GBytes: the first payloads, to sample again if they prove merged. */

  guint8 last_head[SHORT_HEAD];
  guint excerpt_packets;
  gsize excerpt_bytes;
};

typedef struct {
  GPtrArray *flows;  /* With the most bytes first. */
  guint64 unlisted;  /* Packets of flows past the limit. */
  DqSnapshot counts; /* By dq_rx_counters. */
  Excerpt *excerpt;
  DqReport report;
} Survey;

/* A link is read for @seconds, or 3 if that is 0. */
gboolean survey_take(Survey *survey, const char *uri, double seconds, GError **error);
void survey_clear(Survey *survey);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Survey, survey_clear)

const char *tunnel_name(DqTunnelKind kind);
/* A DqNoticeFunc that writes to standard error. */
void print_notice(DqNoticeLevel level, const char *text, gpointer data);
