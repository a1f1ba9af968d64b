/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The headers are read a field at a time, for a group of packets that stays in the nearest cache.
 * That keeps each loop short, whatever the settings are. */
#include "reorder/summarizer.h"

#include "base/clock.h"
#include "reorder/plan.h"

#define GROUP 32
/* Headers are prefetched this many packets ahead. */
#define AHEAD 32
/* The most tiles that are left out after one that was not ordinary. */
#define LONGEST_PAUSE 15
#define KEY_SLOTS (4 * DQ_TILE_FEEDS)

/* Each use gets its own loop, without the branches of the others. */
#define INLINE static inline __attribute__((always_inline))

/* Data packets that are read together. Each array has a member for each of them. */
typedef struct {
  guint count;
  const guint8 *bases[GROUP]; /* Where their fields' offsets count from, on the host. */
  guint32 lengths[GROUP];     /* From there. */
  guint16 indices[GROUP];
  guint64 keys[GROUP], counters[GROUP], places[GROUP], timestamps[GROUP], header_lengths[GROUP];
} Group;

struct DqSummarizer {
  DqPlan plan;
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
  guint8 key_slots[KEY_SLOTS];      /* A hash table of feeds, by their numbers from 1. */
  /* For each packet, if it is data. */
  guint32 fingerprints[DQ_TILE];
  const guint8 *samples[DQ_TILE];
  gint32 positions[DQ_TILE];
  guint8 feeds[DQ_TILE]; /* Or G_MAXUINT8. */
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

/* The bytes after a field are loaded with it, unless it lies at the end of the usual packet. */
static Word find_word(const DqPlan *plan, DqField field) {
  const guint32 end = field.offset + field.bytes;
  const guint32 usual = plan->margins.header + plan->full_size + plan->margins.trailer;
  const guint32 before =
      field.offset + 8 > usual && end >= 8 && !plan->from_link ? 8 - field.bytes : 0;
  return (Word){.offset = field.offset - before,
                .shift = field.low + 8 * (field.big_endian ? 8 - field.bytes - before : before),
                .mask = dq_field_max(field)};
}

void dq_summarizer_set_plan(DqSummarizer *self, const DqPlan *plan) {
  const DqPlanSum *sums[] = {&plan->counter, &plan->place, &plan->timestamp, &plan->header_length};
  if (dq_plan_equal(plan, &self->plan))
    return;
  dq_summarizer_forget(self);
  self->plan = *plan;
  self->readable = plan->least_length;
  for (guint i = 0; i < plan->test_count; i++)
    self->readable = MAX(self->readable, find_word(plan, plan->tests[i].field).offset + 8);
  for (guint i = 0; i < G_N_ELEMENTS(sums); i++)
    for (guint k = 0; k < sums[i]->count; k++)
      self->readable = MAX(self->readable, find_word(plan, sums[i]->terms[k].field).offset + 8);
}

INLINE guint64 load(const guint8 *base, Word word, gboolean big_endian) {
  guint64 bytes;
  memcpy(&bytes, base + word.offset, sizeof bytes);
  return (big_endian ? GUINT64_FROM_BE(bytes) : bytes) >> word.shift & word.mask;
}

/* Takes the packets from @first to @end into @group, with their fingerprints. Returns FALSE at one
 * that is not ordinary. */
INLINE gboolean gather(DqSummarizer *restrict self, Group *restrict group, guint first, guint end,
                       gboolean from_link, gboolean has_heads) {
  const DqPlan *plan = &self->plan;
  const DqMargins margins = plan->margins;
  guint count = 0;
  for (guint i = first; i < end; i++) {
    const DqPacket *packet = &self->packets[i];
    const guint32 link = from_link ? packet->header_length : 0, length = packet->length;
    const guint8 *payload = has_heads ? self->heads[i] : packet->data;
    if (i + AHEAD < self->left) {
      const guint8 *later = has_heads ? self->heads[i + AHEAD] : packet[AHEAD].data;
      dq_fingerprint_prefetch(later, packet[AHEAD].length, margins.header - link);
    }
    if (G_UNLIKELY(i && packet->time < packet[-1].time))
      return FALSE;
    if (G_UNLIKELY(length + link < self->readable || length < plan->shortest ||
                   length > plan->longest)) {
      const DqFieldView view = {.base = payload - link,
                                .first = self->burst->has_headers ? 0 : link,
                                .end = length + link};
      if (!dq_plan_filters(plan, view, length))
        return FALSE;
      continue;
    }
    self->fingerprints[i] = dq_fingerprint(
        payload, length, (DqMargins){.header = margins.header - link, .trailer = margins.trailer});
    group->bases[count] = payload - link;
    group->lengths[count] = length + link;
    group->keys[count] = dq_plan_key(plan, packet->sender, packet->flow);
    group->indices[count++] = i;
  }
  group->count = count;
  return TRUE;
}

INLINE gboolean apply_test(Group *restrict group, DqPlanTest test, Word word, gboolean big_endian,
                           gboolean is_lane) {
  gboolean any_fails = FALSE;
  for (guint i = 0; i < group->count; i++) {
    const guint64 distance = load(group->bases[i], word, big_endian) - test.first;
    any_fails |= distance > test.span;
    if (is_lane)
      group->keys[i] += distance * test.weight;
  }
  return any_fails;
}

static void drop_failures(Group *group, DqPlanTest test, Word word) {
  guint count = 0;
  for (guint i = 0; i < group->count; i++) {
    group->bases[count] = group->bases[i];
    group->lengths[count] = group->lengths[i];
    group->keys[count] = group->keys[i];
    group->indices[count] = group->indices[i];
    count += load(group->bases[i], word, test.field.big_endian) - test.first <= test.span;
  }
  group->count = count;
}

static void apply_tests(const DqPlan *plan, Group *group) {
  for (const DqPlanTest *test = plan->tests; test < plan->tests + plan->test_count; test++) {
    const Word word = find_word(plan, test->field);
    const gboolean big = test->field.big_endian;
    if (test->weight ? (big ? apply_test(group, *test, word, TRUE, TRUE)
                            : apply_test(group, *test, word, FALSE, TRUE))
                     : (big ? apply_test(group, *test, word, TRUE, FALSE)
                            : apply_test(group, *test, word, FALSE, FALSE)))
      drop_failures(group, *test, word);
  }
}

typedef enum { WRAPS, KEEPS_HIGH_BITS, SATURATES } Overflow;

INLINE void add_term(Group *group, guint64 *sums, DqPlanTerm term, Word word, gboolean big_endian,
                     Overflow overflow) {
  const guint count = group->count;
  for (guint i = 0; i < count; i++) {
    const guint64 value = dq_plan_divide(term, load(group->bases[i], word, big_endian));
    if (overflow == KEEPS_HIGH_BITS)
      group->keys[i] = dq_plan_add_high_bits(group->keys[i], term, value);
    sums[i] += overflow == SATURATES         ? dq_plan_saturate(term, value)
               : overflow == KEEPS_HIGH_BITS ? (value & term.mask) * term.factor
                                             : value * term.factor;
  }
}

static void read_sum(const DqPlan *plan, const DqPlanSum *sum, Overflow overflow, Group *group,
                     guint64 sums[GROUP]) {
  if (sum->count)
    memset(sums, 0, GROUP * sizeof *sums);
  for (guint i = 0; i < sum->count; i++) {
    DqPlanTerm term = sum->terms[i];
    const Word word = find_word(plan, term.field);
    const gboolean big = term.field.big_endian;
    if (term.divisor > 1) {
      add_term(group, sums, term, word, big, overflow);
      continue;
    }
    term.divisor = 1;
    if (term.mask == G_MAXUINT64 || overflow == WRAPS)
      big ? add_term(group, sums, term, word, TRUE, WRAPS)
          : add_term(group, sums, term, word, FALSE, WRAPS);
    else if (overflow == SATURATES)
      add_term(group, sums, term, word, big, SATURATES);
    else
      add_term(group, sums, term, word, big, KEEPS_HIGH_BITS);
  }
}

/* The number of the feed with that key. A new one is the number of feeds so far. */
INLINE guint find_feed(DqSummarizer *self, guint64 key) {
  guint slot = key * 0x9E3779B97F4A7C15 >> 55;
  G_STATIC_ASSERT(KEY_SLOTS == 1 << (64 - 55));
  while (self->key_slots[slot] && self->origins[self->key_slots[slot] - 1].key != key)
    slot = (slot + 1) % KEY_SLOTS;
  if (G_UNLIKELY(!self->key_slots[slot]))
    self->key_slots[slot] = self->tile.head->feeds + 1;
  return self->key_slots[slot] - 1;
}

INLINE DqReading reading_at(const Group *group, guint i) {
  return (DqReading){.key = group->keys[i],
                     .counter = group->counters[i],
                     .place = group->places[i],
                     .timestamp = group->timestamps[i],
                     .header_length = group->header_lengths[i]};
}

/* Notes where the group's packet @i lies, and makes @one a feed of it alone. */
INLINE gboolean locate(DqSummarizer *restrict self, const Group *restrict group, guint i,
                       guint feed, gboolean by_frame, gboolean has_phase, DqTileFeed *one) {
  const guint index = group->indices[i];
  const DqPacket *packet = &self->packets[index];
  const DqReading reading = reading_at(group, i);
  DqSpot spot;
  if (!dq_plan_locate(&self->plan, reading, self->origins[feed], group->lengths[i], by_frame,
                      has_phase, &spot))
    return FALSE;
  self->positions[index] = spot.position;
  self->feeds[index] = feed;
  self->samples[index] = packet->data + (packet->length - group->lengths[i] +
                                         self->plan.margins.header + reading.header_length);
  *one = dq_tile_feed_of(spot, packet->time - self->packets->time, index);
  return TRUE;
}

/* Where all of the group is of one known feed, that stays in registers. */
INLINE gboolean add_to_feeds(DqSummarizer *restrict self, const Group *restrict group,
                             gboolean by_frame, gboolean has_phase) {
  DqTileFeed *const feeds = self->tile.feeds, one;
  guint64 differences = 0;
  for (guint i = 0; i < group->count; i++)
    differences |= group->keys[i] ^ group->keys[0];
  for (guint i = 0; i < group->count; i++) {
    const guint number = find_feed(self, group->keys[i]);
    const gboolean is_new = number == self->tile.head->feeds;
    if (G_UNLIKELY(is_new)) {
      if (self->tile.head->feeds++ == dq_tile_most_feeds(self->count))
        return FALSE;
      self->origins[number] = reading_at(group, i);
    }
    if (!locate(self, group, i, number, by_frame, has_phase, &one))
      return FALSE;
    if (G_UNLIKELY(is_new))
      feeds[number] = one;
    else
      dq_tile_feed_join(&feeds[number], one, has_phase);
    if (differences)
      continue;
    DqTileFeed feed = feeds[number];
    while (++i < group->count) {
      if (!locate(self, group, i, number, by_frame, has_phase, &one))
        return FALSE;
      dq_tile_feed_join(&feed, one, has_phase);
    }
    feeds[number] = feed;
  }
  return TRUE;
}

static gboolean add_group(DqSummarizer *self, Group *group, guint first, guint end) {
  const DqPlan *plan = &self->plan;
  const gboolean is_gathered = plan->from_link
                                   ? gather(self, group, first, end, TRUE, self->heads != NULL)
                               : self->heads ? gather(self, group, first, end, FALSE, TRUE)
                                             : gather(self, group, first, end, FALSE, FALSE);
  if (!is_gathered)
    return FALSE;
  apply_tests(plan, group);
  read_sum(plan, &plan->counter, KEEPS_HIGH_BITS, group, group->counters);
  read_sum(plan, &plan->place, SATURATES, group, group->places);
  read_sum(plan, &plan->timestamp, WRAPS, group, group->timestamps);
  read_sum(plan, &plan->header_length, SATURATES, group, group->header_lengths);
  self->tile.head->count += group->count;
  if (plan->by_frame)
    return plan->has_phase ? add_to_feeds(self, group, TRUE, TRUE)
                           : add_to_feeds(self, group, TRUE, FALSE);
  return plan->has_phase ? add_to_feeds(self, group, FALSE, TRUE)
                         : add_to_feeds(self, group, FALSE, FALSE);
}

static void find_data(const DqSummarizer *self, DqTileHead *head) {
  head->end = head->count == self->count ? self->count : 0;
  for (guint i = head->end; i < self->count; i++) {
    if (self->feeds[i] == G_MAXUINT8)
      continue;
    head->first = head->end ? head->first : i;
    head->longest_gap = head->end ? MAX(head->longest_gap, i - head->end) : 0;
    head->end = i + 1;
  }
}

/* FALSE if two packets have one position. */
static gboolean fill_table(const DqSummarizer *self, guint cells) {
  const DqTile tile = self->tile;
  const guint count = self->count;
  gint32 shifts[DQ_TILE_FEEDS];
  guint32 taken = 0;
  memset(tile.fingerprints, 0, cells * sizeof *tile.fingerprints);
  memset(tile.packets, 0xFF, cells * sizeof *tile.packets);
  memset(tile.samples, 0, cells * sizeof *tile.samples);
  for (guint i = 0; i < tile.head->feeds; i++)
    shifts[i] = (gint32)tile.feeds[i].cell - tile.feeds[i].low;
  for (guint i = 0; i < count; i++) {
    if (self->feeds[i] == G_MAXUINT8)
      continue;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it is of such a feed. */
    const guint cell = self->positions[i] + shifts[self->feeds[i]];
    taken |= tile.fingerprints[cell];
    tile.fingerprints[cell] = self->fingerprints[i];
    tile.packets[cell] = i;
    tile.samples[cell] = self->samples[i];
  }
  return !taken;
}

static gboolean summarize(DqSummarizer *self) {
  DqTileHead *head = self->tile.head;
  Group group = {0};
  if ((guint64)(self->packets[self->count - 1].time - self->packets->time) > G_MAXUINT32)
    return FALSE;
  memset(self->key_slots, 0, sizeof self->key_slots);
  memset(self->feeds, G_MAXUINT8, self->count);
  for (guint first = 0; first < self->count; first += GROUP)
    if (!add_group(self, &group, first, MIN(first + GROUP, self->count)))
      return FALSE;
  const guint cells = dq_tile_allot_cells(self->tile.feeds, head->feeds, self->count);
  find_data(self, head);
  return cells && !(self->plan.takes_only_data && head->count < self->count) &&
         fill_table(self, cells);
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
    if (!self->plan.is_usable || self->count < DQ_LEAST_TILE) {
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
