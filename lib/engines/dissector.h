/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From frames on a link to the payloads that the flow rules want, with all else counted. */
#pragma once

#include "engines/engine.h"
#include "engines/flow-cache.h"
#include "engines/hold-queue.h"
#include "engines/merge-watch.h"
#include "packet/fragments.h"

typedef struct {
  DqLink link; /* It may change between frames. */
  const DqRxContext *context;
  DqFragments *fragments[2]; /* Outside and inside tunnels. */
  GByteArray *reframed;
  gboolean learns; /* Set it to have @known filled. */
  DqFlowCache known;

  DqValidator *validator;
  /* Set it if the engine takes the packets that @held releases, before it gives the next frame.
   * Otherwise a packet that would have to wait is dropped. */
  gboolean holds;
  DqHoldQueue held;
  gboolean is_capture; /* Set it to have every flow watched for merged datagrams. */
  DqMergeWatch merge_watch;
  GByteArray *segment;
  gboolean reads_for_checksum; /* That is why the last frame was unreadable. */
  gboolean told_unprotected, told_reading_back;
} DqDissector;

typedef struct {
  const guint8 *data;
  guint size;      /* The bytes that are there. */
  guint wire_size; /* The bytes that it had on the wire. */
  guint readable;  /* Less than @size where the rest is in device memory. */
  gboolean writable;
  guint vlan; /* A tag that the NIC took off, or DQ_UNTAGGED. */
  gint64 time;
  gboolean is_verified; /* The NIC found its UDP checksum right. */
} DqRawFrame;

typedef enum {
  DQ_DISSECTED_NOTHING, /* It was counted, or it waits as a fragment or a held packet. */
  DQ_DISSECTED_PACKET,
  DQ_DISSECTED_UNREADABLE, /* Nothing was counted. Give the frame again, all readable. */
} DqDissection;

void dq_dissector_init(DqDissector *dissector, DqLink link, const DqRxContext *context);
void dq_dissector_clear(DqDissector *dissector);

/* Points @packet to the payload, with Ethernet, IP and UDP headers before it. That is inside the
 * frame where it can be, and otherwise valid until the next call. */
DqDissection dq_dissect(DqDissector *dissector, const DqRawFrame *input, DqPacket *packet);

/* Whether dq_flow_cache_find() may stand in for that, until the next call to the dissector. */
gboolean dq_dissector_knows(const DqDissector *dissector);

/* The same as dq_dissect() for a @packet from a socket, which is described by @tuple. It may be a
 * tunnel's. */
gboolean dq_dissect_datagram(DqDissector *dissector, DqTuple *tuple, DqPacket *packet);

/* On a live link, where no packet may come to tell the time: ends the waits that have lasted too
 * long by the caller's clock, and returns whether any go on. After the @last call none does. */
gboolean dq_dissector_review(DqDissector *dissector, gint64 now, gboolean last);

/* Counts the fragments that are still waiting, and releases or drops the held packets. */
void dq_dissector_finish(DqDissector *dissector);
