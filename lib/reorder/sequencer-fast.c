/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The sequencer's fast path, for packets that only fill a hole in an open frame. It decides
 * nothing: it stops at any packet for which the general rules might do more.
 *
 * Counters are taken as distances from the start of a range of open frames. Those fit 32 bits, so
 * the general rules' wide numbers are touched once a call. */
#include "reorder/sequencer-state.h"

/* Each use gets its own loop, without the branches of the others. */
#define INLINE static inline __attribute__((always_inline))

G_STATIC_ASSERT(offsetof(DqArrival, sender) == offsetof(DqArrival, size) + 4);

typedef struct {
  DqWide frame;   /* The range's first. */
  DqWide counter; /* The unwrapped counter at distance 0. */
  DqWide base;    /* The same as it comes. */
  guint64 turn;   /* The modulus, where that has up to 64 bits. */
  guint64 span;   /* The distances in the range. */
  guint64 top;    /* That of the run's newest counter. */
  gint64 time;    /* Of the last packet. */
  /* For timestamps: distance d is in slot (2 d divisor + offset) / (2 advance) of the range. */
  guint64 offset;
} Range;

/* What the counter counts, and whether it does so by steps other than 1. */
typedef enum { BY_FRAME, BY_FRAME_TIMESTAMP, BY_COUNTER, BY_TIMESTAMP } Addressing;

static inline gboolean has_steps(Addressing addressing) {
  return addressing == BY_FRAME_TIMESTAMP || addressing == BY_TIMESTAMP;
}

static Addressing addressing_of(const DqSequencer *self) {
  const DqStep step = self->rules->counter.step;
  if (step.advance == step.divisor)
    return self->by_frame ? BY_FRAME : BY_COUNTER;
  return self->by_frame ? BY_FRAME_TIMESTAMP : BY_TIMESTAMP;
}

/* A range stays within half a turn, so that a counter in it unwraps in one way
 * only, and its numbers fit 63 bits. */
guint dq_fast_frames(const DqSequencer *self) {
  const DqRules *rules = self->rules;
  const DqStep step = rules->counter.step;
  const DqWide places = self->layout->places, frame = (self->by_frame ? 1 : places) * step.advance;
  if (self->packet_counts || self->by_bytes || step.advance < step.divisor ||
      (self->time_step.step && addressing_of(self) == BY_TIMESTAMP) ||
      !(self->by_frame ? rules->place : rules->counter).sum.count)
    return 0;
  const DqWide most = MIN(G_MAXINT32 / places, G_MAXINT64 / 4 / frame);
  return self->modulus ? MIN(most, (self->modulus / 2 - (step.divisor > 1)) * step.divisor / frame)
                       : most;
}

/* Gives @range the counters that round to its @slots, the first of which is so many @steps after
 * the run's first. */
static void span_timestamps(const DqSequencer *self, Range *range, DqWide steps, guint64 slots) {
  const DqWide advance = self->rules->counter.step.advance,
               divisor = self->rules->counter.step.divisor;
  const DqWide edge = (2 * steps - 1) * advance, ticks = -dq_floor_divide(-edge, 2 * divisor);
  range->counter = self->first_counter + ticks;
  range->offset = 2 * ticks * divisor - edge;
  range->span = dq_floor_divide(2 * advance * slots - 1 - range->offset, 2 * divisor) + 1;
}

/* Returns how many packets may be placed. The general path takes the last free move of a batch,
 * because it must then flush that. */
static guint find_range(const DqSequencer *self, Range *range, guint count) {
  const DqWindow *window = self->window;
  const DqBuilder *builder = window->builder;
  const guint64 counts = self->by_frame ? 1 : self->layout->places;
  if (!self->is_running || self->early->len || builder->status != DQ_OK ||
      window->next > window->newest)
    return 0;
  const guint64 frames = MIN(window->newest - window->next + 1, self->fast_frames);
  range->frame = window->newest + 1 - frames;
  const DqWide steps = range->frame * counts - self->first_slot;
  range->counter = self->first_counter + steps;
  range->span = frames * counts;
  if (has_steps(addressing_of(self)))
    span_timestamps(self, range, steps, frames * counts);
  const DqWide span = range->span, top = self->top.unwrapped - range->counter;
  const DqWide base = self->top.wrapped - top + (self->top.wrapped < top ? self->modulus : 0);
  range->base = base;
  range->turn = self->modulus >> 64 ? 0 : self->modulus;
  range->top = top;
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
  self->top_time = range->counter + range->top > self->top.unwrapped ? range->time : self->top_time;
  self->top.unwrapped = range->counter + range->top;
  self->top.wrapped = wrapped - (self->modulus && wrapped >= self->modulus ? self->modulus : 0);
  self->now = self->time = range->time;
  self->packets += count;
  self->placed += count;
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
  if (!entry->draft.frame.info || entry->fingerprints[slot])
    return FALSE;
  entry->draft.frame.info->missing--;
  entry->fingerprints[slot] = fingerprint;
  return TRUE;
}

typedef struct {
  guint64 frame, place; /* The frame counts from the range's first. */
  gint64 phase;
} Target;

INLINE Target find_target(const DqSequencer *self, const DqLayout *layout, const Range *range,
                          const DqArrival *arrival, guint64 distance, Addressing addressing) {
  Target target = {0};
  if (has_steps(addressing)) {
    const DqStep step = self->rules->counter.step;
    const guint64 halves = 2 * distance * step.divisor + range->offset;
    distance = halves / (2 * step.advance);
    target.phase = (gint64)(halves % (2 * step.advance) - step.advance) / 2;
  }
  if (addressing == BY_FRAME || addressing == BY_FRAME_TIMESTAMP) {
    target.frame = distance;
    target.place = self->rules->by_offset ? place_at(layout, arrival->place) : arrival->place;
    return target;
  }
  target.frame = (unsigned __int128)(distance + 1) * self->reciprocal >> 64;
  target.place = distance - target.frame * layout->places;
  return target;
}

/* Whether the timestamp has the phase that is expected. @slot has the low 64 bits. */
INLINE gboolean is_in_phase(const DqSequencer *self, const DqFeed *feed, const DqArrival *arrival,
                            guint64 slot, gint64 phase, Addressing addressing) {
  if (has_steps(addressing))
    return ABS(phase - (gint64)feed->phase) <= (gint64)self->jitter &&
           (guint64)ABS(phase - (gint64)feed->first_phase) <= self->rules->counter.step.advance / 8;
  return addressing == BY_FRAME || !self->time_step.step ||
         !dq_phase_change(
             self, arrival->timestamp - (slot - (guint64)self->first_slot) * self->time_step.step,
             feed->phase);
}

/* Any lanes, senders and shards. Slots are compared by their low 64 bits, as all lie near. */
INLINE guint take_any(DqSequencer *self, Range *range, const DqArrival *arrivals, guint count,
                      Addressing addressing) {
  const DqLayout layout = *self->layout;
  const guint64 base = range->base, high = range->base >> 64, origin = range->frame * layout.places;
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
    const Target target = find_target(self, &layout, range, arrival, distance, addressing);
    const guint64 slot = origin + target.frame * layout.places + target.place;
    const gint64 advance = (gint64)(slot - (guint64)feed->front);
    DqWindowFrame *entry = dq_window_at(self->window, range->frame + target.frame);
    if (target.place >= layout.places || dq_layout_kind(&layout, target.place) != DQ_SLOT_FULL ||
        arrival->size != layout.in_size[DQ_SLOT_FULL] || advance < -(gint64)self->disorder ||
        advance > (gint64)self->fast_frames * layout.places ||
        (gint64)(slot - (guint64)feed->first) < 0 ||
        !is_in_phase(self, feed, arrival, slot, target.phase, addressing) ||
        !fill(entry, dq_layout_slot(&layout, target.place, arrival->lane), arrival->fingerprint))
      break;
    feed->front += MAX(advance, 0);
    if (has_steps(addressing))
      feed->phase = target.phase;
    if (G_UNLIKELY(entry->values))
      dq_lane_values_note(&entry->values[arrival->lane], (gint64)target.place, arrival->values);
    range->time = feed->time = arrival->time;
    range->top = MAX(range->top, distance);
    if (entry->draft.frame.data)
      *move++ = (DqMove){.from = arrival->data,
                         .to = entry->draft.frame.data +
                               dq_layout_offset(&layout, target.place, arrival->lane)};
  }
  return finish(self, range, arrival - arrivals, move - moves);
}

/* One lane of equal slots, all of this shard, with a counter of up to 64 bits and nothing else. */
static gboolean is_plain(const DqSequencer *self) {
  const DqLayout *layout = self->layout;
  return layout->lanes == 1 && layout->short_place == layout->places &&
         layout->first_place == layout->places && self->rules->shards == 1 && !self->by_frame &&
         !self->has_grid && !dq_rules_have_values(self->rules) && self->modulus &&
         self->modulus <= (DqWide)G_MAXUINT64 + 1;
}

/* What the loop for a plain feed needs. It keeps to one frame or two, which end with the newest,
 * and so needs no division. Slots are counted from the start of the first. */
typedef struct {
  guintptr fingerprints[2], data[2]; /* For each frame, the addresses that slot 0 would have. */
  guint64 counter, span;             /* That of slot 0, and the slots of both. */
  DqWide frame;                      /* The first. */
  gint64 front, time;                /* The feed's. */
  guint second;                      /* The packets that went to the second frame. */
} Plain;

static gboolean prepare_plain(const DqSequencer *self, const Range *range, const DqFeed *feed,
                              Plain *plain) {
  const DqWindow *window = self->window;
  const guint64 places = self->layout->places;
  if (!is_plain(self) || !feed || !feed->is_ordinary ||
      !dq_window_at(window, window->newest)->draft.frame.info)
    return FALSE;
  const DqWide unreduced = range->base + range->span - places;
  const DqWide newest = unreduced - (unreduced >= self->modulus ? self->modulus : 0);
  const guint back = range->span > places && newest >= places &&
                     dq_window_at(window, window->newest - 1)->draft.frame.info;
  plain->frame = window->newest - back;
  plain->counter = (guint64)newest - back * places;
  /* The counter may wrap within the newest frame. */
  plain->span = MIN((DqWide)(back + 1) * places, self->modulus - plain->counter);
  for (guint i = 0; i <= back; i++) {
    const DqWindowFrame *entry = dq_window_at(window, plain->frame + i);
    plain->fingerprints[i] = (guintptr)entry->fingerprints - i * places * sizeof(guint32);
    plain->data[i] = (guintptr)entry->draft.frame.data - i * places * self->layout->place_stride;
  }
  const DqWide origin = plain->frame * places;
  plain->front = (gint64)(feed->front - origin);
  plain->time = feed->time;
  /* The loop never lowers the feed's first slot, so its packets must not lie before that. */
  return feed->front - origin >= G_MININT32 &&
         feed->first <= MAX(origin, feed->front - self->disorder);
}

/* A packet's size and sender lie side by side, and are compared as one word. */
static inline guint64 size_and_sender(const DqArrival *arrival) {
  guint64 word;
  memcpy(&word, (const char *)arrival + offsetof(DqArrival, size), sizeof word);
  return word;
}

/* Takes @arrivals if they are @is_decoded, or else @packets with their @columns, up to the first
 * that is suspect. The first has the right size and sender. */
INLINE guint fill_plain(const DqSequencer *self, const DqFeed *feed, Plain *restrict plain,
                        gboolean has_two, gboolean is_decoded, const DqArrival *arrivals,
                        const DqPacket *packets, const DqColumns *columns, guint count) {
  const guint64 first = plain->counter, span = plain->span, places = self->layout->places;
  const guint64 expected = is_decoded ? size_and_sender(arrivals) : packets->length;
  const gsize offset = self->rules->payload_offset, stride = self->layout->place_stride;
  const gint64 disorder = self->disorder, usual_gap = feed->usual_gap;
  const guint64 *const counters = is_decoded ? NULL : columns->values;
  const guint32 *const fingerprints = is_decoded ? NULL : columns->fingerprints,
                       sender = feed->sender;
  DqMove *const moves = next_move(self);
  gint64 front = plain->front, last = plain->time;
  gsize i = 0, second = 0;
  for (; i < count; i++) {
    const guint64 slot = (is_decoded ? (guint64)arrivals[i].counter : counters[i]) - first;
    const gint64 time = is_decoded ? arrivals[i].time : packets[i].time;
    if (G_UNLIKELY(slot >= span || time - last > usual_gap || (gint64)slot + disorder < front ||
                   (is_decoded ? size_and_sender(&arrivals[i]) != expected
                               : packets[i].length != expected || packets[i].sender != sender)))
      break;
    const gsize frame = has_two && slot >= places;
    guint32 *const known = (guint32 *)(plain->fingerprints[frame] + slot * sizeof(guint32));
    const guint32 fingerprint = is_decoded ? arrivals[i].fingerprint : fingerprints[i];
    moves[i] = (DqMove){.from = is_decoded ? arrivals[i].data : packets[i].data + offset,
                        .to = (guint8 *)(plain->data[frame] + slot * stride)};
    if (G_UNLIKELY(*known))
      break;
    *known = fingerprint;
    second += frame;
    front = MAX(front, (gint64)slot);
    last = time;
  }
  plain->front = front;
  plain->time = last;
  plain->second = second;
  return i;
}

/* These two stay apart from their callers, so that the loop has the registers to itself. */

static __attribute__((noinline)) guint fill_from_arrivals(const DqSequencer *self,
                                                          const DqFeed *feed, Plain *plain,
                                                          const DqArrival *arrivals, guint count) {
  return fill_plain(self, feed, plain, TRUE, TRUE, arrivals, NULL, NULL, count);
}

static __attribute__((noinline)) guint fill_from_packets(const DqSequencer *self,
                                                         const DqFeed *feed, Plain *plain,
                                                         const DqPacket *packets,
                                                         const DqColumns *columns, guint count) {
  return plain->frame < self->window->newest
             ? fill_plain(self, feed, plain, TRUE, FALSE, NULL, packets, columns, count)
             : fill_plain(self, feed, plain, FALSE, FALSE, NULL, packets, columns, count);
}

static guint finish_plain(DqSequencer *self, Range *range, DqFeed *feed, const Plain *plain,
                          guint count) {
  const guint places = self->layout->places;
  dq_window_at(self->window, plain->frame)->draft.frame.info->missing -= count - plain->second;
  dq_window_at(self->window, self->window->newest)->draft.frame.info->missing -= plain->second;
  feed->front = plain->frame * places + plain->front;
  range->time = feed->time = plain->time;
  range->top = MAX((DqWide)range->top, feed->front - range->frame * places);
  return finish(self, range, count, count);
}

guint dq_take_fast(DqSequencer *self, const DqArrival *arrivals, guint count) {
  DqFeed *feed = self->lanes[arrivals->lane].recent;
  Range range;
  Plain plain;
  count = find_range(self, &range, count);
  if (count == 0)
    return 0;
  if (addressing_of(self) == BY_FRAME)
    return take_any(self, &range, arrivals, count, BY_FRAME);
  if (addressing_of(self) == BY_FRAME_TIMESTAMP)
    return take_any(self, &range, arrivals, count, BY_FRAME_TIMESTAMP);
  if (addressing_of(self) == BY_TIMESTAMP)
    return take_any(self, &range, arrivals, count, BY_TIMESTAMP);
  const guint placed = prepare_plain(self, &range, feed, &plain) &&
                               feed->sender == arrivals->sender &&
                               arrivals->size == self->layout->in_size[DQ_SLOT_FULL]
                           ? fill_from_arrivals(self, feed, &plain, arrivals, count)
                           : 0;
  return placed ? finish_plain(self, &range, feed, &plain, placed)
                : take_any(self, &range, arrivals, count, BY_COUNTER);
}

guint dq_sequencer_take_plain(DqSequencer *self, const DqPacket *packets, DqColumns columns,
                              guint count) {
  const DqRules *rules = self->rules;
  const guint length =
      rules->payload_offset + self->layout->in_size[DQ_SLOT_FULL] + rules->trailer_size;
  DqFeed *feed = self->lanes[0].recent;
  Range range;
  Plain plain;
  count = self->fast_frames ? find_range(self, &range, count) : 0;
  if (count == 0 || !prepare_plain(self, &range, feed, &plain) || packets->length != length ||
      length < rules->least_length)
    return 0;
  count = fill_from_packets(self, feed, &plain, packets, &columns, count);
  return finish_plain(self, &range, feed, &plain, count);
}
