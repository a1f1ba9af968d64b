/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Warns once if a source gives packets that GSO or GRO made of several datagrams. */
#pragma once

#include "base/report.h"
#include "data/burst.h"
#include "packet/merged.h"

/* It starts as zeros. */
typedef struct {
  GHashTable *detectors; /* A DqMergeDetector for each sender. */
  guint budget;          /* Of searches. */
  guint64 packets;
  gboolean has_warned;
} DqMergeWatch;

void dq_merge_watch_clear(DqMergeWatch *watch);
/* Packets whose checksum @is_unfilled are the likely ones. Of others it looks only at a part. */
void dq_merge_watch_add(DqMergeWatch *watch, const DqPacket *packet, const DqTuple *tuple,
                        gboolean is_unfilled, DqReport *report);

/* Whether it needs to see every packet, also those of known flows. */
gboolean dq_merge_watch_is_busy(const DqMergeWatch *watch);
