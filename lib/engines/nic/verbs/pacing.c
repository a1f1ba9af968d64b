/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The NIC's rate limit on a transmit queue.
 *
 * The sender hands packets over in batches, at exactly the user's rate of payload. The NIC spreads
 * each batch out. Its limit counts whole frames, so it follows the sizes of the packets, and it is
 * slightly generous, so that it never holds the average down. */
#include "engines/nic/verbs/verbs.h"

/* On the wire each frame also has a check sequence, a preamble and a gap. */
#define WIRE_OVERHEAD 24
#define LEAST_FRAME 60
/* A new limit is so much above the need, and stays until the need is that much lower again. */
#define HEADROOM 1.02
/* Setting a limit is a command to the firmware, so sizes are averaged over this many seconds. */
#define WINDOW 0.1

/* In kilobits a second. 0 lifts the limit. */
static gboolean set_limit(DqVerbsTx *tx, guint32 limit) {
  struct ibv_qp_rate_limit_attr wanted = {.rate_limit = limit};
  if (limit != tx->pacing.limit && ibv_modify_qp_rate_limit(tx->qp, &wanted) != 0)
    return FALSE;
  tx->pacing.limit = limit;
  return TRUE;
}

/* @need is the rate of whole frames, in kilobits a second. */
static const char *meet_need(const DqVerbs *self, DqVerbsTx *tx, double need) {
  const struct ibv_packet_pacing_caps *caps = &self->features.packet_pacing_caps;
  const double limit = need * HEADROOM + 1;
  if (!ibv_is_qpt_supported(caps->supported_qpts, IBV_QPT_RAW_PACKET))
    return "the NIC has no rate limit for raw packets";
  if (tx->pacing.limit >= need && tx->pacing.limit <= limit * HEADROOM)
    return NULL;
  if (limit < caps->qp_rate_limit_min || limit > caps->qp_rate_limit_max)
    return "the rate is outside the range of the NIC's rate limit";
  return set_limit(tx, (guint32)limit) ? NULL : "the NIC refuses the rate limit (dmesg says why)";
}

const char *dq_verbs_pace(DqNic *nic, guint queue, const DqNicTxBatch *batch, double rate) {
  DqVerbs *self = (DqVerbs *)nic;
  DqVerbsTx *tx = &self->tx[queue];
  DqVerbsPacing *pacing = &tx->pacing;
  if (rate != pacing->rate) {
    set_limit(tx, 0);
    *pacing = (DqVerbsPacing){.rate = rate, .limit = pacing->limit};
  }
  if (rate == 0)
    return NULL;
  if (!dq_verbs_open_tx(self, tx, NULL))
    return "the transmit queue cannot be made";
  pacing->rate = rate;
  for (guint i = 0; i < batch->count; i++) {
    pacing->payload += batch->frames[i].size;
    pacing->wire += MAX(batch->head_size + batch->frames[i].size, LEAST_FRAME) + WIRE_OVERHEAD;
  }
  if ((double)pacing->wire * 8 < pacing->limit * 1e3 * WINDOW)
    return NULL;
  const double need = rate / 1e3 * (double)pacing->wire / (double)MAX(pacing->payload, 1);
  pacing->payload = pacing->wire = 0;
  return meet_need(self, tx, need);
}
