/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "memory/region.h"

#include <errno.h>
#include <linux/mman.h>
#include <numaif.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * DQ_MIB)
#define HUGE_PAGES "/sys/kernel/mm/hugepages/hugepages-2048kB"
#define NODE_BITS 1024

typedef struct {
  unsigned long words[NODE_BITS / 64];
} NodeMask;

const char *dq_memory_name(DqMemoryKind kind) {
  static const char *const names[] = {"auto", "host", "huge", "pinned", "device"};
  return names[kind];
}

static NodeMask mask_of(int node) {
  NodeMask mask = {0};
  mask.words[node / 64] = 1UL << (node % 64);
  return mask;
}

static gboolean explain_huge_pages(gsize size, const char *reason, GError **error) {
  g_autofree char *unused = NULL;
  g_file_get_contents(HUGE_PAGES "/free_hugepages", &unused, NULL, NULL);
  return dq_fail(error, DQ_ERROR_NO_SPACE,
                 "memory=huge needs %zu pages of 2 MiB and %s are free: %s. Raise " HUGE_PAGES
                 "/nr_hugepages, lower pool-size, or set memory=host.",
                 size / HUGE_PAGE, unused ? g_strstrip(unused) : "0", reason);
}

static gboolean map_host(DqRegion *region, GError **error) {
  gboolean huge = region->memory.kind == DQ_MEMORY_HUGE;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | (huge ? MAP_HUGETLB | MAP_HUGE_2MB : 0);
  region->data = mmap(NULL, region->size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (region->data == MAP_FAILED && huge)
    return explain_huge_pages(region->size, g_strerror(errno), error);
  if (region->data == MAP_FAILED)
    return dq_fail(error, DQ_ERROR_NO_SPACE,
                   "Cannot allocate %zu MiB of host memory: %s. Use smaller frames, or lower "
                   "window or pool-size.",
                   region->size / DQ_MIB, g_strerror(errno));

  /* A fork during direct I/O would leave the device with the child's copy of a page. */
  madvise(region->data, region->size, MADV_DONTFORK);
  if (!huge)
    madvise(region->data, region->size, MADV_HUGEPAGE);
  if (region->memory.node >= 0) {
    NodeMask mask = mask_of(region->memory.node);
    mbind(region->data, region->size, MPOL_PREFERRED, mask.words, NODE_BITS, 0);
  }
  return TRUE;
}

/* The driver takes pinned pages by the calling thread's policy. */
static int alloc_pinned(DqRegion *region) {
  DqGpu *gpu = region->memory.gpu;
  int node = region->memory.node >= 0 ? region->memory.node : gpu->numa_node, mode = 0;
  NodeMask before = {0}, mask = mask_of(MAX(node, 0));
  gboolean steered = node >= 0 && get_mempolicy(&mode, before.words, NODE_BITS, NULL, 0) == 0 &&
                     set_mempolicy(MPOL_PREFERRED, mask.words, NODE_BITS) == 0;
  int result = gpu->ops->alloc(gpu, TRUE, region->size, (gpointer *)&region->data);
  if (steered)
    set_mempolicy(mode, before.words, NODE_BITS);
  return result;
}

static gboolean alloc_cuda(DqRegion *region, GError **error) {
  DqGpu *gpu = region->memory.gpu;
  int result = region->memory.kind == DQ_MEMORY_PINNED
                   ? alloc_pinned(region)
                   : gpu->ops->alloc(gpu, FALSE, region->size, (gpointer *)&region->data);
  return result == 0 ||
         dq_fail(error, DQ_ERROR_NO_SPACE,
                 "Cannot allocate %zu MiB of %s memory for GPU %u, which has %zu MiB free: %s. Use "
                 "smaller frames, or lower window or pool-size.",
                 region->size / DQ_MIB, dq_memory_name(region->memory.kind), gpu->ordinal,
                 gpu->ops->available(gpu) / DQ_MIB, gpu->ops->describe(result));
}

static gboolean is_cuda(DqMemoryKind kind) {
  return kind == DQ_MEMORY_PINNED || kind == DQ_MEMORY_DEVICE;
}

static gboolean cut_out(DqRegion *region) {
  DqRegion *whole = g_steal_pointer(&region->memory.within);
  if (!whole || region->size > whole->size / 2)
    return FALSE;
  gsize start = g_atomic_pointer_add(&whole->cut, region->size);
  if (start + region->size > whole->size)
    return FALSE;
  region->data = whole->data + start;
  region->memory.within = dq_region_ref(whole);
  return TRUE;
}

DqRegion *dq_region_new(DqMemory memory, gsize size, GError **error) {
  gsize page = memory.kind == DQ_MEMORY_HUGE ? HUGE_PAGE : (gsize)getpagesize();
  DqRegion region = {.memory = memory, .size = dq_round_up(MAX(size, 1), page)};
  if (!cut_out(&region) &&
      !(is_cuda(memory.kind) ? alloc_cuda(&region, error) : map_host(&region, error)))
    return NULL;
  return g_atomic_rc_box_dup(sizeof region, &region);
}

DqRegion *dq_region_ref(DqRegion *region) {
  return g_atomic_rc_box_acquire(region);
}

static void clear_region(gpointer data) {
  DqRegion *region = data;
  DqMemory memory = region->memory;
  if (memory.within)
    dq_region_unref(memory.within);
  else if (is_cuda(memory.kind))
    memory.gpu->ops->free(memory.gpu, memory.kind == DQ_MEMORY_PINNED, region->data);
  else
    munmap(region->data, region->size);
}

void dq_region_unref(DqRegion *region) {
  g_atomic_rc_box_release_full(region, clear_region);
}
