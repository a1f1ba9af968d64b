/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the header fields and the fingerprints of packets in device memory, and summarises them as
 * tile.h describes. A block takes one tile, and each of its threads a few packets. */
#include "reorder/kernels.h"

namespace {

constexpr int OWN = DQ_TILE / DQ_BLOCK_THREADS;
constexpr int WARP = 32, WARPS = DQ_BLOCK_THREADS / WARP;
constexpr int KEY_SLOTS = 2 * DQ_TILE_FEEDS;
constexpr unsigned long long NO_KEY = ~0ULL;
constexpr uint8_t NO_FEED = 0xFF;
static_assert(KEY_SLOTS == DQ_BLOCK_THREADS, "each thread clears one slot");

struct Shared {
  unsigned long long keys[KEY_SLOTS]; /* A hash table of feeds. */
  uint32_t key_firsts[KEY_SLOTS];     /* The first packet with each key. */
  uint8_t key_feeds[KEY_SLOTS];
  uint64_t feed_keys[DQ_TILE_FEEDS], first_counters[DQ_TILE_FEEDS], first_timestamps[DQ_TILE_FEEDS];
  DqTileFeed feeds[DQ_TILE_FEEDS];
  uint32_t feed_count, cell_count, count, first, end, longest_gap;
  int64_t first_time;

  /* For each packet. Its fingerprint is kept in place of its position while that is not needed. */
  int32_t positions[DQ_TILE], phases[DQ_TILE];
  uint32_t times[DQ_TILE];
  uint8_t packet_feeds[DQ_TILE];
  union {
    DqFieldView views[DQ_TILE]; /* Only until the rows are written. */
    uint32_t cell_packets[DQ_TILE_CELLS];
  };
};

struct Packet {
  DqFieldView view;
  int64_t time;
  uint32_t length, sender, flow, fingerprint;
  DqReading reading;
  int slot; /* Of its key, or -1 if it is not data. */
};

__device__ __forceinline__ uint32_t index_of(int own) {
  return own * DQ_BLOCK_THREADS + threadIdx.x;
}

/* The descriptions lie in host memory, so each is fetched with two wide loads, and all at once. */
__device__ __forceinline__ Packet describe(const DqFieldLaunch &launch, const DqTileJob &job,
                                           uint32_t index) {
  union {
    uint4 words[2];
    DqPacket packet;
  } given = {
      {((const uint4 *)(job.packets + index))[0], ((const uint4 *)(job.packets + index))[1]}};
  static_assert(sizeof given == sizeof(DqPacket));
  const uint32_t link = launch.from_link ? given.packet.header_length : 0;
  Packet packet = {};
  packet.view = {given.packet.data + job.shift - link, job.has_headers ? 0 : link,
                 given.packet.length + link};
  packet.time = given.packet.time;
  packet.length = given.packet.length;
  packet.sender = given.packet.sender;
  packet.flow = given.packet.flow;
  return packet;
}

/* As dq_field_read(), with aligned words in place of bytes. */
__device__ __forceinline__ uint64_t read_field(DqField field, DqFieldView view) {
  if (!field.bytes || !dq_field_is_in(field, view))
    return 0;
  const uintptr_t address = (uintptr_t)view.base + field.offset;
  const uint64_t *words = (const uint64_t *)(address & ~(uintptr_t)7);
  const uint32_t skip = address % 8;
  uint64_t word = words[0] >> 8 * skip;
  if (skip + field.bytes > 8)
    word |= words[1] << (64 - 8 * skip);
  if (field.big_endian)
    word = ((uint64_t)__byte_perm((uint32_t)word, 0, 0x0123) << 32 |
            __byte_perm((uint32_t)(word >> 32), 0, 0x0123)) >>
           (64 - 8 * field.bytes);
  return word >> field.low & dq_field_max(field);
}

__device__ __forceinline__ uint64_t read_term(const DqPlanTerm &term, DqFieldView view) {
  return dq_plan_divide(term, read_field(term.field, view));
}

__device__ __forceinline__ uint64_t read_saturating(const DqPlanSum &sum, DqFieldView view) {
  uint64_t value = 0;
  for (uint32_t i = 0; i < sum.count; i++)
    value += dq_plan_saturate(sum.terms[i], read_term(sum.terms[i], view));
  return value;
}

/* Returns whether the packet is data. It is long enough for that. */
__device__ bool read_header(const DqPlan &plan, Packet &packet) {
  DqReading reading = {dq_plan_key(&plan, packet.sender, packet.flow)};
  bool is_data = packet.length >= plan.shortest && packet.length <= plan.longest;
  for (uint32_t i = 0; i < plan.test_count; i++) {
    const uint64_t distance = read_field(plan.tests[i].field, packet.view) - plan.tests[i].first;
    is_data &= distance <= plan.tests[i].span;
    reading.key += distance * plan.tests[i].weight;
  }
  for (uint32_t i = 0; i < plan.counter.count; i++) {
    const DqPlanTerm &term = plan.counter.terms[i];
    const uint64_t value = read_term(term, packet.view);
    reading.key = dq_plan_add_high_bits(reading.key, term, value);
    reading.counter += (value & term.mask) * term.factor;
  }
  for (uint32_t i = 0; i < plan.timestamp.count; i++)
    reading.timestamp +=
        read_term(plan.timestamp.terms[i], packet.view) * plan.timestamp.terms[i].factor;
  reading.place = read_saturating(plan.place, packet.view);
  reading.header_length = read_saturating(plan.header_length, packet.view);
  packet.reading = reading;
  return is_data;
}

/* Gives the slot of @key in the hash table, or -1 if that is full. */
__device__ int add_key(Shared &shared, unsigned long long key, uint32_t index) {
  uint32_t slot = (uint32_t)(key * 0x9E3779B97F4A7C15 >> 56);
  for (int tries = 0; key != NO_KEY && tries < KEY_SLOTS; tries++, slot = (slot + 1) % KEY_SLOTS) {
    const unsigned long long found = atomicCAS(&shared.keys[slot], NO_KEY, key);
    if (found == NO_KEY || found == key) {
      atomicMin(&shared.key_firsts[slot], index);
      return (int)slot;
    }
  }
  return -1;
}

/* All these steps return whether this thread's packets are still ordinary. */

/* Of a warp's packets with one key, only the first goes to the hash table. */
__device__ __forceinline__ bool find_keys(const DqPlan &plan, Shared &shared,
                                          Packet (&packets)[OWN], uint32_t count) {
  bool is_ordinary = true;
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    Packet &packet = packets[own];
    const uint32_t index = index_of(own);
    const bool is_short = packet.view.end < plan.least_length;
    const bool is_data = index < count && !is_short && read_header(plan, packet);
    const int leader = __ffs(__match_any_sync(~0U, is_data ? packet.reading.key : NO_KEY)) - 1;
    const int slot = is_data && leader == (int)(threadIdx.x % WARP)
                         ? add_key(shared, packet.reading.key, index)
                         : -1;
    packet.slot = __shfl_sync(~0U, slot, leader);
    if (index >= count)
      continue;
    const uint64_t time = (uint64_t)packet.time - (uint64_t)shared.first_time;
    shared.times[index] = (uint32_t)time;
    is_ordinary &=
        time <= UINT32_MAX &&
        (is_data ? packet.slot >= 0
                 : !plan.takes_only_data &&
                       (!is_short || dq_plan_filters(&plan, packet.view, packet.length)));
  }
  return is_ordinary;
}

__device__ __forceinline__ bool number_feeds(Shared &shared, const Packet (&packets)[OWN],
                                             uint32_t count) {
  bool is_ordinary = true;
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    const Packet &packet = packets[own];
    const uint32_t index = index_of(own);
    is_ordinary &= index == 0 || index >= count || shared.times[index] >= shared.times[index - 1];
    if (packet.slot < 0 || shared.key_firsts[packet.slot] != index)
      continue;
    const uint32_t feed = atomicAdd(&shared.feed_count, 1);
    if (feed >= dq_tile_most_feeds(count))
      return false;
    shared.key_feeds[packet.slot] = (uint8_t)feed;
    shared.feed_keys[feed] = packet.reading.key;
    shared.first_counters[feed] = packet.reading.counter;
    shared.first_timestamps[feed] = packet.reading.timestamp;
  }
  return is_ordinary;
}

__device__ __forceinline__ bool locate(const DqPlan &plan, Shared &shared,
                                       const Packet (&packets)[OWN]) {
  bool is_ordinary = true;
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    const Packet &packet = packets[own];
    const uint32_t index = index_of(own);
    const uint8_t feed = shared.packet_feeds[index] =
        packet.slot < 0 ? NO_FEED : shared.key_feeds[packet.slot];
    if (feed == NO_FEED)
      continue;
    DqReading reading = packet.reading;
    DqSpot spot;
    reading.counter -= shared.first_counters[feed];
    reading.timestamp -= shared.first_timestamps[feed];
    is_ordinary &=
        dq_plan_locate(&plan, reading, packet.view.end, plan.by_frame, plan.phases, &spot);
    shared.positions[index] = spot.position;
    shared.phases[index] = spot.phase;
  }
  return is_ordinary;
}

__device__ __forceinline__ void append(DqTileFeed &feed, const DqTileFeed &next) {
  if (!feed.count)
    feed = next;
  else if (next.count)
    dq_tile_feed_join(&feed, next);
}

__device__ __forceinline__ DqTileFeed shuffle_down(const DqTileFeed &feed, int distance) {
  uint32_t words[sizeof feed / sizeof(uint32_t)];
  DqTileFeed other;
  memcpy(words, &feed, sizeof feed);
#pragma unroll
  for (uint32_t &word : words)
    word = __shfl_down_sync(~0U, word, distance);
  memcpy(&other, words, sizeof other);
  return other;
}

/* A warp takes a feed. Each of its threads goes through a stretch of the tile, and the stretches
 * are joined in pairs. Their length is odd, so that they begin in different banks. */
__device__ void summarize_feeds(Shared &shared, uint32_t count) {
  const uint32_t stretch = (count + WARP - 1) / WARP | 1, begin = threadIdx.x % WARP * stretch;
  for (uint32_t number = threadIdx.x / WARP; number < shared.feed_count; number += WARPS) {
    DqTileFeed feed = {};
    for (uint32_t i = begin; i < min(begin + stretch, count); i++)
      if (shared.packet_feeds[i] == number)
        append(feed,
               dq_tile_feed_of(DqSpot{shared.positions[i], shared.phases[i]}, shared.times[i], i));
    for (int distance = 1; distance < WARP; distance *= 2)
      append(feed, shuffle_down(feed, distance));
    if (begin == 0) {
      shared.feeds[number] = feed;
      atomicAdd(&shared.count, feed.count);
      atomicMin(&shared.first, feed.first);
      atomicMax(&shared.end, feed.last + 1U);
    }
  }
}

/* The other packets that lie directly before the data packet @index, if any data came before. */
__device__ uint32_t measure_gap(const Shared &shared, uint32_t index) {
  uint32_t gap = 0;
  while (index > shared.first && shared.packet_feeds[index - gap - 1] == NO_FEED)
    gap++;
  return gap;
}

__device__ __forceinline__ bool fill_cells(const DqPlan &plan, Shared &shared,
                                           const Packet (&packets)[OWN], DqTile tile) {
  bool is_ordinary = true;
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    const Packet &packet = packets[own];
    const uint32_t index = index_of(own);
    if (packet.slot < 0)
      continue;
    const DqTileFeed &feed = shared.feeds[shared.packet_feeds[index]];
    const uint32_t cell = feed.cell + (uint32_t)(shared.positions[index] - feed.low);
    const bool is_first = atomicExch(&shared.cell_packets[cell], index) == DQ_NO_PACKET;
    is_ordinary &= is_first;
    if (is_first)
      tile.samples[cell] = packet.view.base + plan.margins.header + packet.reading.header_length;
    shared.positions[index] = (int32_t)packet.fingerprint;
    if (const uint32_t gap = measure_gap(shared, index))
      atomicMax(&shared.longest_gap, gap);
  }
  return is_ordinary;
}

__device__ void write_summary(const Shared &shared, DqTile tile) {
  for (uint32_t cell = threadIdx.x; cell < shared.cell_count; cell += DQ_BLOCK_THREADS) {
    const uint32_t packet = shared.cell_packets[cell];
    tile.fingerprints[cell] = packet == DQ_NO_PACKET ? 0 : (uint32_t)shared.positions[packet];
    tile.packets[cell] = (uint16_t)packet;
    if (packet == DQ_NO_PACKET)
      tile.samples[cell] = nullptr;
  }
  const uint32_t words = shared.feed_count * (uint32_t)(sizeof(DqTileFeed) / sizeof(uint32_t));
  for (uint32_t i = threadIdx.x; i < words; i += DQ_BLOCK_THREADS)
    ((uint32_t *)tile.feeds)[i] = ((const uint32_t *)shared.feeds)[i];
}

__device__ void write_copies(const Shared &shared, DqTileCopies copies, DqTileJob job) {
  for (uint32_t cell = threadIdx.x; cell < shared.cell_count; cell += DQ_BLOCK_THREADS) {
    const uint32_t packet = shared.cell_packets[cell];
    copies.cells[job.row * DQ_CELLS_A_PACKET + cell] = {
        packet == DQ_NO_PACKET ? 0 : (uint32_t)shared.positions[packet], packet};
  }
  const uint32_t feed = threadIdx.x;
  if (feed < shared.feed_count)
    copies.feeds[job.row / DQ_PACKETS_A_FEED + feed] = {
        shared.feeds[feed],          shared.feed_keys[feed],
        shared.first_counters[feed], shared.first_timestamps[feed],
        shared.first_time,           shared.first_time + shared.times[job.count - 1]};
}

/* Threads take the values in turn, so that their stores to the host are wide. */
__device__ __forceinline__ void write_rows(const DqFieldLaunch &launch, Shared &shared,
                                           const Packet (&packets)[OWN], DqTileJob job) {
  __shared__ DqField fields[DQ_MAX_FIELDS];
  const uint32_t width = launch.field_count + 1;
  if (threadIdx.x < launch.field_count)
    fields[threadIdx.x] = launch.fields[threadIdx.x];
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    shared.views[index_of(own)] = packets[own].view;
    shared.positions[index_of(own)] = (int32_t)packets[own].fingerprint;
  }
  __syncthreads();
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < job.count * width; i += DQ_BLOCK_THREADS) {
    const uint32_t packet = i / width, field = i % width;
    launch.rows[job.row * width + i] = field < launch.field_count
                                           ? read_field(fields[field], shared.views[packet])
                                           : (uint32_t)shared.positions[packet];
  }
  __syncthreads();
}

/* Every thread of the block gets the same answer. */
__device__ __forceinline__ bool summarize(const DqPlan &plan, Shared &shared,
                                          Packet (&packets)[OWN], uint32_t count, DqTile tile) {
  shared.keys[threadIdx.x] = NO_KEY;
  shared.key_firsts[threadIdx.x] = DQ_TILE;
  for (uint32_t cell = threadIdx.x; cell < count * DQ_CELLS_A_PACKET; cell += DQ_BLOCK_THREADS)
    shared.cell_packets[cell] = DQ_NO_PACKET;
  if (threadIdx.x == 0) {
    shared.feed_count = shared.count = shared.end = shared.longest_gap = 0;
    shared.first = DQ_TILE;
    shared.first_time = packets[0].time;
  }
  __syncthreads();
  if (!__syncthreads_and(find_keys(plan, shared, packets, count)) ||
      !__syncthreads_and(number_feeds(shared, packets, count)) ||
      !__syncthreads_and(locate(plan, shared, packets)))
    return false;
  summarize_feeds(shared, count);
  __syncthreads();
  if (threadIdx.x == 0)
    shared.cell_count = dq_tile_allot_cells(shared.feeds, shared.feed_count, count);
  __syncthreads();
  if (!shared.cell_count || !__syncthreads_and(fill_cells(plan, shared, packets, tile)))
    return false;
  write_summary(shared, tile);
  return true;
}

} // namespace

DQ_KERNEL(dq_read_fields, DqFieldLaunch) {
  __shared__ Shared shared;
  const DqTileJob job = blockIdx.x ? launch.jobs[blockIdx.x] : launch.first_job;
  const DqTile tile = dq_tile_at(launch.tiles, blockIdx.x, job.row);
  Packet packets[OWN] = {};
#pragma unroll
  for (int own = 0; own < OWN; own++)
    if (index_of(own) < job.count)
      packets[own] = describe(launch, job, index_of(own));
#pragma unroll
  for (int own = 0; own < OWN; own++) {
    Packet &packet = packets[own];
    const uint32_t link = packet.view.end - packet.length;
    if (index_of(own) < job.count)
      packet.fingerprint =
          dq_fingerprint(packet.view.base + link, packet.length,
                         DqMargins{launch.margins.header - link, launch.margins.trailer});
  }
  write_rows(launch, shared, packets, job);
  if (launch.is_read && threadIdx.x == 0) {
    __threadfence_system();
    *launch.is_read = true;
  }
  if (job.count < DQ_LEAST_TILE)
    return;
  const bool has_summary =
      launch.plan.is_usable && summarize(launch.plan, shared, packets, job.count, tile);
  if (has_summary && job.joined_end - job.joined_first > 1)
    write_copies(shared, launch.copies, job);
  if (threadIdx.x == 0)
    *tile.head = has_summary ? DqTileHead{shared.feed_count, shared.count, shared.first, shared.end,
                                          shared.longest_gap}
                             : DqTileHead{};
}
