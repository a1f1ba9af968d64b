/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/mr-cache.h"

#include "base/log.h"
#include "net/pinning.h"
#include "rdma/settings.h"

#define SWEEP_INTERVAL (5 * DQ_SECOND)

static guint hash_mr(gconstpointer mr) {
  return g_direct_hash(((const DqMr *)mr)->region);
}

static gboolean is_same_mr(gconstpointer first, gconstpointer second) {
  const DqMr *a = first, *b = second;
  return a->region == b->region && a->access == b->access;
}

static void free_mr(gpointer mr) {
  dq_region_unref(((DqMr *)mr)->region);
  g_free(mr);
}

void dq_mr_cache_init(DqMrCache *self, DqReport *report) {
  *self = (DqMrCache){NULL, report, g_hash_table_new_full(hash_mr, is_same_mr, free_mr, NULL)};
}

void dq_mr_cache_empty(DqMrCache *self) {
  g_hash_table_remove_all(self->mrs);
  self->qp = NULL;
}

void dq_mr_cache_clear(DqMrCache *self) {
  g_clear_pointer(&self->mrs, g_hash_table_unref);
}

static DqStatus do_without_gpu(DqMrCache *self, const DqGpu *gpu) {
  if (!self->lacks_gpu && self->qp->fd < 0)
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Data goes through pinned memory, because a socket cannot read a GPU's.");
  else if (!self->lacks_gpu)
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Data goes through pinned memory, because %s reaches the GPU neither by "
                     "dma-buf nor by peer memory. %s",
                     self->qp->name, dq_nic_gpudirect_remedy(gpu));
  self->lacks_gpu = TRUE;
  dq_report_label(self->report, "io", "staged");
  return DQ_AGAIN;
}

static DqStatus register_mr(DqMrCache *self, DqMr wanted, DqMr **mr, GError **error) {
  const gboolean on_gpu = wanted.region->memory.kind == DQ_MEMORY_DEVICE;
  const int result = on_gpu && self->lacks_gpu ? -1 : self->qp->register_mr(self->qp, &wanted);
  if (result && on_gpu)
    return do_without_gpu(self, wanted.region->memory.gpu);
  if (result) {
    dq_nic_explain_pinning(self->qp->name, wanted.region->size, result, error);
    return DQ_FAILED;
  }
  if (on_gpu)
    dq_report_label(self->report, "io", wanted.way);
  dq_log_debug(self->report, "Registered %zu bytes of %s memory", wanted.region->size,
               dq_memory_name(wanted.region->memory.kind));
  dq_report_add(self->report, DQ_RDMA_REGISTRATIONS, 1);
  dq_region_ref(wanted.region);
  *mr = dq_mr_use(g_memdup2(&wanted, sizeof wanted));
  g_hash_table_add(self->mrs, *mr);
  return DQ_OK;
}

DqStatus dq_mr_cache_get(DqMrCache *self, DqRegion *region, DqAccess access, DqMr **mr,
                         GError **error) {
  const DqMr wanted = {region, access, (guintptr)region->data};
  *mr = g_hash_table_lookup(self->mrs, &wanted);
  if (!*mr)
    return register_mr(self, wanted, mr, error);
  dq_mr_use(*mr);
  return DQ_OK;
}

DqStatus dq_mr_cache_make(DqMrCache *self, DqMemory memory, gsize size, DqAccess access,
                          const guint64 *address, DqMr **mr, GError **error) {
  g_autoptr(DqRegion) region = dq_region_new(memory, size, error);
  *mr = NULL;
  if (!region)
    return DQ_FAILED;
  return register_mr(self, (DqMr){region, access, address ? *address : (guintptr)region->data}, mr,
                     error);
}

static gboolean deregister_if_idle(gpointer data, gpointer value, gpointer qp) {
  DqMr *mr = data;
  const gboolean idle = !mr->users && !mr->is_fresh;
  mr->is_fresh = FALSE;
  if (idle)
    ((DqQueuePair *)qp)->deregister_mr(qp, mr);
  return idle;
}

void dq_mr_cache_sweep(DqMrCache *self, gint64 now) {
  if (now < self->next_sweep)
    return;
  self->next_sweep = now + SWEEP_INTERVAL;
  g_hash_table_foreach_remove(self->mrs, deregister_if_idle, self->qp);
}
