/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Letting a PCI device reach memory that is not DPDK's own. */
#include "engines/nic/dpdk/dpdk.h"

#include "base/lock.h"

#define MOST_REGIONS 64

/* DPDK must know of the memory, once for the process, before any device can map it. */
static GMutex registry_lock;
static GArray *declared; /* Of Pages, once for each device that uses them. */
/* Devices behind VFIO share one mapping. This has the DqRegion once for each of them. */
static GSList *shared;

typedef struct {
  guint8 *start;
  gsize size;
} Pages;

/* Small regions can have the same. */
static Pages pages_around(const DqRegion *region) {
  const gsize before = (guintptr)region->data % DQ_DPDK_PAGE;
  return (Pages){.start = region->data - before,
                 .size = dq_round_up(before + region->size, DQ_DPDK_PAGE)};
}

static int find_declared(Pages pages) {
  for (guint i = 0; i < declared->len; i++) {
    const Pages *other = &g_array_index(declared, Pages, i);
    if (other->start == pages.start && other->size == pages.size)
      return (int)i;
  }
  return -1;
}

static gboolean declare(Pages pages) {
  declared = declared ? declared : g_array_new(FALSE, FALSE, sizeof(Pages));
  if (find_declared(pages) < 0 &&
      rte_extmem_register(pages.start, pages.size, NULL, 0, DQ_DPDK_PAGE) != 0)
    return FALSE;
  g_array_append_val(declared, pages);
  return TRUE;
}

static void undeclare(Pages pages) {
  g_array_remove_index_fast(declared, find_declared(pages));
  if (find_declared(pages) < 0)
    rte_extmem_unregister(pages.start, pages.size);
}

static gboolean is_mapped_by_another(const DqDpdk *self, const DqRegion *region) {
  return !dq_dpdk_is_mlx5(self) && g_slist_find(shared, region);
}

/* Only the region itself is mapped, since the rest of its first and last pages may not exist. */
static gboolean map_region(DqDpdk *self, DqRegion *region) {
  DQ_LOCK(&registry_lock);
  if (!dq_dpdk_takes_addresses(self) || !declare(pages_around(region)))
    return FALSE;
  if (!is_mapped_by_another(self, region) &&
      rte_dev_dma_map(self->info.device, region->data, (guintptr)region->data, region->size) != 0) {
    undeclare(pages_around(region));
    return FALSE;
  }
  if (!dq_dpdk_is_mlx5(self))
    shared = g_slist_prepend(shared, region);
  return TRUE;
}

static void unmap_region(DqDpdk *self, DqRegion *region) {
  DQ_LOCK(&registry_lock);
  if (!dq_dpdk_is_mlx5(self))
    shared = g_slist_remove(shared, region);
  if (!is_mapped_by_another(self, region))
    rte_dev_dma_unmap(self->info.device, region->data, (guintptr)region->data, region->size);
  undeclare(pages_around(region));
}

/* mlx5 has the kernel register memory by its virtual address, so it needs no IOMMU. */
gboolean dq_dpdk_takes_addresses(const DqDpdk *self) {
  return !self->is_pci || dq_dpdk_is_mlx5(self) || rte_eal_iova_mode() == RTE_IOVA_VA;
}

/* A virtual device is the CPU, which reaches all host memory and no other. */
gboolean dq_dpdk_attach(DqDpdk *self, DqRegion *region) {
  gpointer attached;
  if (!self->is_pci)
    return region->memory.kind != DQ_MEMORY_DEVICE;
  DQ_LOCK(&self->regions_lock);
  if (g_hash_table_lookup_extended(self->regions, region, NULL, &attached))
    return attached != NULL;
  if (g_hash_table_size(self->regions) == MOST_REGIONS)
    return FALSE;
  attached = map_region(self, region) ? region : NULL;
  g_hash_table_insert(self->regions, dq_region_ref(region), attached);
  return attached != NULL;
}

void dq_dpdk_detach_all(DqDpdk *self) {
  GHashTableIter all;
  DqRegion *region;
  g_hash_table_iter_init(&all, self->regions);
  while (g_hash_table_iter_next(&all, NULL, (gpointer *)&region))
    if (region)
      unmap_region(self, region);
  g_hash_table_remove_all(self->regions);
}
