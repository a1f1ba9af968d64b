/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The headers are read a field at a time, for a group of packets that stays in the nearest cache.
 * That keeps each loop short, whatever the settings are. */
#include "reorder/summarizer.h"

#include "base/clock.h"
#include "base/vector.h"
#include "reorder/plan.h"

#define GROUP 32
/* Headers are prefetched this many packets ahead. */
#define AHEAD 48
/* The most tiles that are left out after one that was not ordinary. */
#define LONGEST_PAUSE 15
#define LINES 4
#define MOST_WORDS (DQ_PLAN_TESTS + 4 * DQ_PLAN_TERMS)
enum { KEY_SLOTS = 4 * DQ_TILE_FEEDS };

/* Each use gets its own loop, without the branches of the others. */
#define INLINE static inline __attribute__((always_inline))

/* Data packets that are read together. Each array has a member for each of them. */
typedef struct {
  guint count;
  guint start;                /* The data packets of the tile before them. */
  const guint8 *bases[GROUP]; /* Where their fields' offsets count from, on the host. */
  guint32 lengths[GROUP];     /* From there. */
  guint64 keys[GROUP], counters[GROUP], places[GROUP], timestamps[GROUP], header_lengths[GROUP];
} Group;

struct DqSummarizer {
  DqPlan plan;
  /* The offsets in a payload of @lines_length bytes that are prefetched. */
  guint32 lines[LINES], lines_length;
  guint32 readable;     /* From this length on, each field can be loaded as part of 8 bytes. */
  const DqBurst *burst; /* That @tiles are of, or NULL. */
  gint64 began;
  DqTile tiles;
  guint capacity; /* Of those, in packets. */
  guint failures, pause;

  /* The tile at work. */
  const DqPacket *packets;
  const guint8 *const *heads;
  guint count, left; /* Its packets, and those of the burst from its first on. */
  DqTile tile;
  DqReading origins[DQ_TILE_FEEDS]; /* The first packet of each feed. */
  /* A hash table of feeds, by their numbers from 1. */
  guint64 slot_keys[KEY_SLOTS];
  guint8 slot_feeds[KEY_SLOTS];
  /* For each of its data packets so far. */
  guint16 indices[DQ_TILE];
  guint32 fingerprints[DQ_TILE], times[DQ_TILE];
  const guint8 *samples[DQ_TILE];
  gint32 positions[DQ_TILE], phases[DQ_TILE];
  guint8 feeds[DQ_TILE];
  guint16 by_feed[DQ_TILE]; /* Their numbers, sorted by feed. */
};

DqSummarizer *dq_summarizer_new(void) {
  return g_new0(DqSummarizer, 1);
}

static void free_tiles(DqTile tiles) {
  g_free(tiles.head);
  g_free(tiles.feeds);
  g_free(tiles.fingerprints);
  g_free(tiles.packets);
  g_free(tiles.samples);
}

void dq_summarizer_free(DqSummarizer *self) {
  free_tiles(self->tiles);
  g_free(self);
}

/* A field as a part of the 8 bytes from @offset on. */
typedef struct {
  guint32 offset, shift;
  guint64 mask;
} Word;

/* The bytes before a field are loaded with it where there are such, so that no further cache line
 * is touched. A link's headers may be absent, though. */
static Word find_word(const DqPlan *plan, DqField field) {
  const guint32 before = plan->from_link ? 0 : MIN(field.offset, 8U - field.bytes);
  return (Word){.offset = field.offset - before,
                .shift = field.low + 8 * (field.big_endian ? 8 - field.bytes - before : before),
                .mask = dq_field_max(field)};
}

/* Puts the offsets of the words that are loaded into @offsets, and returns how many there are. */
static guint list_words(const DqPlan *plan, guint32 offsets[MOST_WORDS]) {
  const DqPlanSum *sums[] = {&plan->counter, &plan->place, &plan->timestamp, &plan->header_length};
  guint count = 0;
  for (guint i = 0; i < plan->test_count; i++)
    offsets[count++] = find_word(plan, plan->tests[i].field).offset;
  for (guint i = 0; i < G_N_ELEMENTS(sums); i++)
    for (guint k = 0; k < sums[i]->count; k++)
      offsets[count++] = find_word(plan, sums[i]->terms[k].field).offset;
  return count;
}

void dq_summarizer_set_plan(DqSummarizer *self, const DqPlan *plan) {
  guint32 offsets[MOST_WORDS];
  if (dq_plan_equal(plan, &self->plan))
    return;
  dq_summarizer_forget(self);
  self->plan = *plan;
  self->readable = plan->least_length;
  self->lines_length = 0;
  for (guint i = list_words(plan, offsets); i-- > 0;)
    self->readable = MAX(self->readable, offsets[i] + 8);
}

/* Fields and the words of a fingerprint lie near either end of a packet. The first and the last
 * byte of both stretches are prefetched. */
static void find_lines(DqSummarizer *self, const DqPacket *packet) {
  const DqMargins margins = self->plan.margins;
  const guint32 link = self->plan.from_link ? packet->header_length : 0, length = packet->length;
  guint32 offsets[MOST_WORDS], head_end = MAX(margins.header + 16, link + 32),
                               tail = link + length - 8 - margins.trailer;
  if (length == self->lines_length)
    return;
  for (guint i = list_words(&self->plan, offsets); i-- > 0;)
    if (offsets[i] < link + length / 2)
      head_end = MAX(head_end, offsets[i] + 8);
    else
      tail = MIN(tail, offsets[i]);
  memcpy(self->lines, (guint32[LINES]){0, head_end - link - 1, tail - link, length - 1},
         sizeof self->lines);
  self->lines_length = length;
}

INLINE void prefetch_lines(const DqSummarizer *self, const guint8 *payload) {
#pragma GCC unroll 4
  for (guint i = 0; i < LINES; i++)
    __builtin_prefetch((const void *)((guintptr)payload + self->lines[i]), 0, 2);
}

INLINE guint64 load(const guint8 *base, Word word, gboolean big_endian) {
  guint64 bytes;
  memcpy(&bytes, base + word.offset, sizeof bytes);
  return (big_endian ? GUINT64_FROM_BE(bytes) : bytes) >> word.shift & word.mask;
}

static void prefetch_first(DqSummarizer *self) {
  find_lines(self, self->packets);
  for (guint i = 0; i < MIN(AHEAD, self->left); i++)
    prefetch_lines(self, self->heads ? self->heads[i] : self->packets[i].data);
}

/* Takes the packets from @first to @end into @group, with their fingerprints. Returns FALSE at one
 * that is not ordinary. */
INLINE gboolean gather(DqSummarizer *restrict self, Group *restrict group, guint first, guint end,
                       gboolean from_link, gboolean has_heads) {
  const DqPlan *plan = &self->plan;
  const DqMargins margins = plan->margins;
  const guint32 long_from = dq_fingerprint_long(margins),
                least = MAX(self->readable, MAX(plan->shortest, long_from));
  const DqPacket *const packets = self->packets;
  const gint64 began = packets->time;
  gint64 time = packets[first - (first > 0)].time;
  gsize count = 0, number = group->start;
  for (gsize i = first; i < end; time = packets[i++].time) {
    const DqPacket *packet = &packets[i];
    const guint32 link = from_link ? packet->header_length : 0, length = packet->length;
    const guint8 *payload = has_heads ? self->heads[i] : packet->data;
    const DqMargins own = {.header = margins.header - link, .trailer = margins.trailer};
    if (G_LIKELY(i + AHEAD < self->left))
      prefetch_lines(self, has_heads ? self->heads[i + AHEAD] : packet[AHEAD].data);
    if (G_UNLIKELY(packet->time < time))
      return FALSE;
    if (G_LIKELY(length >= least && length <= plan->longest && !from_link)) {
      self->fingerprints[number] = dq_fingerprint_of_long(payload, length, own);
    } else if (length + link >= self->readable && length >= plan->shortest &&
               length <= plan->longest) {
      self->fingerprints[number] = dq_fingerprint(payload, length, own);
    } else if (dq_plan_filters(plan,
                               (DqFieldView){.base = payload - link,
                                             .first = self->burst->has_headers ? 0 : link,
                                             .end = length + link},
                               length)) {
      continue;
    } else {
      return FALSE;
    }
    group->bases[count] = payload - link;
    group->lengths[count] = length + link;
    group->keys[count++] = dq_plan_key(plan, packet->sender, packet->flow);
    self->samples[number] = packet->data + (gint32)own.header;
    self->times[number] = packet->time - began;
    self->indices[number++] = i;
  }
  group->count = count;
  return TRUE;
}

/* Returns whether any packet fails it. */
INLINE gboolean apply_test(Group *restrict group, DqPlanTest test, Word word, gboolean big_endian) {
  guint64 largest = 0;
  for (guint i = 0; i < group->count; i++) {
    const guint64 distance = load(group->bases[i], word, big_endian) - test.first;
    largest = MAX(largest, distance);
    group->keys[i] += distance * test.weight;
  }
  return largest > test.span;
}

static void drop_failures(DqSummarizer *self, Group *group, DqPlanTest test, Word word) {
  guint count = 0;
  for (guint i = 0; i < group->count; i++) {
    const guint to = group->start + count, from = group->start + i;
    group->bases[count] = group->bases[i];
    group->lengths[count] = group->lengths[i];
    group->keys[count] = group->keys[i];
    self->indices[to] = self->indices[from];
    self->fingerprints[to] = self->fingerprints[from];
    self->samples[to] = self->samples[from];
    self->times[to] = self->times[from];
    count += load(group->bases[i], word, test.field.big_endian) - test.first <= test.span;
  }
  group->count = count;
}

/* For a test of one value, which needs neither a shift nor a swap of bytes. */
static gboolean any_differs(const Group *group, DqPlanTest test, Word word) {
  const guint64 mask = word.mask << word.shift, value = test.first << word.shift;
  const guint64 wanted = test.field.big_endian ? GUINT64_TO_BE(value) : value;
  guint64 differences = 0;
  for (guint i = 0; i < group->count; i++)
    differences |=
        load(group->bases[i], (Word){.offset = word.offset, .mask = G_MAXUINT64}, FALSE) ^ wanted;
  return (differences & (test.field.big_endian ? GUINT64_TO_BE(mask) : mask)) != 0;
}

static void apply_tests(DqSummarizer *self, Group *group) {
  const DqPlan *plan = &self->plan;
  for (const DqPlanTest *test = plan->tests; test < plan->tests + plan->test_count; test++) {
    const Word word = find_word(plan, test->field);
    if (!test->span              ? any_differs(group, *test, word)
        : test->field.big_endian ? apply_test(group, *test, word, TRUE)
                                 : apply_test(group, *test, word, FALSE))
      drop_failures(self, group, *test, word);
  }
}

/* For a term without a divisor. Returns the bits in which the packets' fields differ from @first.
 */
INLINE guint64 add_term(const Group *restrict group, guint64 *restrict sums, guint64 factor,
                        guint64 first, Word word, gboolean big_endian, gboolean is_first) {
  guint64 bits = 0;
  for (guint i = 0; i < group->count; i++) {
    const guint64 value = load(group->bases[i], word, big_endian);
    bits |= value ^ first;
    sums[i] = (is_first ? 0 : sums[i]) + value * factor;
  }
  return bits;
}

/* What becomes of the bits of a field that are too high to be multiplied. */
typedef enum { WRAPS, GO_INTO_KEY, SATURATE } HighBits;

static void add_exactly(const DqPlan *plan, const DqPlanSum *sum, HighBits high_bits, Group *group,
                        guint64 *sums) {
  memset(sums, 0, GROUP * sizeof *sums);
  for (const DqPlanTerm *term = sum->terms; term < sum->terms + sum->count; term++) {
    const Word word = find_word(plan, term->field);
    for (guint i = 0; i < group->count; i++) {
      const guint64 value =
          dq_plan_divide(*term, load(group->bases[i], word, term->field.big_endian));
      if (high_bits == GO_INTO_KEY)
        group->keys[i] = dq_plan_add_high_bits(group->keys[i], *term, value);
      sums[i] += high_bits == SATURATE
                     ? dq_plan_saturate(*term, value)
                     : (high_bits == WRAPS ? value : value & term->mask) * term->factor;
    }
  }
}

/* The high bits of a counter are mostly the same in a whole group, and are then taken out at once.
 */
static DQ_VECTORIZED void move_high_bits(Group *restrict group, DqPlanTerm term, guint64 value) {
  for (guint i = 0; i < GROUP; i++) {
    group->keys[i] = dq_plan_add_high_bits(group->keys[i], term, value);
    group->counters[i] -= (value & ~term.mask) * term.factor;
  }
}

static void read_sum(const DqPlan *plan, const DqPlanSum *sum, HighBits high_bits, Group *group,
                     guint64 *sums) {
  guint64 firsts[DQ_PLAN_TERMS];
  if (!group->count)
    return;
  for (guint i = 0; i < sum->count; i++) {
    const DqPlanTerm *term = &sum->terms[i];
    const Word word = find_word(plan, term->field);
    const gboolean big = term->field.big_endian;
    const guint64 factor = term->factor,
                  first = firsts[i] = high_bits == GO_INTO_KEY ? load(*group->bases, word, big) : 0;
    const guint64 bits = big ? (i ? add_term(group, sums, factor, first, word, TRUE, FALSE)
                                  : add_term(group, sums, factor, first, word, TRUE, TRUE))
                             : (i ? add_term(group, sums, factor, first, word, FALSE, FALSE)
                                  : add_term(group, sums, factor, first, word, FALSE, TRUE));
    if (G_UNLIKELY(term->divisor > 1 || (high_bits != WRAPS && bits & ~term->mask))) {
      add_exactly(plan, sum, high_bits, group, sums);
      return;
    }
  }
  for (guint i = 0; i < sum->count; i++)
    if (firsts[i] & ~sum->terms[i].mask)
      move_high_bits(group, sum->terms[i], firsts[i]);
}

INLINE DqReading reading_at(const Group *group, guint i) {
  return (DqReading){.key = group->keys[i],
                     .counter = group->counters[i],
                     .place = group->places[i],
                     .timestamp = group->timestamps[i],
                     .header_length = group->header_lengths[i]};
}

/* Gives each packet the number of its feed, and counts its counter and its timestamp from those of
 * the feed's first packet. Returns FALSE if there are too many feeds. */
INLINE gboolean find_feeds(DqSummarizer *restrict self, Group *restrict group) {
  G_STATIC_ASSERT(KEY_SLOTS == 1 << (64 - 55));
  DqTileHead *head = self->tile.head;
  const gsize count = group->count, start = group->start;
  guint64 differences = head->feeds != 1;
  for (gsize i = 0; i < count; i++)
    differences |= group->keys[i] ^ self->origins->key;
  for (gsize i = 0; !differences && i < GROUP; i++) {
    self->feeds[start + i] = 0;
    group->counters[i] -= self->origins->counter;
    group->timestamps[i] -= self->origins->timestamp;
  }
  for (gsize i = 0; differences && i < count; i++) {
    const guint64 key = group->keys[i];
    gsize slot = key * 0x9E3779B97F4A7C15 >> 55;
    while (G_UNLIKELY(self->slot_keys[slot] != key) && self->slot_feeds[slot])
      slot = (slot + 1) % KEY_SLOTS;
    if (G_UNLIKELY(!self->slot_feeds[slot])) {
      if (head->feeds == dq_tile_most_feeds(self->count))
        return FALSE;
      self->origins[head->feeds] = reading_at(group, i);
      self->slot_keys[slot] = key;
      self->slot_feeds[slot] = ++head->feeds;
    }
    const gsize feed = self->feeds[start + i] = self->slot_feeds[slot] - 1;
    group->counters[i] -= self->origins[feed].counter;
    group->timestamps[i] -= self->origins[feed].timestamp;
  }
  return TRUE;
}

/* The loop takes a whole group's room, because a fixed length makes the best vector code. */
INLINE gboolean locate(DqSummarizer *restrict self, const Group *restrict group, gboolean by_frame,
                       DqPhaseKind phases) {
  gint32 *restrict positions = self->positions + group->start, *restrict offs =
                                                                   self->phases + group->start;
  const DqPlan *restrict plan = &self->plan;
  guint32 refused = 0;
  for (guint i = 0; i < GROUP; i++) {
    DqSpot spot;
    const bool is_ordinary =
        dq_plan_locate(plan, reading_at(group, i), group->lengths[i], by_frame, phases, &spot);
    refused |= (guint32)!is_ordinary & (guint32)(i < group->count);
    positions[i] = spot.position;
    offs[i] = spot.phase;
  }
  return !refused;
}

static DQ_VECTORIZED gboolean locate_group(DqSummarizer *restrict self, Group *restrict group) {
  const DqPhaseKind phases = self->plan.phases;
  if (!find_feeds(self, group))
    return FALSE;
  if (self->plan.by_frame)
    return phases ? locate(self, group, TRUE, DQ_PHASE_OF_COUNTER)
                  : locate(self, group, TRUE, DQ_PHASE_NONE);
  return phases == DQ_PHASE_OF_COUNTER     ? locate(self, group, FALSE, DQ_PHASE_OF_COUNTER)
         : phases == DQ_PHASE_OF_TIMESTAMP ? locate(self, group, FALSE, DQ_PHASE_OF_TIMESTAMP)
                                           : locate(self, group, FALSE, DQ_PHASE_NONE);
}

static gboolean add_group(DqSummarizer *self, Group *group, guint first, guint end) {
  const DqPlan *plan = &self->plan;
  group->start = self->tile.head->count;
  const gboolean is_gathered = plan->from_link
                                   ? gather(self, group, first, end, TRUE, self->heads != NULL)
                               : self->heads ? gather(self, group, first, end, FALSE, TRUE)
                                             : gather(self, group, first, end, FALSE, FALSE);
  if (!is_gathered)
    return FALSE;
  apply_tests(self, group);
  read_sum(plan, &plan->counter, GO_INTO_KEY, group, group->counters);
  read_sum(plan, &plan->place, SATURATE, group, group->places);
  read_sum(plan, &plan->timestamp, WRAPS, group, group->timestamps);
  read_sum(plan, &plan->header_length, SATURATE, group, group->header_lengths);
  for (guint i = 0; plan->header_length.count && i < group->count; i++)
    self->samples[group->start + i] += MIN(group->header_lengths[i], group->lengths[i]);
  self->tile.head->count += group->count;
  return locate_group(self, group);
}

INLINE DqSpot spot_of(const DqSummarizer *self, gsize number) {
  return (DqSpot){.position = self->positions[number], .phase = self->phases[number]};
}

/* A feed of @count data packets: those in the list @numbers, or else the first ones. */
INLINE DqTileFeed join_packets(const DqSummarizer *self, const guint16 *numbers, gsize count,
                               gboolean has_phase) {
  gsize number = numbers ? *numbers : 0;
  DqTileFeed feed =
      dq_tile_feed_of(spot_of(self, number), self->times[number], self->indices[number]);
  for (gsize i = 1; i < count; i++) {
    number = numbers ? numbers[i] : i;
    dq_tile_feed_join(&feed, dq_tile_feed_of(spot_of(self, number), self->times[number], 0),
                      has_phase);
  }
  feed.last = self->indices[number];
  return feed;
}

static void summarize_feeds(DqSummarizer *self) {
  const DqTileHead *head = self->tile.head;
  const gboolean has_phase = self->plan.phases != DQ_PHASE_NONE;
  const guint count = head->count;
  if (head->feeds == 1) {
    *self->tile.feeds =
        has_phase ? join_packets(self, NULL, count, TRUE) : join_packets(self, NULL, count, FALSE);
    return;
  }
  guint ends[DQ_TILE_FEEDS + 1] = {0};
  for (guint i = 0; i < count; i++)
    ends[self->feeds[i] + 1]++;
  for (guint feed = 1; feed < head->feeds; feed++)
    ends[feed] += ends[feed - 1];
  for (guint i = 0; i < count; i++)
    self->by_feed[ends[self->feeds[i]]++] = i;
  for (guint feed = 0, begin = 0; feed < head->feeds; begin = ends[feed++])
    self->tile.feeds[feed] =
        has_phase ? join_packets(self, self->by_feed + begin, ends[feed] - begin, TRUE)
                  : join_packets(self, self->by_feed + begin, ends[feed] - begin, FALSE);
}

/* FALSE if two packets have one position. */
static gboolean fill_table(const DqSummarizer *self, guint cells) {
  const DqTile tile = self->tile;
  const gsize count = tile.head->count;
  gint32 shifts[DQ_TILE_FEEDS];
  guint filled = 0;
  memset(tile.fingerprints, 0, cells * sizeof *tile.fingerprints);
  memset(tile.packets, 0xFF, cells * sizeof *tile.packets);
  memset(tile.samples, 0, cells * sizeof *tile.samples);
  for (guint i = 0; i < tile.head->feeds; i++)
    shifts[i] = (gint32)tile.feeds[i].cell - tile.feeds[i].low;
  for (gsize i = 0; i < count; i++) {
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it is of such a feed. */
    const guint cell = self->positions[i] + shifts[self->feeds[i]];
    tile.fingerprints[cell] = self->fingerprints[i];
    tile.packets[cell] = self->indices[i];
    tile.samples[cell] = self->samples[i];
  }
  for (guint cell = 0; cell < cells; cell++)
    filled += tile.fingerprints[cell] != 0;
  return filled == count;
}

static gboolean summarize(DqSummarizer *self) {
  DqTileHead *head = self->tile.head;
  Group group = {0};
  if ((guint64)(self->packets[self->count - 1].time - self->packets->time) > G_MAXUINT32)
    return FALSE;
  prefetch_first(self);
  memset(self->slot_feeds, 0, sizeof self->slot_feeds);
  for (guint first = 0; first < self->count; first += GROUP)
    if (!add_group(self, &group, first, MIN(first + GROUP, self->count)))
      return FALSE;
  if (!head->count || (self->plan.takes_only_data && head->count < self->count))
    return FALSE;
  head->first = self->indices[0];
  head->end = self->indices[head->count - 1] + 1;
  for (guint i = 1; head->count < self->count && i < head->count; i++)
    head->longest_gap = MAX(head->longest_gap, self->indices[i] - self->indices[i - 1] - 1U);
  summarize_feeds(self);
  const guint cells = dq_tile_allot_cells(self->tile.feeds, head->feeds, self->count);
  return cells && fill_table(self, cells);
}

static void make_room(DqSummarizer *self, guint packets) {
  if (packets <= self->capacity)
    return;
  const gsize capacity = self->capacity = dq_round_up(packets, DQ_TILE);
  free_tiles(self->tiles);
  self->tiles = (DqTile){.head = g_new(DqTileHead, capacity / DQ_TILE),
                         .feeds = g_new(DqTileFeed, capacity / DQ_PACKETS_A_FEED),
                         .fingerprints = g_new(guint32, capacity * DQ_CELLS_A_PACKET),
                         .packets = g_new(guint16, capacity * DQ_CELLS_A_PACKET),
                         .samples = g_new(const guint8 *, capacity *DQ_CELLS_A_PACKET)};
}

void dq_summarizer_run(DqSummarizer *self, const DqBurst *burst) {
  if (self->burst == burst)
    return;
  self->burst = burst;
  self->began = dq_now();
  make_room(self, burst->count);
  for (guint first = 0; first < burst->count; first += DQ_TILE) {
    self->packets = burst->packets + first;
    self->heads = burst->heads ? burst->heads + first : NULL;
    self->left = burst->count - first;
    self->count = MIN(self->left, DQ_TILE);
    self->tile = dq_tile_at(self->tiles, first / DQ_TILE, first);
    *self->tile.head = (DqTileHead){0};
    if (!self->plan.is_usable || self->count < DQ_LEAST_HOST_TILE) {
      continue;
    } else if (self->pause) {
      self->pause--;
    } else if (!summarize(self)) {
      self->tile.head->feeds = 0;
      dq_summarizer_learn(self, FALSE);
    }
  }
}

const DqPlan *dq_summarizer_plan(const DqSummarizer *self) {
  return &self->plan;
}

DqTile dq_summarizer_tiles(const DqSummarizer *self) {
  return self->tiles;
}

gint64 dq_summarizer_began(const DqSummarizer *self) {
  return self->burst ? self->began : 0;
}

/* One or two failures in a row are usual, as where a context packet or a copy comes. */
void dq_summarizer_learn(DqSummarizer *self, gboolean has_taken) {
  self->failures = has_taken ? 0 : MIN(self->failures + 1, 2 * LONGEST_PAUSE);
  self->pause = self->failures > 2 ? self->failures / 2 : 0;
}

void dq_summarizer_forget(DqSummarizer *self) {
  self->burst = NULL;
}
