/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A transmit queue. Only the last request of a transmit batch is signalled. */
#include "engines/nic/verbs/verbs.h"

#include <errno.h>

/* Below this a copy costs less than a second part. */
#define LEAST_LENT 512
#define MOST_REGIONS 128
/* Completions are only seen when more is sent, and a lent burst pins far more than its packets. */
#define MOST_LOANS 16

static void deregister(gpointer mr) {
  if (mr)
    ibv_dereg_mr(mr);
}

gboolean dq_verbs_open_tx(DqVerbs *self, DqVerbsTx *tx, GError **error) {
  const struct ibv_qp_cap capacity = {DQ_VERBS_TX_RING,
                                      .max_send_sge = MIN(self->limits.max_sge, 2)};
  if (tx->qp)
    return TRUE;
  dq_verbs_close_tx(tx);
  tx->regions = g_hash_table_new_full(NULL, NULL, NULL, deregister);
  tx->cq = ibv_create_cq(self->context, DQ_VERBS_TX_RING, NULL, NULL, 0);
  if (!tx->cq)
    return dq_verbs_fail(self, "make a completion queue", errno, error);
  if (!dq_verbs_make_memory(self, DQ_HOST_MEMORY, (gsize)DQ_VERBS_TX_RING * self->slot_size,
                            &tx->slots, error))
    return FALSE;
  tx->qp = dq_verbs_make_qp(self, tx->cq, capacity);
  return tx->qp || dq_verbs_fail(self, "make a raw packet queue pair", errno, error);
}

void dq_verbs_close_tx(DqVerbsTx *tx) {
  if (tx->qp)
    ibv_destroy_qp(tx->qp);
  if (tx->cq)
    ibv_destroy_cq(tx->cq);
  if (tx->regions) {
    GList *regions = g_hash_table_get_keys(tx->regions);
    g_hash_table_unref(tx->regions);
    g_list_free_full(regions, (GDestroyNotify)dq_region_unref);
  }
  for (guint i = 0; i < DQ_VERBS_TX_RING; i++)
    g_clear_pointer(&tx->lenders[i], dq_burst_unref);
  deregister(tx->slots.mr);
  g_clear_pointer(&tx->slots.region, dq_region_unref);
  *tx = (DqVerbsTx){0};
}

static gboolean reap(DqVerbs *self, DqVerbsTx *tx, GError **error) {
  struct ibv_wc done;
  int count;
  while ((count = ibv_poll_cq(tx->cq, 1, &done)) > 0 && done.status == IBV_WC_SUCCESS) {
    DqBurst **lender = &tx->lenders[done.wr_id % DQ_VERBS_TX_RING];
    tx->completed = done.wr_id + 1;
    tx->loans -= *lender != NULL;
    g_clear_pointer(lender, dq_burst_unref);
  }
  return count == 0 ||
         dq_fail(error, DQ_ERROR_WRITE, "Sending on verbs://%s failed: %s. See dmesg.", self->name,
                 count > 0 ? ibv_wc_status_str(done.status) : "its queue cannot be polled");
}

gboolean dq_verbs_is_idle(DqNic *nic, guint queue) {
  DqVerbsTx *tx = &((DqVerbs *)nic)->tx[queue];
  return !tx->qp || (reap((DqVerbs *)nic, tx, NULL) && tx->completed == tx->posted);
}

gboolean dq_verbs_reaches(DqNic *nic, guint queue, DqBurst *burst, guint size) {
  DqVerbs *self = (DqVerbs *)nic;
  DqVerbsTx *tx = &self->tx[queue];
  gpointer mr = NULL;
  if (!burst->region || self->limits.max_sge < 2 || !dq_verbs_open_tx(self, tx, NULL) ||
      tx->loans >= MOST_LOANS || (size < LEAST_LENT && burst->memory.kind != DQ_MEMORY_DEVICE))
    return FALSE;
  if (!g_hash_table_lookup_extended(tx->regions, burst->region, NULL, &mr) &&
      g_hash_table_size(tx->regions) < MOST_REGIONS) {
    mr = dq_verbs_register(self, burst->region, &(const char *){0});
    g_hash_table_insert(tx->regions, dq_region_ref(burst->region), mr);
  }
  return mr != NULL;
}

/* Writes the headers to @slot, and returns the number of @parts. Without @lent the payload is
 * copied there too. The provider refuses a frame that is shorter than the inline header, so that is
 * padded. */
static int gather(const DqVerbsTx *tx, guint8 *slot, const DqNicOutFrame *frame, guint head_size,
                  const struct ibv_mr *lent, struct ibv_sge *parts) {
  const guint size = head_size + frame->size;
  guint8 *payload = mempcpy(slot, frame->head, head_size);
  parts[0] =
      (struct ibv_sge){.addr = (guintptr)slot, .length = head_size, .lkey = tx->slots.mr->lkey};
  if (lent && frame->size && size >= DQ_VERBS_INLINE_HEADER) {
    parts[1] =
        (struct ibv_sge){.addr = (guintptr)frame->data, .length = frame->size, .lkey = lent->lkey};
    return 2;
  }
  memcpy(payload, frame->data, frame->size);
  if (G_UNLIKELY(size < DQ_VERBS_INLINE_HEADER))
    memset(slot + size, 0, DQ_VERBS_INLINE_HEADER - size);
  parts[0].length = MAX(size, DQ_VERBS_INLINE_HEADER);
  return 1;
}

int dq_verbs_send(DqNic *nic, guint queue, const DqNicTxBatch *batch, GError **error) {
  DqVerbs *self = (DqVerbs *)nic;
  DqVerbsTx *tx = &self->tx[queue];
  struct ibv_send_wr requests[DQ_NIC_BATCH], *refused;
  struct ibv_sge parts[DQ_NIC_BATCH][2];
  if (!dq_verbs_open_tx(self, tx, error) || !reap(self, tx, error))
    return -1;
  const guint count = MIN(batch->count, DQ_VERBS_TX_RING - (tx->posted - tx->completed));
  const struct ibv_mr *lent =
      batch->lender ? g_hash_table_lookup(tx->regions, batch->lender->region) : NULL;
  /* The device was started again since it said that it reaches the burst. */
  if (batch->lender && !lent && !dq_verbs_reaches(nic, queue, batch->lender, G_MAXUINT)) {
    dq_verbs_fail(self, "register packets", errno, error);
    return -1;
  }
  if (count == 0 || (batch->lender && !lent))
    return 0;
  for (guint i = 0; i < count; i++) {
    guint8 *slot = tx->slots.region->data + (tx->posted + i) % DQ_VERBS_TX_RING * self->slot_size;
    requests[i] = (struct ibv_send_wr){
        .wr_id = tx->posted + i,
        .next = i + 1 < count ? &requests[i + 1] : NULL,
        .sg_list = parts[i],
        .num_sge = gather(tx, slot, &batch->frames[i], batch->head_size, lent, parts[i]),
        .opcode = IBV_WR_SEND,
        .send_flags =
            (batch->ip_size ? IBV_SEND_IP_CSUM : 0) | (i + 1 == count ? IBV_SEND_SIGNALED : 0)};
  }
  int result = ibv_post_send(tx->qp, requests, &refused);
  if (result != 0) {
    dq_verbs_fail(self, "post packets", result, error);
    return -1;
  }
  tx->posted += count;
  tx->lenders[(tx->posted - 1) % DQ_VERBS_TX_RING] = lent ? dq_burst_ref(batch->lender) : NULL;
  tx->loans += lent != NULL;
  return (int)count;
}
