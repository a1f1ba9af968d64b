/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends the frames that a flow rule matches to the sockets, and all others on to the kernel. The
 * rule that takes all the rest leaves out the datagrams for which a local socket listens. */
#include "engines/nic/xdp/table.h"

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define TAGS 2
#define UDP 17
#define GRE 47
#define FRAGMENT 44
/* Those below belong to the system's services, whose traffic is no cause for a warning. */
#define FIRST_USER_PORT 1024

typedef struct {
  DqAddress source, destination;
  uint32_t id, inside;
} Datagram;

typedef struct {
  DqTuple tuple;
  Datagram datagram;
  uint32_t payload;
  bool is_head, is_rest; /* Of a datagram in fragments. */
  bool is_ipv6;
} Layer;

typedef struct {
  Layer outer, inner;
  DqTunnel tunnel;
  uint32_t first;
  bool found;
} State;

#define MAP(name, kind, Key, Value, entries)                                                       \
  struct {                                                                                         \
    __uint(type, kind);                                                                            \
    __type(key, Key);                                                                              \
    __type(value, Value);                                                                          \
    __uint(max_entries, entries);                                                                  \
  } name SEC(".maps")

MAP(sockets, BPF_MAP_TYPE_XSKMAP, uint32_t, uint32_t, DQ_MAX_QUEUES);
MAP(selection, BPF_MAP_TYPE_ARRAY, uint32_t, DqXdpSelection, 1);
MAP(rules, BPF_MAP_TYPE_ARRAY, uint32_t, DqRule, 2 * (DQ_MAX_FLOWS + 1));
/* Only a first fragment shows its ports, so it speaks for the rest. */
MAP(datagrams, BPF_MAP_TYPE_LRU_HASH, Datagram, uint8_t, 4096);
MAP(spared, BPF_MAP_TYPE_ARRAY, uint32_t, uint32_t, DQ_XDP_PORTS);
MAP(most_spared, BPF_MAP_TYPE_ARRAY, uint32_t, DqXdpSpared, 1);
/* Set for the port of a socket that is bound to a VLAN, bond or bridge above this interface. */
MAP(bound_above, BPF_MAP_TYPE_ARRAY, uint32_t, uint8_t, DQ_XDP_PORTS);
/* Too large for the stack. */
MAP(states, BPF_MAP_TYPE_PERCPU_ARRAY, uint32_t, State, 1);

#define INLINE static __always_inline
#define LOAD(frame, at, bytes) (bpf_xdp_load_bytes(frame, at, bytes, sizeof(bytes)) == 0)

/* These return the protocol that follows, or 0. */

INLINE uint32_t parse_ipv4(struct xdp_md *frame, Layer *layer) {
  uint8_t ip[20];
  if (!LOAD(frame, layer->payload, ip))
    return 0;
  DqTuple *tuple = &layer->tuple;
  tuple->source = (DqAddress){{[10] = 0xFF, 0xFF, ip[12], ip[13], ip[14], ip[15]}};
  tuple->destination = (DqAddress){{[10] = 0xFF, 0xFF, ip[16], ip[17], ip[18], ip[19]}};
  tuple->ip_length = dq_read_be16(ip + 2);
  layer->datagram.id = dq_read_be16(ip + 4);
  layer->is_rest = dq_read_be16(ip + 6) & 0x1FFF;
  layer->is_head = ip[6] & 0x20;
  layer->payload += (ip[0] & 15) * 4;
  return ip[9];
}

INLINE uint32_t parse_ipv6(struct xdp_md *frame, Layer *layer) {
  uint8_t ip[8];
  if (!LOAD(frame, layer->payload, ip) ||
      !LOAD(frame, layer->payload + 8, layer->tuple.source.bytes) ||
      !LOAD(frame, layer->payload + 24, layer->tuple.destination.bytes))
    return 0;
  uint32_t protocol = ip[6];
  layer->tuple.ip_length = 40 + dq_read_be16(ip + 4);
  layer->payload += 40;
  for (int i = 0;
       i < 3 && (protocol == 0 || protocol == 43 || protocol == 60 || protocol == FRAGMENT); i++) {
    if (layer->is_rest || !LOAD(frame, layer->payload, ip))
      return 0;
    if (protocol == FRAGMENT) {
      layer->datagram.id = dq_read_be32(ip + 4);
      layer->is_rest = dq_read_be16(ip + 2) & 0xFFF8;
      layer->is_head = ip[3] & 1;
    }
    layer->payload += protocol == FRAGMENT ? 8 : (ip[1] + 1) * 8;
    protocol = ip[0];
  }
  return protocol;
}

/* A global function is verified once, whoever calls it. */
__noinline int parse(struct xdp_md *frame, Layer *layer, uint32_t at, uint32_t ethertype) {
  uint8_t bytes[8] = {0}, pair[2] = {0};
  if (!layer)
    return 0;
  *layer = (Layer){.tuple.vlan = DQ_UNTAGGED, .payload = at};
  if (ethertype == DQ_ETHERTYPE_BRIDGED) {
    ethertype = LOAD(frame, at + 12, pair) ? dq_read_be16(pair) : 0;
    layer->payload += DQ_ETHERNET_HEADER;
  }
  for (int i = 0; i < TAGS && dq_is_vlan(ethertype) && LOAD(frame, layer->payload, bytes); i++) {
    layer->tuple.vlan = i ? layer->tuple.vlan : dq_read_be16(bytes) % DQ_UNTAGGED;
    ethertype = dq_read_be16(bytes + 2);
    layer->payload += 4;
  }
  uint32_t protocol = ethertype == DQ_ETHERTYPE_IPV4   ? parse_ipv4(frame, layer)
                      : ethertype == DQ_ETHERTYPE_IPV6 ? parse_ipv6(frame, layer)
                                                       : 0;
  DqTuple *tuple = &layer->tuple;
  layer->datagram.source = tuple->source;
  layer->datagram.destination = tuple->destination;
  layer->datagram.inside = at != 0;
  layer->is_ipv6 = ethertype == DQ_ETHERTYPE_IPV6;
  if (layer->is_rest || !LOAD(frame, layer->payload, bytes))
    return 0;
  if (ethertype == DQ_ETHERTYPE_ECPRI) {
    tuple->kind = DQ_KIND_ECPRI;
    tuple->ecpri_type = bytes[1];
    tuple->ecpri_id = dq_read_be16(bytes + 4);
    tuple->length = bpf_xdp_get_buff_len(frame) - layer->payload;
    tuple->length = tuple->length <= 46 ? dq_read_be16(bytes + 2) + 4U : tuple->length;
  } else if (protocol == UDP) {
    tuple->kind = DQ_KIND_UDP;
    tuple->source_port = dq_read_be16(bytes);
    tuple->destination_port = dq_read_be16(bytes + 2);
    tuple->length = dq_read_be16(bytes + 4) - 8;
    if (layer->is_head)
      tuple->ip_length = tuple->length + (ethertype == DQ_ETHERTYPE_IPV4 ? 28 : 48);
    layer->payload += 8;
  } else if (protocol == GRE) {
    tuple->kind = DQ_KIND_GRE;
  }
  return 0;
}

/* The counts need not be exact, so processors may race on them. */
INLINE void count_spared(uint32_t port) {
  const uint32_t zero = 0;
  uint32_t *packets = bpf_map_lookup_elem(&spared, &port);
  DqXdpSpared *most = bpf_map_lookup_elem(&most_spared, &zero);
  if (packets && most && ++*packets > most->packets)
    *most = (DqXdpSpared){.port = port, .packets = *packets};
}

/* A lookup does not find a packet socket, which DHCP clients use. PTP must not miss a packet while
 * its socket is not yet in bound_above. */
INLINE bool is_for_dhcp_or_ptp(uint32_t port) {
  return port == 68 || port == 546 || port == 319 || port == 320;
}

/* The kernel is asked for each packet, so a program that starts later is found too. */
__noinline int has_listener(struct xdp_md *frame, const Layer *layer) {
  if (!layer || layer->tuple.kind != DQ_KIND_UDP)
    return 0;
  const DqTuple *tuple = &layer->tuple;
  if (is_for_dhcp_or_ptp(tuple->destination_port))
    return 1;
  struct bpf_sock_tuple ends = {0};
  struct bpf_sock *socket;
  if (layer->is_ipv6) {
    __builtin_memcpy(ends.ipv6.saddr, tuple->source.bytes, 16);
    __builtin_memcpy(ends.ipv6.daddr, tuple->destination.bytes, 16);
    ends.ipv6.sport = bpf_htons(tuple->source_port);
    ends.ipv6.dport = bpf_htons(tuple->destination_port);
    socket = bpf_sk_lookup_udp(frame, &ends, sizeof ends.ipv6, BPF_F_CURRENT_NETNS, 0);
  } else {
    __builtin_memcpy(&ends.ipv4.saddr, tuple->source.bytes + 12, 4);
    __builtin_memcpy(&ends.ipv4.daddr, tuple->destination.bytes + 12, 4);
    ends.ipv4.sport = bpf_htons(tuple->source_port);
    ends.ipv4.dport = bpf_htons(tuple->destination_port);
    socket = bpf_sk_lookup_udp(frame, &ends, sizeof ends.ipv4, BPF_F_CURRENT_NETNS, 0);
  }
  const uint32_t port = tuple->destination_port;
  if (socket) {
    bpf_sk_release(socket);
  } else {
    const uint8_t *is_bound_above = bpf_map_lookup_elem(&bound_above, &port);
    if (!is_bound_above || !*is_bound_above)
      return 0;
  }
  if (port >= FIRST_USER_PORT)
    count_spared(port);
  return 1;
}

__noinline int matches(struct xdp_md *frame, const State *state, uint32_t index) {
  const DqRule *rule = bpf_map_lookup_elem(&rules, &index);
  if (!rule || !state)
    return 0;
  const DqTunnel none = {DQ_TUNNEL_NONE};
  const Layer *layer = rule->tunnel ? &state->inner : &state->outer;
  DqTunnel tunnel = rule->tunnel ? state->tunnel : none;
  if (!dq_rule_opens(rule, &state->outer.tuple, &tunnel) || !dq_rule_holds(rule, &layer->tuple))
    return 0;
  if (rule->spares_listeners)
    return !has_listener(frame, layer);
  /* The verifier of Linux 6.1 learns no lower bound from a test for 0, but does from adding 1. */
  uint64_t word = 0, last = (uint64_t)rule->word_size - 1;
  barrier_var(last);
  if (last >= sizeof word)
    return 1;
  /* A word in a later fragment is left to software. */
  if (bpf_xdp_load_bytes(frame, layer->payload + rule->word_offset, &word, last + 1) != 0)
    return layer->is_head;
  return (word & rule->word_mask) == rule->word_value;
}

typedef struct {
  struct xdp_md *frame;
  State *state;
} Search;

static long try_rule(uint32_t index, Search *search) {
  State *state = search->state;
  state->found = matches(search->frame, state, state->first + index);
  return state->found ? 1 : 0;
}

INLINE bool follows_head(Layer *layer) {
  return layer->is_rest && bpf_map_lookup_elem(&datagrams, &layer->datagram);
}

INLINE void note_head(Layer *layer, bool wanted) {
  if (layer->is_head && !layer->is_rest && wanted)
    bpf_map_update_elem(&datagrams, &layer->datagram, &(uint8_t){1}, BPF_ANY);
  else if (layer->is_head && !layer->is_rest)
    bpf_map_delete_elem(&datagrams, &layer->datagram);
}

SEC("xdp") int filter(struct xdp_md *frame) {
  const uint32_t zero = 0;
  const DqXdpSelection *in_use = bpf_map_lookup_elem(&selection, &zero);
  State *state = bpf_map_lookup_elem(&states, &zero);
  uint8_t header[DQ_TUNNEL_PEEK];
  if (!in_use || !state)
    return XDP_PASS;
  const uint32_t both = *(const volatile uint32_t *)in_use;
  state->first = both & 0xFFFF;
  state->tunnel = (DqTunnel){DQ_TUNNEL_NONE};
  state->inner.is_head = state->inner.is_rest = false;
  parse(frame, &state->outer, 0, DQ_ETHERTYPE_BRIDGED);
  if (LOAD(frame, state->outer.payload, header))
    state->tunnel = dq_tunnel_read(state->outer.tuple.kind, header);
  if (state->tunnel.kind)
    parse(frame, &state->inner, state->outer.payload + state->tunnel.size, state->tunnel.ethertype);

  state->found = follows_head(&state->outer) || follows_head(&state->inner);
  if (!state->found)
    bpf_loop(both >> 16, try_rule, &(Search){frame, state}, 0);
  note_head(&state->outer, state->found);
  note_head(&state->inner, state->found);
  return state->found ? (int)bpf_redirect_map(&sockets, frame->rx_queue_index, XDP_PASS) : XDP_PASS;
}

char program_license[] SEC("license") = "GPL";
