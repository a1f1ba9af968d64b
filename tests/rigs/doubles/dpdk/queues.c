/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The double's rings, and the frames that pass through them. */
#include "double.h"

#include "base/lock.h"

#include <netinet/in.h>
#include <rte_ip.h>
#include <rte_mbuf_dyn.h>

#define ETHERNET 14
#define PADDING 256 /* Zeros after a frame, for steer(). */
#define PLAIN_HEADERS (ETHERNET + 20 + 8)
/* mlx5_defs.h, MLX5_TX_COMP_THRESH: the last frames that were sent stay in the ring. */
#define UNFREED 16

/* mlx5_rxq.c, mlx5_rxq_new(): a length of 0 is the rest of the buffer, and each segment of a frame
 * takes a descriptor. ice_rxtx.c, ice_program_hw_rx_queue(): ice splits only after a protocol. */
int set_up_rx(Ethdev *ethdev, guint16 index, guint16 descriptors, guint node,
              const struct rte_eth_rxconf *config, struct rte_mempool *pool) {
  Port *port = ethdev->data->port;
  RxQueue *queue = &port->rx[index];
  guint room = 0;
  if (!pool && (!port->is_mlx5 || config->rx_nseg != 2))
    return -EINVAL;
  *queue = (RxQueue){.port = port, .count = pool ? 1 : 2};
  queue->depth = descriptors / queue->count;
  for (guint i = 0; i < queue->count; i++) {
    struct rte_eth_rxseg_split *segment = &queue->segments[i];
    *segment = pool ? (struct rte_eth_rxseg_split){.mp = pool} : config->rx_seg[i].split;
    segment->offset += i ? 0 : RTE_PKTMBUF_HEADROOM;
    if (!segment->length)
      segment->length = rte_pktmbuf_data_room_size(segment->mp) - segment->offset;
    room += segment->length;
  }
  ethdev->data->rx_queues[index] = queue;
  return room >= ethdev->data->mtu + 18U ? 0 : -ENOSPC;
}

int set_up_tx(Ethdev *ethdev, guint16 index, guint16 descriptors, guint node,
              const struct rte_eth_txconf *config) {
  ethdev->data->tx_queues[index] = ethdev->data->port;
  return 0;
}

/* mlx5_rx.c, mlx5_rx_burst(): buffers are taken raw, as their last user left them. */
static gboolean post_buffers(RxQueue *queue) {
  for (guint i = 0; i < queue->count; i++)
    if (rte_mempool_empty(queue->segments[i].mp))
      return FALSE;
  for (guint i = 0; i < queue->count; i++) {
    struct rte_mbuf *buffer = rte_mbuf_raw_alloc(queue->segments[i].mp);
    if (buffer->next || buffer->nb_segs != 1 || rte_mbuf_refcnt_read(buffer) != 1)
      g_critical("A buffer came back to its pool while it was chained or shared.");
    buffer->data_off = queue->segments[i].offset;
    g_queue_push_tail(&queue->empty, buffer);
  }
  return TRUE;
}

int start_queues(Ethdev *ethdev) {
  Port *port = ethdev->data->port;
  for (RxQueue *queue = port->rx; queue < port->rx + port->data->rx_queue_count; queue++) {
    for (guint i = 0; i < queue->count; i++)
      if (!register_pool(port, queue->segments[i].mp))
        return -EINVAL;
    for (guint i = 0; i < queue->depth; i++)
      if (!post_buffers(queue))
        return -ENOMEM;
  }
  say("started isolated=%d timestamps=%d depth=%u", port->is_isolated,
      (port->data->config.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0, port->rx[0].depth);
  return 0;
}

static void free_buffers(GQueue *buffers, guint kept) {
  while (buffers->length > kept)
    rte_pktmbuf_free(g_queue_pop_head(buffers));
}

int stop_queues(Ethdev *ethdev) {
  Port *port = ethdev->data->port;
  for (guint i = 0; i < MOST_QUEUES; i++) {
    free_buffers(&port->rx[i].empty, 0);
    free_buffers(&port->rx[i].filled, 0);
  }
  free_buffers(&port->sent, 0);
  unregister_pools(port);
  return 0;
}

static gboolean is_plain_udp(const guint8 *frame, guint size) {
  return size >= PLAIN_HEADERS && frame[12] == 8 && frame[13] == 0 && frame[ETHERNET] == 0x45 &&
         frame[ETHERNET + 9] == IPPROTO_UDP && !(frame[ETHERNET + 6] & 0x3f) &&
         !frame[ETHERNET + 7];
}

/* mlx5_rx.c, rxq_cq_to_mbuf(). The double verifies only plain UDP over IPv4. */
static void annotate(const Port *port, struct rte_mbuf *buffer, const guint8 *frame) {
  const guint64 offloads = port->data->config.rxmode.offloads;
  const struct rte_ipv4_hdr *ip = (const void *)(frame + ETHERNET);
  const gboolean is_udp = is_plain_udp(frame, buffer->pkt_len);
  int offset;
  guint64 flag;
  /* ice_rxtx.c, ice_rx_scan_hw_ring(): ice also clears the flag of an external buffer. */
  buffer->ol_flags &= port->is_mlx5 ? RTE_MBUF_F_EXTERNAL : 0;
  buffer->packet_type = is_udp ? RTE_PTYPE_L4_UDP : RTE_PTYPE_UNKNOWN;
  if (is_udp && offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM &&
      rte_ipv4_udptcp_cksum_verify(ip, ip + 1) == 0)
    buffer->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
  if (offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP &&
      rte_mbuf_dyn_rx_timestamp_register(&offset, &flag) == 0) {
    *RTE_MBUF_DYNFIELD(buffer, offset, rte_mbuf_timestamp_t *) = read_ticks(port);
    buffer->ol_flags |= flag;
  }
}

/* A short frame needs only its first segment. */
static void fill(RxQueue *queue, const guint8 *frame, guint size) {
  struct rte_mbuf *first = g_queue_pop_head(&queue->empty);
  struct rte_mbuf *second = queue->count == 2 ? g_queue_pop_head(&queue->empty) : NULL;
  first->pkt_len = size;
  first->data_len = MIN(size, queue->segments[0].length);
  dma_write(queue->port, first, frame);
  if (second && size > first->data_len) {
    second->data_len = size - first->data_len;
    dma_write(queue->port, second, frame + first->data_len);
    first->next = second;
    first->nb_segs = 2;
  } else {
    rte_pktmbuf_free(second);
  }
  annotate(queue->port, first, frame);
  g_queue_push_tail(&queue->filled, first);
}

static void tell_frame(const Port *port, const char *fate, const guint8 *frame, guint size) {
  if (port->peer.size)
    return;
  g_autofree char *text = g_base64_encode(frame, size);
  say("%s %s", fate, text);
}

/* An empty datagram stands for a frame that the port has no room for. */
static gboolean take_from_wire(Port *port) {
  /* The IP header is aligned. */
  _Alignas(4) guint8 space[2 + MOST_FRAME];
  guint8 *frame = space + 2;
  const gssize size = recv(port->wire, frame, MOST_FRAME - PADDING, 0);
  port->discarded += size == 0;
  if (size <= 0)
    return size == 0;
  memset(frame + size, 0, PADDING);
  const int target = steer(port, frame);
  if (target < 0) {
    tell_frame(port, target == TO_KERNEL ? "kernel" : "dropped", frame, size);
  } else if (size > port->data->mtu + 18) {
    port->missed++;
  } else {
    if (!port->peer.size)
      say("queue %d", target);
    fill(&port->rx[target], frame, size);
  }
  return TRUE;
}

/* Frames wait on the wire while a ring is full, so that a busy machine loses none. */
static gboolean has_room(const Port *port) {
  for (guint i = 0; i < port->data->rx_queue_count; i++)
    if (port->rx[i].empty.length == 0)
      return FALSE;
  return TRUE;
}

guint16 receive_frames(void *data, struct rte_mbuf **buffers, guint16 most) {
  RxQueue *queue = data;
  guint16 count = 0;
  DQ_LOCK(&queue->port->lock);
  for (guint i = 0; i < most && has_room(queue->port) && take_from_wire(queue->port); i++)
    ;
  while (count < most && queue->filled.length && post_buffers(queue))
    buffers[count++] = g_queue_pop_head(&queue->filled);
  return count;
}

/* mlx5_tx.h, mlx5_tx_packet_multi_inline() and mlx5_tx_mseg_memcpy(): with eight queues, the CPU
 * copies the start of a frame. A flag on the first segment stops that, and one on the second stops
 * it there if the first has more than 18 bytes. mlx5_tx_dseg_iptr(): for a NIC that wants headers
 * inline, it copies any segment of up to 12 bytes. The double does that on every model. */
static void check_inlining(const struct rte_mbuf *first) {
  const int bit = rte_mbuf_dynflag_lookup("mlx5_fine_granularity_inline", NULL);
  const guint64 flag = bit < 0 ? 0 : RTE_BIT64(bit);
  const struct rte_mbuf *second = first->next;
  if (!second || !is_on_device(rte_pktmbuf_mtod(second, void *)))
    return;
  if (second->data_len <= 12 ||
      (!(first->ol_flags & flag) && (first->data_len <= 18 || !(second->ol_flags & flag))))
    g_critical("The CPU reads device memory.");
}

/* ice_rxtx.c, ice_prep_pkts(): an E810 needs the sum of the pseudo-header in the field. A ConnectX
 * does not, but the double asks it of both. */
static void complete_checksum(const struct rte_mbuf *buffer, guint8 *frame) {
  guint8 *udp = frame + buffer->l2_len + buffer->l3_len;
  guint16 sum = ~rte_raw_cksum(udp, buffer->pkt_len - (udp - frame));
  sum = sum ? sum : 0xffff;
  memcpy(udp + 6, &sum, sizeof sum);
}

guint16 send_frames(void *data, struct rte_mbuf **buffers, guint16 count) {
  Port *port = data;
  guint8 frame[MOST_FRAME];
  DQ_LOCK(&port->lock);
  for (guint i = 0; i < count; i++) {
    guint size = 0;
    if (port->is_mlx5)
      check_inlining(buffers[i]);
    register_pool(port, buffers[i]->pool);
    for (struct rte_mbuf *segment = buffers[i]; segment; segment = segment->next) {
      dma_read(port, segment, frame + size);
      size += segment->data_len;
    }
    if ((buffers[i]->ol_flags & RTE_MBUF_F_TX_L4_MASK) == RTE_MBUF_F_TX_UDP_CKSUM)
      complete_checksum(buffers[i], frame);
    if (port->peer.size &&
        sendto(port->wire, frame, size, 0, (struct sockaddr *)&port->peer.address,
               port->peer.size) < 0 &&
        errno == EAGAIN) {
      count = i;
      break;
    }
    tell_frame(port, "sent", frame, size);
    g_queue_push_tail(&port->sent, buffers[i]);
  }
  free_buffers(&port->sent, UNFREED);
  return count;
}
