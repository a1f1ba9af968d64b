/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/hold-queue.h"

#include "engines/engine.h"

#define MOST_IN_ORDER 4096
#define MOST_ASIDE 1024
#define MOST_BYTES (32 * DQ_MIB) /* Of each of the two. */
#define ORDER_TIMEOUT (50 * DQ_MILLISECOND)
#define HURRY_TIMEOUT DQ_SECOND
#define LAST_TIMEOUT (30 * DQ_SECOND)
#define REVIEW_INTERVAL (10 * DQ_MILLISECOND)

typedef struct {
  GList link;
  DqPacket packet;
  DqEnds ends;
  DqDoubts doubts;
  gint64 noticed; /* By dq_hold_queue_review(), or 0. */
  guint8 bytes[];
} Held;

void dq_doubts_clear(DqDoubts *doubts) {
  for (guint i = 0; i < G_N_ELEMENTS(doubts->flows); i++)
    g_clear_pointer(&doubts->flows[i], dq_flow_record_release);
  g_clear_pointer(&doubts->join, g_rc_box_release);
}

static Held *first_of(const DqHeldPackets *list) {
  return list->packets.head ? list->packets.head->data : NULL;
}

static void put(DqHeldPackets *list, Held *held) {
  g_queue_push_tail_link(&list->packets, &held->link);
  list->bytes += held->packet.header_length + held->packet.length;
}

static Held *take_out(DqHeldPackets *list, Held *held) {
  g_queue_unlink(&list->packets, &held->link);
  list->bytes -= held->packet.header_length + held->packet.length;
  return held;
}

void dq_hold_queue_clear(DqHoldQueue *self) {
  DqHeldPackets *lists[] = {&self->in_order, &self->aside, &self->released};
  for (guint i = 0; i < G_N_ELEMENTS(lists); i++)
    for (Held *held; (held = first_of(lists[i]));) {
      dq_doubts_clear(&held->doubts);
      g_free(take_out(lists[i], held));
    }
}

static gboolean has_join_state(const Held *held, DqJoinState state) {
  return held->doubts.join && *held->doubts.join == state;
}

static DqVerdict check_checksums(const Held *held) {
  DqVerdict verdict = DQ_VERDICT_PASS;
  for (guint i = 0; i < G_N_ELEMENTS(held->doubts.flows); i++)
    if (held->doubts.flows[i])
      verdict = MAX(verdict, dq_flow_record_verdict(held->doubts.flows[i]));
  return verdict;
}

static gboolean has_to_wait(const Held *held) {
  const DqVerdict verdict = check_checksums(held);
  return !has_join_state(held, DQ_JOIN_SPLICED) &&
         (verdict == DQ_VERDICT_WAIT ||
          (verdict == DQ_VERDICT_PASS && has_join_state(held, DQ_JOIN_UNCONFIRMED)));
}

/* If no later packet has explained a wrong checksum by now, it counts as damage, as on a socket. */
static void release_or_drop(DqHoldQueue *self, DqHeldPackets *list, Held *held) {
  const gboolean is_spliced = has_join_state(held, DQ_JOIN_SPLICED);
  const gboolean passes = !is_spliced && check_checksums(held) == DQ_VERDICT_PASS;
  dq_doubts_clear(&take_out(list, held)->doubts);
  if (passes) {
    put(&self->released, held);
    return;
  }
  g_free(held);
  if (is_spliced)
    dq_report_loss(self->report, DQ_RX_DROPPED_FRAGMENTS, 1,
                   "A datagram was dropped because its first IP fragment never came. Raise the "
                   "MTU so that the sender need not fragment.");
  else
    dq_validator_count_drop(self->validator);
}

static void hurry(DqHoldQueue *self, const Held *held) {
  for (guint i = 0; i < G_N_ELEMENTS(held->doubts.flows); i++)
    if (held->doubts.flows[i])
      dq_validator_hurry(self->validator, held->doubts.flows[i]);
}

static void decide_oldest_aside(DqHoldQueue *self) {
  hurry(self, first_of(&self->aside));
  release_or_drop(self, &self->aside, first_of(&self->aside));
}

/* These came before any that wait in order, so they leave first. */
static void advance_aside(DqHoldQueue *self) {
  while (self->aside.packets.length > MOST_ASIDE || self->aside.bytes > MOST_BYTES)
    decide_oldest_aside(self);
  if (self->decisions == dq_validator_decisions(self->validator))
    return;
  self->decisions = dq_validator_decisions(self->validator);
  for (GList *link = self->aside.packets.head, *next; link; link = next) {
    next = link->next;
    if (check_checksums(link->data) != DQ_VERDICT_WAIT)
      release_or_drop(self, &self->aside, link->data);
  }
}

/* Ends the wait of all that are behind the first packet. */
static void unblock(DqHoldQueue *self) {
  Held *held = first_of(&self->in_order);
  if (check_checksums(held) == DQ_VERDICT_WAIT && has_to_wait(held))
    put(&self->aside, take_out(&self->in_order, held));
  else
    release_or_drop(self, &self->in_order, held);
  advance_aside(self);
}

void dq_hold_queue_advance(DqHoldQueue *self) {
  const DqHeldPackets *list = &self->in_order;
  advance_aside(self);
  while (first_of(list) && (!has_to_wait(first_of(list)) || list->packets.length > MOST_IN_ORDER ||
                            list->bytes > MOST_BYTES))
    unblock(self);
}

void dq_hold_queue_add(DqHoldQueue *self, const DqPacket *packet, const DqEnds *ends,
                       DqDoubts *doubts) {
  const gsize size = packet->header_length + packet->length;
  Held *held = g_malloc(sizeof(Held) + size);
  *held = (Held){.link.data = held, .packet = *packet, .ends = *ends, .doubts = *doubts};
  *doubts = (DqDoubts){0};
  memcpy(held->bytes, packet->data - packet->header_length, size);
  held->packet.data = held->bytes + packet->header_length;
  put(&self->in_order, held);
  dq_hold_queue_advance(self);
}

static void notice_new(DqHeldPackets *list, gint64 now) {
  for (GList *link = list->packets.tail; link && !((Held *)link->data)->noticed; link = link->prev)
    ((Held *)link->data)->noticed = now;
}

/* Time may also jump back, in captures that were joined together. */
static gboolean is_older(const Held *held, gint64 now, gint64 age) {
  return held && ABS(now - held->noticed) >= age;
}

void dq_hold_queue_review(DqHoldQueue *self, gint64 now) {
  if (now < self->next_review && now >= self->next_review - REVIEW_INTERVAL)
    return;
  self->next_review = now + REVIEW_INTERVAL;
  notice_new(&self->in_order, now);
  notice_new(&self->aside, now);
  while (is_older(first_of(&self->in_order), now, ORDER_TIMEOUT))
    unblock(self);
  for (GList *link = self->aside.packets.head; link && is_older(link->data, now, HURRY_TIMEOUT);
       link = link->next)
    hurry(self, link->data);
  while (is_older(first_of(&self->aside), now, LAST_TIMEOUT))
    decide_oldest_aside(self);
  dq_hold_queue_advance(self);
}

void dq_hold_queue_flush(DqHoldQueue *self) {
  while (first_of(&self->aside))
    decide_oldest_aside(self);
  for (Held *held; (held = first_of(&self->in_order));) {
    hurry(self, held);
    release_or_drop(self, &self->in_order, held);
  }
}

const DqPacket *dq_hold_queue_peek(const DqHoldQueue *self, DqEnds *ends) {
  const Held *held = first_of(&self->released);
  if (held && ends)
    *ends = held->ends;
  return held ? &held->packet : NULL;
}

void dq_hold_queue_pop(DqHoldQueue *self) {
  g_free(take_out(&self->released, first_of(&self->released)));
}

DqStatus dq_hold_queue_copy_released(DqHoldQueue *queue, DqBurst *burst, DqAllocator *allocator,
                                     GError **error) {
  while (dq_hold_queue_has_released(queue) && !dq_burst_is_full(burst)) {
    DqEnds ends;
    const DqStatus status =
        dq_burst_add_copy(burst, allocator, *dq_hold_queue_peek(queue, &ends), error);
    if (status != DQ_OK)
      return status;
    if (!burst->has_headers)
      burst->packets[burst->count - 1].ends = dq_burst_add_ends(burst, &ends);
    dq_hold_queue_pop(queue);
  }
  return DQ_OK;
}
