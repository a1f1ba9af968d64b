/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Copies of packets that cannot be passed on yet, because later packets must show whether they are
 * damaged. For a short while all that comes after such a packet waits behind it, so that the order
 * of arrival is kept. After that it is set aside and waits alone. Memory is bounded. */
#pragma once

#include "engines/validator.h"
#include "packet/fragment-history.h"

/* What a packet waits for. Each member is a reference, or NULL. */
typedef struct {
  DqFlowRecord *flows[2]; /* Outside and inside a tunnel. */
  DqJoinState *join;
} DqDoubts;

void dq_doubts_clear(DqDoubts *doubts);

typedef struct {
  GQueue packets;
  gsize bytes;
} DqHeldPackets;

typedef struct {
  DqValidator *validator;
  DqReport *report;
  DqHeldPackets in_order, aside, released;
  guint decisions; /* The validator's, when those aside were last looked at. */
  gint64 next_review;
} DqHoldQueue;

void dq_hold_queue_clear(DqHoldQueue *queue);

/* Copies @packet with its headers, and takes @doubts. @ends are given back with it. */
void dq_hold_queue_add(DqHoldQueue *queue, const DqPacket *packet, const DqEnds *ends,
                       DqDoubts *doubts);
/* Releases or drops the packets whose doubts have ended. */
void dq_hold_queue_advance(DqHoldQueue *queue);
/* The same for those that have waited too long, by any clock in nanoseconds. */
void dq_hold_queue_review(DqHoldQueue *queue, gint64 now);
/* The same for all, at the end of the stream. */
void dq_hold_queue_flush(DqHoldQueue *queue);

/* Copies released packets into @burst, for as long as it has room. */
DqStatus dq_hold_queue_copy_released(DqHoldQueue *queue, DqBurst *burst, DqAllocator *allocator,
                                     GError **error);
/* The next released packet, or NULL. It is valid until it is popped. @ends may be NULL. */
const DqPacket *dq_hold_queue_peek(const DqHoldQueue *queue, DqEnds *ends);
void dq_hold_queue_pop(DqHoldQueue *queue);

static inline gboolean dq_hold_queue_has_released(const DqHoldQueue *queue) {
  return queue->released.packets.length > 0;
}

/* Whether a packet that is in no doubt must be added too, to keep its place. */
static inline gboolean dq_hold_queue_blocks(const DqHoldQueue *queue) {
  return queue->in_order.packets.length > 0 || dq_hold_queue_has_released(queue);
}

static inline gboolean dq_hold_queue_waits(const DqHoldQueue *queue) {
  return queue->in_order.packets.length > 0 || queue->aside.packets.length > 0;
}
