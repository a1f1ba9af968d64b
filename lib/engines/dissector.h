/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From frames on a link to the payloads that the flow rules want, with all else counted. */
#pragma once

#include "engines/engine.h"
#include "packet/fragments.h"

typedef struct {
  DqLink link;
  const DqFlows *flows;
  DqReport *report;
  DqFragments *fragments;
  GByteArray *reframed;
} DqDissector;

void dq_dissector_init(DqDissector *dissector, DqLink link, const DqRxContext *context);
void dq_dissector_clear(DqDissector *dissector);

/* Takes @size bytes of a frame that had @wire_size. If there is a payload to keep, @packet points
 * to it, with Ethernet, IP and UDP headers before it. That is inside @frame where the link is
 * Ethernet and no fragments were joined, and otherwise valid until the next call. */
gboolean dq_dissect(DqDissector *dissector, const guint8 *frame, guint size, guint wire_size,
                    gint64 time, DqPacket *packet);

/* Counts the fragments that are still waiting. */
void dq_dissector_finish(DqDissector *dissector);
