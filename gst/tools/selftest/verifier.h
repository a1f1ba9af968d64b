/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The packets of a check: how they are written, and what their arrival shows.
 *
 * A packet is a random token, its stream's number, and a packet of the simulated sensor. The token
 * tells it from foreign traffic. Packet N belongs to stream N modulo the number of streams.
 *
 * Probes have another token and numbers of their own, and may be lost. The arrival of one shows
 * that the link is up, and that what its stream sent before it has had time to arrive. */
#pragma once

#include "data/burst.h"

#define MAX_STREAMS 16
#define MAX_PACKETS (1U << 27)
#define STREAM_OFFSET 4 /* Of the stream's number, a u32be. */
#define SMALLEST_PACKET 16

typedef struct {
  gint64 time; /* By dq_now(). */
  guint count; /* Of the run's packets that had arrived by then. */
} Progress;

typedef struct {
  guint count;   /* Packets of the current run. */
  gint64 last;   /* When the last of them arrived, by dq_now(). */
  guint total;   /* Packets of all runs. */
  guint foreign; /* Packets with neither token. */
  guint stamped; /* Packets that the NIC stamped. */
  guint split;   /* Packets whose start is in host memory as well. */
  guint in_memory[DQ_MEMORY_DEVICE + 1];
  const guint8 *address; /* Of the last payload. */
  gint64 stamp_error;    /* The furthest that a stamp lay before its run, or after its arrival. */
  struct {
    guint round;  /* Of its newest probe, from 1. */
    guint queues; /* A bit for each queue that got its packets. */
    guint flow;
  } streams[MAX_STREAMS];
} Arrivals;

/* The sender's thread writes packets, and the sources' threads give them back. */
typedef struct {
  guint32 token;
  guint streams;
  guint probe_size, packet_size;
  gboolean varies_size; /* Every fourth packet is shorter. */
  guint written;        /* Atomic: no packet has this number or a higher one. */

  GMutex lock; /* Of what follows. */
  GCond changed;
  guint run_first;
  gint64 run_start; /* By the system's clock. */
  guint8 *seen;     /* A bit for each packet. */
  GArray *progress; /* Of Progress, for the current run. */
  Arrivals arrivals;
  GError *error; /* About the first wrong packet. */
} Verifier;

void verifier_init(Verifier *verifier, guint streams, guint probe_size);
void verifier_clear(Verifier *verifier);

/* Returns the length, which is at most @packet_size or @probe_size. */
guint verifier_write(const Verifier *verifier, guint8 *packet, guint32 number, gboolean is_probe);
/* From now on, Arrivals.count is of the packets that are not yet written. */
void verifier_begin_run(Verifier *verifier);
void verifier_take(Verifier *verifier, DqBurst *burst, guint queue);

Arrivals verifier_read(Verifier *verifier);
/* Waits until the run has @count packets, but for at most @timeout nanoseconds. */
gboolean verifier_await(Verifier *verifier, guint count, gint64 timeout);
/* Waits as long until each of the first @streams has had a probe of @round or a later one. */
gboolean verifier_await_probes(Verifier *verifier, guint streams, guint round, gint64 timeout);
/* FALSE once a packet has been wrong. */
gboolean verifier_check(Verifier *verifier, GError **error);
