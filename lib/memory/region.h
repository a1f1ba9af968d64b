/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Large allocations, of each kind of memory. */
#pragma once

#include "gpu/gpu.h"

#define DQ_MIB ((gsize)1 << 20)
#define DQ_GIB ((gsize)1 << 30)

typedef enum {
  DQ_MEMORY_AUTO, /* Only in settings: the element chooses. */
  DQ_MEMORY_HOST,
  DQ_MEMORY_HUGE,
  DQ_MEMORY_PINNED, /* The CPU and every GPU reach it, at one address. */
  DQ_MEMORY_DEVICE,
} DqMemoryKind;

typedef struct DqRegion DqRegion;

typedef struct {
  DqMemoryKind kind;
  int node;   /* The NUMA node to prefer. -1: the GPU's, or else the calling thread's. */
  DqGpu *gpu; /* For pinned and device memory. */
  /* Optional, and lent: host memory that a NIC sends from. Regions are cut from it while it lasts.
   */
  DqRegion *within;
} DqMemory;

#define DQ_HOST_MEMORY ((DqMemory){DQ_MEMORY_HOST, -1, NULL})

struct DqRegion {
  DqMemory memory;
  guint8 *data; /* Page-aligned on the host, 256-byte aligned on a GPU. */
  gsize size;   /* Rounded up to whole pages. */
  gsize cut;    /* Atomic: the bytes that are taken, if others are cut from it. */
};

const char *dq_memory_name(DqMemoryKind kind);

static inline gsize dq_round_up(gsize size, gsize unit) {
  return (size + unit - 1) / unit * unit;
}

static inline gboolean dq_region_holds(const DqRegion *region, const guint8 *address) {
  return address >= region->data && address < region->data + region->size;
}

/* Returns when the bytes are there. @region holds @from, or is NULL for any host memory. */
static inline gboolean dq_copy_to_host(const DqRegion *region, guint8 *to, const guint8 *from,
                                       gsize size, GError **error) {
  if (region && region->memory.kind == DQ_MEMORY_DEVICE)
    return dq_gpu_download(region->memory.gpu, to, from, size, error);
  memcpy(to, from, size);
  return TRUE;
}

DqRegion *dq_region_new(DqMemory memory, gsize size, GError **error);
DqRegion *dq_region_ref(DqRegion *region);
void dq_region_unref(DqRegion *region);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqRegion, dq_region_unref)
