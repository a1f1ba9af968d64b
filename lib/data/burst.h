/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A burst: packets that travel together, and the memory that holds them.
 *
 * One thread fills a burst and seals it. From then on it is read-only, and any thread may read it
 * or drop a reference. */
#pragma once

#include "data/packet-table.h"
#include "gpu/stream.h"
#include "memory/allocator.h"
#include "packet/tuple.h"

#define DQ_MAX_BURST 65536
/* A burst takes this much packet memory at least, which bounds the memory that describes bursts. */
#define DQ_LEAST_BURST_BYTES 1024

/* What precedes a UDP payload on Ethernet, where no header was kept. */
#define DQ_PLAIN_IPV4_HEADERS 42
#define DQ_PLAIN_IPV6_HEADERS 62

/* The addresses and ports of a packet from a socket, which has no headers. */
typedef struct {
  DqAddress source, destination;
  guint16 source_port, destination_port;
} DqEnds;

static inline DqEnds dq_ends_of(const DqTuple *tuple) {
  return (DqEnds){tuple->source, tuple->destination, tuple->source_port, tuple->destination_port};
}

static inline gboolean dq_ends_equal(const DqEnds *a, const DqEnds *b) {
  return a->source_port == b->source_port && a->destination_port == b->destination_port &&
         memcmp(a->source.bytes, b->source.bytes, sizeof a->source.bytes) == 0 &&
         memcmp(a->destination.bytes, b->destination.bytes, sizeof a->destination.bytes) == 0;
}

/* A hash of both addresses and both ports, which is never 0. Two legs of a redundant feed are
 * different senders, also where one host sends both. Its high 16 bits do not depend on the source
 * port. */
static inline guint32 dq_sender_id(const DqTuple *tuple) {
  const guint64 words[] = {tuple->source.words[0], tuple->source.words[1],
                           tuple->destination.words[0], tuple->destination.words[1]};
  guint64 hash = tuple->destination_port;
  for (guint i = 0; i < G_N_ELEMENTS(words); i++) {
    hash = (hash ^ words[i]) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
  }
  return ((guint32)hash >> 16 ? (guint32)hash : ~(guint32)hash) ^ tuple->source_port;
}

typedef struct DqBurst {
  DqPacketTable *table;
  DqPacket *packets; /* The table's. */
  guint count, capacity;
  gsize bytes; /* Of all payloads. */

  DqMemory memory;
  DqRegion *region; /* That holds all packets, if one is known to. The owner keeps it. */
  gboolean discont, hardware_time;
  gboolean is_paced;    /* Its packets' times say when to send them, also from burst to burst. */
  gboolean has_headers; /* Each packet's headers lie directly before its payload. */
  GArray *ends;         /* Of DqEnds, or NULL. Owned. */
  DqFence *ready;       /* Device memory is valid after this. Owned. */

  /* Header/data split: each payload in device memory begins again in host memory, for at least
   * @head_size bytes, so that fields can be read without the GPU. Owned, like @host_copy, which may
   * hold those bytes. */
  const guint8 **heads;
  guint head_size;
  struct DqBurst *host_copy;

  /* Called with @owner by the last unref, on any thread. An engine whose packets go back to a NIC
   * puts them on a return list here. */
  GDestroyNotify release;
  gpointer owner;
} DqBurst;

/* @gpu is the one in whose device memory the packets will lie, or NULL. */
DqBurst *dq_burst_new_for(guint capacity, DqGpu *gpu);

static inline DqBurst *dq_burst_new(guint capacity) {
  return dq_burst_new_for(capacity, NULL);
}

/* The same packets again, without a copy. */
DqBurst *dq_burst_ref(DqBurst *burst);
void dq_burst_unref(DqBurst *burst);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqBurst, dq_burst_unref)

static inline void dq_burst_add(DqBurst *burst, DqPacket packet) {
  burst->packets[burst->count++] = packet;
  burst->bytes += packet.length;
}

/* The number for packets between @ends. Call it at most once a packet. */
guint16 dq_burst_add_ends(DqBurst *burst, const DqEnds *ends);

/* NULL where they are not known. */
static inline const DqEnds *dq_burst_ends(const DqBurst *burst, const DqPacket *packet) {
  return burst->ends ? &g_array_index(burst->ends, DqEnds, packet->ends) : NULL;
}

/* Adds packet @index of @whole without a copy. All of @burst must come from there. */
void dq_burst_add_from(DqBurst *burst, DqBurst *whole, guint index);

static inline gboolean dq_burst_is_full(const DqBurst *burst) {
  return burst->count == burst->capacity;
}

/* The header bytes that are really there before @packet's payload. */
static inline gsize dq_burst_kept(const DqBurst *burst, const DqPacket *packet) {
  return burst->has_headers ? packet->header_length : 0;
}

/* Replaces the owner, and releases the one before. */
void dq_burst_set_owner(DqBurst *burst, GDestroyNotify release, gpointer owner);
void dq_burst_seal(DqBurst *burst);

/* Points @at to room for @size bytes of @burst, at most DQ_ALLOCATOR_BLOCK. Take those that are
 * used with dq_allocator_commit(). A burst lies in one block, so one that has packets gets DQ_FULL
 * where that block ends. */
DqStatus dq_burst_reserve(DqBurst *burst, DqAllocator *allocator, gsize size, guint8 **at,
                          GError **error);
/* Makes @block the memory and the owner of @burst. */
void dq_burst_set_block(DqBurst *burst, DqBlock *block);
/* Adds a copy of @packet, which is in host memory, with its headers if @burst keeps them. */
DqStatus dq_burst_add_copy(DqBurst *burst, DqAllocator *allocator, DqPacket packet, GError **error);

/* The range that holds all packets of a burst that lies in one allocation. */
const guint8 *dq_burst_span(const DqBurst *burst, gsize *size);
/* A burst without an owner, whose packets lie at @to as @burst's do at @from. That is in the
 * device memory of @gpu, unless it is NULL. */
DqBurst *dq_burst_new_moved(const DqBurst *burst, const guint8 *from, const guint8 *to, DqGpu *gpu);

/* Copies packet by packet. Only device memory can fail, and its fence must have passed. */
DqBurst *dq_burst_copy_to_host(const DqBurst *burst, GError **error);
/* A reference to @burst if the CPU can read it, or else a copy that it can. */
DqBurst *dq_burst_on_host(DqBurst *burst, GError **error);
/* Writes the payloads end to end into host memory. */
gboolean dq_burst_gather(DqBurst *burst, guint8 *to, GError **error);
