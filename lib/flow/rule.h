/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One flow rule. Plain data, for a NIC to take, and plain C that the XDP program compiles too. */
#pragma once

#include "packet/tuple.h"

#include <stdbool.h>

#define DQ_MAX_FLOWS 1024
#define DQ_MAX_QUEUES 64

typedef struct {
  DqAddress address, mask;
} DqPrefix;

typedef struct {
  uint32_t first, last;
} DqSpan;

#define DQ_ANY ((DqSpan){0, UINT32_MAX})

typedef struct {
  DqPrefix source, destination;
  DqSpan source_port, destination_port, ip_length, length, ecpri_type, ecpri_id;
  /* A test of @word_size bytes of the payload. The value and the mask have the byte order of the
   * packet. */
  uint64_t word_value, word_mask;
  uint32_t word_offset, word_size;

  /* These test the outermost frame. With a tunnel, the members above test the frame inside it. */
  DqPrefix outer_source, outer_destination;
  DqSpan vlan, tunnel_id;
  uint16_t tunnel_port;
  uint8_t tunnel; /* A DqTunnelKind. */

  uint8_t kinds; /* Bit k is set if it takes DqKind k. */
  uint16_t id;
  uint8_t first_queue, queues;
  bool drop, raw, pop_vlan;
  /* It is a default rule, so it leaves to the kernel the packets that a local program listens for.
   * */
  bool spares_listeners;
} DqRule;

static inline bool dq_span_holds(DqSpan span, uint32_t value) {
  return value >= span.first && value <= span.last;
}

static inline bool dq_span_is_any(DqSpan span) {
  return span.first == 0 && span.last == UINT32_MAX;
}

static inline bool dq_prefix_holds(const DqPrefix *prefix, const DqAddress *address) {
  return (((prefix->address.words[0] ^ address->words[0]) & prefix->mask.words[0]) |
          ((prefix->address.words[1] ^ address->words[1]) & prefix->mask.words[1])) == 0;
}

/* Whether @rule accepts the VLAN and the addresses of @outer, and its @tunnel or lack of one. */
static inline bool dq_rule_opens(const DqRule *rule, const DqTuple *outer, const DqTunnel *tunnel) {
  /* NVGRE is GRE too, and splits the key into an id and a byte for hashing. */
  bool as_gre = rule->tunnel == DQ_TUNNEL_GRE && tunnel->kind == DQ_TUNNEL_NVGRE;
  uint32_t id = rule->tunnel == DQ_TUNNEL_NVGRE ? tunnel->id >> 8 : tunnel->id;
  return (rule->tunnel == tunnel->kind || as_gre) && dq_span_holds(rule->vlan, outer->vlan) &&
         (rule->tunnel != DQ_TUNNEL_VXLAN || rule->tunnel_port == outer->destination_port) &&
         dq_span_holds(rule->tunnel_id, id) &&
         dq_prefix_holds(&rule->outer_source, &outer->source) &&
         dq_prefix_holds(&rule->outer_destination, &outer->destination);
}

/* Whether @tuple passes the rule's other tests, except that of a field in the payload. */
static inline bool dq_rule_holds(const DqRule *rule, const DqTuple *tuple) {
  return (rule->kinds >> tuple->kind & 1) &&
         dq_span_holds(rule->destination_port, tuple->destination_port) &&
         dq_span_holds(rule->source_port, tuple->source_port) &&
         dq_span_holds(rule->length, tuple->length) &&
         dq_span_holds(rule->ip_length, tuple->ip_length) &&
         dq_span_holds(rule->ecpri_type, tuple->ecpri_type) &&
         dq_span_holds(rule->ecpri_id, tuple->ecpri_id) &&
         dq_prefix_holds(&rule->source, &tuple->source) &&
         dq_prefix_holds(&rule->destination, &tuple->destination);
}
