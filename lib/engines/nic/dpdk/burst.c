/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The data path. */
#include "engines/nic/dpdk/dpdk.h"

/* Below this a copy costs less than a second descriptor. */
#define LEAST_LENT 512
/* Drivers free what they have sent only when they need the room, and a lent burst pins far more
 * than its packets. Past so many bursts, payloads are copied, which moves the ring on. */
#define MOST_LOANS 16
/* For a driver that cannot say what has left. */
#define DRAIN_TIME (50 * DQ_MILLISECOND)

/* Some drivers call a checksum good that the NIC has not looked at, so the NIC must also have
 * recognised plain UDP. "None" says that the data is verified though the field is not filled in. */
static inline gboolean is_verified(const struct rte_mbuf *buffer) {
  const guint64 verdict = buffer->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;
  return (verdict == RTE_MBUF_F_RX_L4_CKSUM_GOOD || verdict == RTE_MBUF_F_RX_L4_CKSUM_NONE) &&
         (buffer->packet_type & (RTE_PTYPE_L4_MASK | RTE_PTYPE_TUNNEL_MASK)) == RTE_PTYPE_L4_UDP;
}

int dq_dpdk_receive(DqNic *nic, guint queue, DqNicFrame *frames, GError **error) {
  DqDpdk *self = (DqDpdk *)nic;
  DqDpdkRx *rx = &self->rx[queue];
  struct rte_mbuf *buffers[DQ_NIC_BATCH];
  const struct rte_mempool *pool = rx->pool;
  const guint64 attached = RTE_MBUF_F_INDIRECT | (nic->region ? 0 : RTE_MBUF_F_EXTERNAL);
  const gboolean verifies = nic->verifies;
  guint64 segments = 0, oddities = 0;
  const guint count = rte_eth_rx_burst(self->port, queue, buffers, DQ_NIC_BATCH);
  for (guint i = 0; i < count; i++) {
    struct rte_mbuf *buffer = buffers[i];
    guint8 *data = rte_pktmbuf_mtod(buffer, guint8 *);
    guint16 vlan = buffer->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED ? buffer->vlan_tci % DQ_UNTAGGED
                                                                  : DQ_UNTAGGED;
    rte_prefetch0(data);
    frames[i] = (DqNicFrame){.data = data,
                             .handle = buffer,
                             .size = buffer->pkt_len,
                             .vlan = vlan,
                             .is_verified = verifies && is_verified(buffer)};
    segments |= buffer->nb_segs;
    oddities |= ((guintptr)buffer->pool ^ (guintptr)pool) | (rte_mbuf_refcnt_read(buffer) ^ 1) |
                (buffer->ol_flags & attached);
  }
  rx->has_odd_buffers |= oddities || segments > 1;
  if (self->clock.flag && count)
    dq_dpdk_stamp(self, buffers, frames, count);
  for (guint i = 0; segments > 1 && i < count; i++) {
    struct rte_mbuf *buffer = buffers[i];
    if (nic->split && buffer->nb_segs == 2) {
      frames[i].head = frames[i].data;
      frames[i].data = rte_pktmbuf_mtod(buffer->next, guint8 *) - nic->split;
    } else if (G_UNLIKELY(buffer->nb_segs > 1)) {
      rx->joined = rx->joined ? rx->joined : g_malloc((gsize)DQ_NIC_BATCH * G_MAXUINT16);
      frames[i].size = MIN(frames[i].size, G_MAXUINT16);
      frames[i].data = rx->joined + (gsize)i * G_MAXUINT16;
      frames[i].handle = NULL;
      memmove(frames[i].data, rte_pktmbuf_read(buffer, 0, frames[i].size, frames[i].data),
              frames[i].size);
      rte_pktmbuf_free(buffer);
    }
  }
  return (int)count;
}

void dq_dpdk_release(DqNic *nic, guint queue, gpointer const *handles, guint count) {
  const DqDpdkRx *rx = &((DqDpdk *)nic)->rx[queue];
  if (rx->has_odd_buffers)
    rte_pktmbuf_free_bulk((struct rte_mbuf **)handles, count);
  else
    rte_mempool_put_bulk(rx->pool, handles, count);
}

/* For a NIC that wants headers inline, as a ConnectX-4 does, mlx5_tx_dseg_iptr() has the CPU copy a
 * segment of up to 12 bytes, whatever its flags say. DPDK does not tell which NICs those are. */
static gboolean has_inlined_payload(const DqBurst *burst) {
  for (guint i = 0; i < burst->count; i++)
    if (burst->packets[i].length > 0 && burst->packets[i].length <= 12)
      return TRUE;
  return FALSE;
}

gboolean dq_dpdk_reaches(DqNic *nic, guint queue, DqBurst *burst, guint size) {
  DqDpdk *self = (DqDpdk *)nic;
  gboolean on_device = burst->memory.kind == DQ_MEMORY_DEVICE;
  /* A loopback's reader would have to join the segments. */
  if (!(self->info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) || nic->is_private ||
      (size < LEAST_LENT && !on_device) || g_atomic_int_get(&self->tx[queue].loans) >= MOST_LOANS)
    return FALSE;
  if (on_device && has_inlined_payload(burst))
    return FALSE;
  return burst->region ? dq_dpdk_attach(self, burst->region) : !self->is_pci && !on_device;
}

/* One for each burst. The queue has a reference to the last, and so has each packet in the ring. */
struct DqDpdkLoan {
  struct rte_mbuf_ext_shared_info shared;
  DqBurst *burst;
  int *count;
};

static void return_loan(void *address, void *data) {
  DqDpdkLoan *loan = data;
  g_atomic_int_add(loan->count, -1);
  dq_burst_unref(loan->burst);
  g_free(loan);
}

void dq_dpdk_end_loan(DqDpdkTx *tx) {
  if (tx->loan && rte_mbuf_ext_refcnt_update(&tx->loan->shared, -1) == 0)
    return_loan(NULL, tx->loan);
  tx->loan = NULL;
}

static DqDpdkLoan *borrow(DqDpdkTx *tx, const DqNicTxBatch *batch) {
  if (!tx->loan || tx->loan->burst != batch->lender) {
    dq_dpdk_end_loan(tx);
    tx->loan = g_new(DqDpdkLoan, 1);
    *tx->loan = (DqDpdkLoan){{return_loan, tx->loan}, dq_burst_ref(batch->lender), &tx->loans};
    rte_mbuf_ext_refcnt_set(&tx->loan->shared, 1);
    g_atomic_int_inc(&tx->loans);
  }
  rte_mbuf_ext_refcnt_update(&tx->loan->shared, (gint16)batch->count);
  return tx->loan;
}

static void fill(struct rte_mbuf *buffer, const DqNicTxBatch *batch, const DqNicOutFrame *frame,
                 struct rte_mbuf *payload, DqDpdkLoan *loan) {
  guint8 *next = mempcpy(rte_pktmbuf_mtod(buffer, void *), frame->head, batch->head_size);
  buffer->pkt_len = buffer->data_len = batch->head_size + (loan ? 0 : frame->size);
  if (batch->ip_size) {
    buffer->l2_len = batch->link_size;
    buffer->l3_len = batch->ip_size;
    buffer->ol_flags |=
        RTE_MBUF_F_TX_UDP_CKSUM |
        (batch->ip_size == DQ_IPV6_HEADER ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4);
  }
  if (!loan) {
    memcpy(next, frame->data, frame->size);
    return;
  }
  rte_pktmbuf_attach_extbuf(payload, (void *)frame->data, (guintptr)frame->data, frame->size,
                            &loan->shared);
  payload->pkt_len = payload->data_len = frame->size;
  /* A segment may not be empty. */
  if (frame->size)
    rte_pktmbuf_chain(buffer, payload);
  else
    rte_pktmbuf_free(payload);
}

int dq_dpdk_send(DqNic *nic, guint queue, const DqNicTxBatch *batch, GError **error) {
  DqDpdk *self = (DqDpdk *)nic;
  DqDpdkTx *tx = &self->tx[queue];
  struct rte_mbuf *buffers[2 * DQ_NIC_BATCH];
  struct rte_mempool *pool = dq_dpdk_tx_pool(self, queue, error);
  const guint count = batch->count;
  if (!pool)
    return -1;
  if (rte_pktmbuf_alloc_bulk(pool, buffers, batch->lender ? 2 * count : count) != 0) {
    rte_eth_tx_done_cleanup(self->port, queue, 0);
    return 0;
  }
  DqDpdkLoan *loan = batch->lender ? borrow(tx, batch) : NULL;
  /* The headers get the flag too. Otherwise mlx5 has the CPU copy a frame's first 18 bytes, which
   * can reach into the payload. */
  for (guint i = 0; loan && batch->lender->memory.kind == DQ_MEMORY_DEVICE && i < 2 * count; i++)
    buffers[i]->ol_flags |= self->no_copy_flag;
  for (guint i = 0; i < count; i++)
    fill(buffers[i], batch, &batch->frames[i], loan ? buffers[count + i] : NULL, loan);
  guint sent = rte_eth_tx_burst(self->port, queue, buffers, count);
  rte_pktmbuf_free_bulk(buffers + sent, count - sent);
  tx->last_send = dq_now();
  return (int)sent;
}

gboolean dq_dpdk_is_idle(DqNic *nic, guint queue) {
  DqDpdk *self = (DqDpdk *)nic;
  DqDpdkTx *tx = &self->tx[queue];
  rte_eth_tx_done_cleanup(self->port, queue, 0);
  return !tx->pool || rte_mempool_full(tx->pool) || dq_now() - tx->last_send > DRAIN_TIME;
}
