/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Registering memory with an RDMA device, for the modules that link libibverbs. */
#pragma once

#include "memory/region.h"

#include <infiniband/verbs.h>
#include <unistd.h>

/* A dma-buf is made of whole pages of the host, and device memory may start inside one. */
static inline struct ibv_mr *dq_verbs_register_dmabuf(struct ibv_pd *pd, const DqRegion *region,
                                                      guint64 address, int access) {
  DqGpu *gpu = region->memory.gpu;
  const gsize page = getpagesize(), offset = (guintptr)region->data % page;
  const gsize size = dq_round_up(offset + region->size, page);
  int fd;
  if (gpu->ops->export_dmabuf(gpu, region->data - offset, size, &fd) != 0)
    return NULL;
  struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, offset, region->size, address, fd, access);
  close(fd);
  return mr;
}

/* The device will know @region's first byte as @address. Device memory goes by dma-buf or else by
 * peer memory, and @way names which. */
static inline struct ibv_mr *dq_verbs_register_at(struct ibv_pd *pd, const DqRegion *region,
                                                  guint64 address, int access, const char **way) {
  access |= IBV_ACCESS_LOCAL_WRITE;
  struct ibv_mr *mr = region->memory.kind == DQ_MEMORY_DEVICE
                          ? dq_verbs_register_dmabuf(pd, region, address, access)
                          : NULL;
  *way = mr ? "dma-buf" : "peer-memory";
  return mr ? mr : ibv_reg_mr_iova2(pd, region->data, region->size, address, access);
}
