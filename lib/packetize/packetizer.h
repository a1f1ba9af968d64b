/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns frames into bursts of packets. docs/reference/packetizing.md has the rules. One thread at a
 * time. */
#pragma once

#include "packetize/counters.h"
#include "packetize/cutter.h"

typedef struct DqPacketizer DqPacketizer;

/* Without allocating memory for packets. */
gboolean dq_packetizer_check(const DqPacketizeSettings *settings, GError **error);

/* It borrows @settings, @waker, and @report, which counts by dq_packetize_counters. */
DqPacketizer *dq_packetizer_new(const DqPacketizeSettings *settings, DqReport *report,
                                DqWaker *waker, DqBurstFunc deliver, gpointer user_data,
                                GError **error);
/* It warns if that discards samples. */
void dq_packetizer_free(DqPacketizer *packetizer);

/* Live frames set the pace themselves, and the sample rate only spaces the packets of each. */
void dq_packetizer_set_live(DqPacketizer *packetizer, gboolean is_live);

/* Delivers the packets that @frame completes. It is in host memory, and has a type and an info. */
DqStatus dq_packetizer_add(DqPacketizer *packetizer, const DqFrame *frame, GError **error);
/* Ends the unfinished packets, and delivers what can be sent of them. */
DqStatus dq_packetizer_finish(DqPacketizer *packetizer, GError **error);
