/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The sequencer's fast path, for packets that only fill a hole in an open frame. It decides
 * nothing: it stops at any packet for which the general rules might do more.
 *
 * Counters are taken as distances from the start of a range of open frames. Those fit 32 bits, so
 * the general rules' wide numbers are touched once a call. */
#include "reorder/sequencer-state.h"

G_STATIC_ASSERT(offsetof(DqArrival, sender) == offsetof(DqArrival, size) + 4);

typedef struct {
  DqWide frame;   /* The range's first. */
  DqWide counter; /* The unwrapped counter at distance 0. */
  DqWide base;    /* The same as it comes. */
  guint64 turn;   /* The modulus, where that has up to 64 bits. */
  guint64 span;   /* The distances in the range. */
  guint64 top;    /* That of the run's newest counter. */
  gint64 time;    /* Of the last packet. */
} Range;

static guint64 counts_a_frame(const DqSequencer *self) {
  return self->by_frame ? 1 : self->layout->places;
}

gboolean dq_has_fast_path(const DqSequencer *self) {
  const DqRules *rules = self->rules;
  if (self->counts_packets || (self->modulus && self->modulus < 2 * (DqWide)counts_a_frame(self)))
    return FALSE;
  return rules->byte_offset != DQ_NO_FIELD ||
         (rules->sequence.count && (self->by_frame || rules->step.advance == rules->step.divisor));
}

/* A range stays within half a turn, so that a counter in it unwraps in one way only. Returns how
 * many packets may be placed: the one that fills the list of moves must also send it off. */
static guint find_range(const DqSequencer *self, Range *range, guint count) {
  const DqWindow *window = self->window;
  const DqBuilder *builder = window->builder;
  const guint64 unit = counts_a_frame(self), places = self->layout->places;
  if (!self->is_running || self->early->len || builder->status != DQ_OK ||
      window->next > window->newest)
    return 0;
  DqWide frames = window->newest - window->next + 1;
  if (G_UNLIKELY(frames * places > G_MAXINT32))
    frames = 1;
  if (G_UNLIKELY(self->modulus && 2 * frames * unit > self->modulus))
    frames = (guint64)self->modulus / (2 * unit);
  const DqWide frame = window->newest + 1 - frames;
  const DqWide counter =
      self->by_frame ? frame : frame * unit - self->first_slot + self->first_counter;
  const DqWide span = frames * unit, top = self->top.unwrapped - counter;
  const DqWide base = self->top.wrapped - top + (self->top.wrapped < top ? self->modulus : 0);
  *range = (Range){.frame = frame,
                   .counter = counter,
                   .base = base,
                   .turn = self->modulus >> 64 ? 0 : self->modulus,
                   .span = span,
                   .top = top};
  /* Only a counter of up to 64 bits may wrap inside the range. */
  const gboolean fits =
      (self->modulus && self->modulus <= (DqWide)G_MAXUINT64 + 1) ||
      ((guint64)base < G_MAXINT64 && (!self->modulus || base + span <= self->modulus));
  return top >= 0 && top < span && base >= 0 && fits
             ? MIN(count, builder->backend->batch - builder->counts[DQ_SLOT_FULL] - 1)
             : 0;
}

/* @moves of the @count packets were this shard's. */
static guint finish(DqSequencer *self, const Range *range, guint count, guint moves) {
  if (count == 0)
    return 0;
  const DqWide wrapped = range->base + range->top;
  self->top.unwrapped = range->counter + range->top;
  self->top.wrapped = wrapped - (self->modulus && wrapped >= self->modulus ? self->modulus : 0);
  self->now = self->time = range->time;
  self->packets += count;
  self->window->builder->counts[DQ_SLOT_FULL] += moves;
  dq_report_add(self->report, DQ_REORDER_PLACED, moves);
  dq_report_add(self->report, DQ_REORDER_FILTERED, count - moves);
  dq_window_leave_complete(self->window);
  return count;
}

static DqMove *next_move(const DqSequencer *self) {
  const DqBuilder *builder = self->window->builder;
  return builder->moves[DQ_SLOT_FULL] + builder->counts[DQ_SLOT_FULL];
}

/* G_MAXUINT64 where the offset begins no slot. */
static inline guint64 place_at(const DqLayout *layout, guint64 byte_offset) {
  const guint32 full = layout->in_size[DQ_SLOT_FULL];
  const guint32 offset = byte_offset + full - layout->in_size[DQ_SLOT_FIRST];
  return byte_offset > G_MAXINT32 || !byte_offset || offset % full ? G_MAXUINT64 : offset / full;
}

static inline gboolean fill(DqWindowFrame *entry, guint64 slot, guint32 fingerprint) {
  DqFrameInfo *info = entry->frame.info;
  if (!info)
    return FALSE;
  const guint64 word = info->mask[slot / 64], filled = word | (guint64)1 << slot % 64;
  guint32 *const fingerprints = entry->fingerprints;
  const guint missing = info->missing;
  if (filled == word)
    return FALSE;
  info->mask[slot / 64] = filled;
  info->missing = missing - 1;
  fingerprints[slot] = fingerprint;
  return TRUE;
}

/* Any lanes, senders and shards. Slots are compared by their low 64 bits, as all lie near. */
static inline __attribute__((always_inline)) guint take_any(DqSequencer *self, Range *range,
                                                            const DqArrival *arrivals, guint count,
                                                            gboolean by_frame) {
  const gboolean by_bytes = self->rules->byte_offset != DQ_NO_FIELD;
  const DqLayout layout = *self->layout;
  const guint64 base = range->base, high = range->base >> 64, origin = range->frame * layout.places;
  const guint64 time_step = self->time_step.step, first_slot = self->first_slot;
  DqMove *const moves = next_move(self), *move = moves;
  const DqArrival *arrival = arrivals;
  for (; arrival < arrivals + count; arrival++) {
    const guint64 counter = arrival->counter;
    const guint64 distance = counter - base + (counter < base ? range->turn : 0);
    DqFeed *feed = self->lanes[arrival->lane].recent;
    if (G_UNLIKELY(!feed || feed->sender != arrival->sender))
      feed = dq_feeds_look_up(self, arrival->lane, arrival->sender);
    if (distance >= range->span || (guint64)(arrival->counter >> 64) != high || !feed ||
        !feed->is_ordinary || arrival->time - feed->time > feed->usual_gap)
      break;
    const guint64 frame =
        by_frame ? distance : (unsigned __int128)(distance + 1) * self->reciprocal >> 64;
    const guint64 place = !by_frame  ? distance - frame * layout.places
                          : by_bytes ? place_at(&layout, arrival->place)
                                     : arrival->place;
    const guint64 slot = origin + frame * layout.places + place;
    const gint64 advance = (gint64)(slot - (guint64)feed->front);
    DqWindowFrame *entry = dq_window_at(self->window, range->frame + frame);
    if (place >= layout.places || dq_layout_kind(&layout, place) != DQ_SLOT_FULL ||
        arrival->size != layout.in_size[DQ_SLOT_FULL] || advance < -(gint64)self->disorder ||
        (gint64)(slot - (guint64)feed->first) < 0 ||
        (!by_frame && time_step &&
         dq_phase_change(self, arrival->timestamp - (slot - first_slot) * time_step,
                         feed->phase)) ||
        !fill(entry, dq_layout_slot(&layout, place, arrival->lane), arrival->fingerprint))
      break;
    feed->front += MAX(advance, 0);
    range->time = feed->time = arrival->time;
    range->top = MAX(range->top, distance);
    if (entry->frame.block)
      *move++ = (DqMove){.from = arrival->data,
                         .to = entry->frame.block->data +
                               dq_layout_offset(&layout, place, arrival->lane)};
  }
  return finish(self, range, arrival - arrivals, move - moves);
}

/* One lane of equal slots, all of this shard, with a counter of up to 64 bits and nothing else. */
static gboolean is_plain(const DqSequencer *self) {
  const DqLayout *layout = self->layout;
  return layout->lanes == 1 && layout->short_place == layout->places &&
         layout->first_place == layout->places && self->rules->shards == 1 && !self->by_frame &&
         !self->has_grid && self->modulus && self->modulus <= (DqWide)G_MAXUINT64 + 1;
}

/* What the loops for one plain feed keep in registers. Slots are distances in the range. */
typedef struct {
  gint64 front, disorder;
  gint64 deadline, usual_gap; /* A packet after the deadline has come after an unusual gap. */
} Plain;

/* The loops do not lower the feed's first slot, so no packet that they accept may lie before it. */
static inline gboolean read_plain(const DqSequencer *self, const Range *range, const DqFeed *feed,
                                  Plain *plain) {
  const DqWide origin = range->frame * self->layout->places;
  if (!feed || !feed->is_ordinary || feed->front - origin < G_MININT32 ||
      feed->first > MAX(origin, feed->front - self->disorder))
    return FALSE;
  *plain = (Plain){.front = (gint64)(feed->front - origin),
                   .disorder = self->disorder,
                   .deadline = feed->time + feed->usual_gap,
                   .usual_gap = feed->usual_gap};
  return TRUE;
}

static inline gboolean is_suspect(const Plain *plain, gint64 slot, gint64 time) {
  return time > plain->deadline || slot + plain->disorder < plain->front;
}

static inline void follow(Plain *plain, gint64 slot, gint64 time) {
  plain->front = MAX(plain->front, slot);
  plain->deadline = time + plain->usual_gap;
}

static guint finish_plain(DqSequencer *self, Range *range, DqFeed *feed, const Plain *plain,
                          guint count) {
  feed->front = range->frame * self->layout->places + plain->front;
  range->time = feed->time = plain->deadline - plain->usual_gap;
  range->top = MAX((gint64)range->top, plain->front);
  return finish(self, range, count, count);
}

/* A packet's size and sender lie side by side, and are compared as one word. */
static inline guint64 size_and_sender(const DqArrival *arrival) {
  guint64 word;
  memcpy(&word, (const char *)arrival + offsetof(DqArrival, size), sizeof word);
  return word;
}

static __attribute__((noinline)) guint fill_range(const DqSequencer *self, const Range *range,
                                                  Plain *result, const DqArrival *arrivals,
                                                  guint count) {
  const guint64 base = range->base, turn = range->turn, span = range->span;
  const guint64 reciprocal = self->reciprocal, expected = size_and_sender(arrivals);
  const guint64 places = self->layout->places, stride = self->layout->place_stride;
  const guint first = range->frame, ring_mask = self->window->ring_mask;
  DqWindowFrame *const ring = self->window->ring;
  DqMove *move = next_move(self);
  Plain plain = *result;
  const DqArrival *arrival = arrivals;
  for (; arrival < arrivals + count; arrival++) {
    const guint64 counter = arrival->counter;
    const guint64 distance = counter - base + (counter < base ? turn : 0);
    if (G_UNLIKELY(distance >= span || size_and_sender(arrival) != expected ||
                   is_suspect(&plain, (gint64)distance, arrival->time)))
      break;
    const guint64 frame = (unsigned __int128)(distance + 1) * reciprocal >> 64;
    const guint64 place = distance - frame * places;
    DqWindowFrame *entry = &ring[(first + frame) & ring_mask];
    if (G_UNLIKELY(!entry->frame.info))
      break;
    /* All is read before anything is written: a load may wait for the address of any store before it. */
    const DqMove next = {.from = arrival->data, .to = entry->frame.block->data + place * stride};
    const gint64 time = arrival->time;
    if (G_UNLIKELY(!fill(entry, place, arrival->fingerprint)))
      break;
    follow(&plain, (gint64)distance, time);
    *move++ = next;
  }
  *result = plain;
  return arrival - arrivals;
}

guint dq_take_fast(DqSequencer *self, const DqArrival *arrivals, guint count) {
  DqFeed *feed = self->lanes[arrivals->lane].recent;
  Range range;
  Plain plain;
  count = find_range(self, &range, count);
  if (count == 0)
    return 0;
  if (self->by_frame)
    return take_any(self, &range, arrivals, count, TRUE);
  if (!is_plain(self) || !read_plain(self, &range, feed, &plain) ||
      feed->sender != arrivals->sender || arrivals->size != self->layout->in_size[DQ_SLOT_FULL])
    return take_any(self, &range, arrivals, count, FALSE);
  count = fill_range(self, &range, &plain, arrivals, count);
  return finish_plain(self, &range, feed, &plain, count);
}

/* This one keeps to the newest frame, and so needs no division. */
static __attribute__((noinline)) guint fill_newest(const DqSequencer *self, const Range *range,
                                                   Plain *result, const DqPacket *packets,
                                                   DqColumns columns, guint count) {
  const DqWindowFrame *entry = dq_window_at(self->window, self->window->newest);
  const guint64 places = self->layout->places, stride = self->layout->place_stride;
  const guint64 start = range->span - places;
  const guint64 first =
      range->base + start - (range->base + start >= self->modulus ? self->modulus : 0);
  /* The counter may wrap within the frame. */
  const guint64 end = MIN(places, self->modulus - first);
  const guint offset = self->rules->payload_offset, sender = packets->sender;
  const guint length = offset + self->layout->in_size[DQ_SLOT_FULL] + self->rules->trailer_size;
  guint64 *const mask = entry->frame.info->mask;
  guint32 *const fingerprints = entry->fingerprints;
  guint8 *const data = entry->frame.block->data;
  DqMove *const moves = next_move(self);
  Plain plain = *result;
  plain.front -= (gint64)start;
  gsize i = 0;
  for (count = length >= self->rules->least_length ? count : 0; i < count; i++) {
    const guint64 place = columns.values[i] - first;
    const DqPacket *packet = &packets[i];
    if (G_UNLIKELY(place >= end || packet->length != length || packet->sender != sender ||
                   is_suspect(&plain, (gint64)place, packet->time)))
      break;
    const guint64 word = mask[place / 64], filled = word | (guint64)1 << place % 64;
    if (G_UNLIKELY(filled == word))
      break;
    mask[place / 64] = filled;
    fingerprints[place] = columns.fingerprints[i];
    follow(&plain, (gint64)place, packet->time);
    moves[i] = (DqMove){.from = packet->data + offset, .to = data + place * stride};
  }
  plain.front += (gint64)start;
  *result = plain;
  return i;
}

guint dq_sequencer_take_plain(DqSequencer *self, const DqPacket *packets, DqColumns columns,
                              guint count) {
  DqFrameInfo *info = dq_window_at(self->window, self->window->newest)->frame.info;
  DqFeed *feed = self->lanes[0].recent;
  Range range;
  Plain plain;
  count = self->has_fast_path && is_plain(self) && info ? find_range(self, &range, count) : 0;
  if (count == 0 || !read_plain(self, &range, feed, &plain) || feed->sender != packets->sender)
    return 0;
  count = fill_newest(self, &range, &plain, packets, columns, count);
  info->missing -= count;
  return finish_plain(self, &range, feed, &plain, count);
}
