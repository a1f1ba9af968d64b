/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Queue pairs that pass frames on to work queues, either to one or by a hash to several. */
#include "engines/nic/verbs/verbs.h"

#include <errno.h>

/* dq_rule_queue() takes the hash modulo this, and that modulo the number of queues. */
#define BUCKETS 512
#define PORTS (IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP)
#define IPV4_FIELDS (IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4)
#define IPV6_FIELDS (IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6)

typedef struct {
  guint first, queues;
  guint64 fields;
  struct ibv_rwq_ind_table *table;
  struct ibv_qp *qp;
} HashQp;

gboolean dq_verbs_has_rss(const DqVerbs *self) {
  const struct ibv_rss_caps *caps = &self->features.rss_caps;
  const guint64 fields = IPV4_FIELDS | IPV6_FIELDS | PORTS;
  /* Only on mlx5 can the verdict on checksums be had from a work queue. */
  return self->mlx5.init_obj && ibv_is_qpt_supported(caps->supported_qpts, IBV_QPT_RAW_PACKET) &&
         caps->rx_hash_function & IBV_RX_HASH_FUNC_TOEPLITZ &&
         (caps->rx_hash_fields_mask & fields) == fields;
}

static void free_hash_qp(gpointer data) {
  HashQp *hash = data;
  if (hash->qp)
    ibv_destroy_qp(hash->qp);
  if (hash->table)
    ibv_destroy_rwq_ind_table(hash->table);
  g_free(hash);
}

/* A table as short as the number of queues gives the same choice if that is a power of two. */
static struct ibv_rwq_ind_table *make_table(DqVerbs *self, guint first, guint queues) {
  struct ibv_wq *entries[BUCKETS];
  const guint size = queues & (queues - 1) ? BUCKETS : queues;
  for (guint i = 0; i < size; i++)
    entries[i] = self->rx[(first + i % queues) % self->nic.rx_queues].wq;
  struct ibv_rwq_ind_table_init_attr wanted = {.log_ind_tbl_size = g_bit_storage(size) - 1,
                                               .ind_tbl = entries};
  return ibv_create_rwq_ind_table(self->context, &wanted);
}

static struct ibv_qp *make_qp(DqVerbs *self, const HashQp *hash) {
  guint8 key[DQ_RSS_KEY_SIZE];
  struct ibv_qp_init_attr_ex wanted = {
      .qp_type = IBV_QPT_RAW_PACKET,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
      .pd = self->pd,
      .rwq_ind_tbl = hash->table,
      .rx_hash_conf = {.rx_hash_function = IBV_RX_HASH_FUNC_TOEPLITZ,
                       .rx_hash_key_len = sizeof key,
                       .rx_hash_key = memcpy(key, dq_rss_key, sizeof key),
                       .rx_hash_fields_mask = hash->fields}};
  return ibv_create_qp_ex(self->context, &wanted);
}

struct ibv_qp *dq_verbs_get_hash_qp(DqVerbs *self, guint first, guint queues, guint ethertype) {
  const guint64 addresses = ethertype == DQ_ETHERTYPE_IPV4 ? IPV4_FIELDS : IPV6_FIELDS;
  const guint64 fields = queues == 1 ? 0 : addresses | PORTS;
  if (!self->hash_qps)
    self->hash_qps = g_ptr_array_new_with_free_func(free_hash_qp);
  for (guint i = 0; i < self->hash_qps->len; i++) {
    const HashQp *known = self->hash_qps->pdata[i];
    if (known->first == first && known->queues == queues && known->fields == fields)
      return known->qp;
  }
  HashQp *hash = g_new(HashQp, 1);
  *hash = (HashQp){.first = first, .queues = queues, .fields = fields};
  hash->table = make_table(self, first, queues);
  hash->qp = hash->table ? make_qp(self, hash) : NULL;
  if (hash->qp) {
    g_ptr_array_add(self->hash_qps, hash);
    return hash->qp;
  }
  const int number = errno;
  free_hash_qp(hash);
  errno = number;
  return NULL;
}
