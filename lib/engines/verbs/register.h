/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Registering memory with an RDMA device, for the modules that link libibverbs. */
#pragma once

#include "memory/region.h"

#include <infiniband/verbs.h>
#include <unistd.h>

/* The device will know @region's first byte as @address. Device memory goes by dma-buf or else by
 * peer memory, and @way names which. */
static inline struct ibv_mr *dq_verbs_register_at(struct ibv_pd *pd, const DqRegion *region,
                                                  guint64 address, int access, const char **way) {
  DqGpu *gpu = region->memory.gpu;
  struct ibv_mr *mr = NULL;
  int fd;
  access |= IBV_ACCESS_LOCAL_WRITE;
  if (region->memory.kind == DQ_MEMORY_DEVICE &&
      gpu->ops->export_dmabuf(gpu, region->data, region->size, &fd) == 0) {
    mr = ibv_reg_dmabuf_mr(pd, 0, region->size, address, fd, access);
    close(fd);
  }
  *way = mr ? "dma-buf" : "peer-memory";
  return mr ? mr : ibv_reg_mr_iova2(pd, region->data, region->size, address, access);
}
