/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The memory that the double may reach, and its DMA. */
#include "double.h"

#include "base/lock.h"
#include "gpu/stream.h"

#include <rte_errno.h>
#include <unistd.h>

/* A registration of mlx5, or a mapping in the IOMMU. */
typedef struct {
  const Port *port;               /* NULL: it is VFIO's, which all its devices share. */
  const struct rte_mempool *pool; /* That mlx5 made it for, or NULL. */
  guint8 *start;
  gsize size;
  gboolean is_on_device;
} Range;

static GMutex lock;
static GList *ranges;
static GList *receiving; /* The pools in the rings of ports behind VFIO. */
static _Thread_local const struct rte_mempool *registering;

/* The kernel refuses to read what the CPU cannot. */
gboolean is_on_device(const void *address) {
  int ends[2];
  if (pipe(ends) != 0)
    g_error("The double cannot make a pipe: %s.", g_strerror(errno));
  const gboolean is_unreadable = write(ends[1], address, 1) < 0;
  close(ends[0]);
  close(ends[1]);
  return is_unreadable;
}

static gboolean exists(const guint8 *address, gboolean may_be_on_device) {
  guint8 byte;
  if (!is_on_device(address))
    return TRUE;
  DqGpu *gpu = may_be_on_device ? dq_gpu_get(0, NULL) : NULL;
  return gpu && dq_gpu_download(gpu, &byte, address, 1, NULL);
}

/* linux/mlx5_common_verbs.c, mlx5_common_verbs_reg_mr(): it is a plain ibv_reg_mr(), which needs
 * nvidia-peermem for device memory. VFIO cannot map that at all. */
static Range *add_range(const Port *port, guint8 *start, gsize size) {
  const gboolean has_peermem = port->is_mlx5 && !has_flag(port, "no-peermem");
  if (!exists(start, has_peermem) || !exists(start + size - 1, has_peermem))
    return NULL;
  const Range range = {.port = port->is_mlx5 ? port : NULL,
                       .pool = registering,
                       .start = start,
                       .size = size,
                       .is_on_device = is_on_device(start)};
  DQ_LOCK(&lock);
  ranges = g_list_prepend(ranges, g_memdup2(&range, sizeof range));
  return ranges->data;
}

static void remove_range(Range *range) {
  DQ_LOCK(&lock);
  ranges = g_list_remove(ranges, range);
  g_free(range);
}

static gboolean holds(const Range *range, const guint8 *address) {
  return address >= range->start && address < range->start + range->size;
}

static Range *find_range(const Port *port, const struct rte_mempool *pool, const guint8 *address) {
  DQ_LOCK(&lock);
  for (GList *link = ranges; link; link = link->next) {
    Range *range = link->data;
    if (range->port == (port->is_mlx5 ? port : NULL) && range->pool == pool &&
        holds(range, address))
      return range;
  }
  return NULL;
}

/* mlx5_common.c, mlx5_common_dev_dma_map(), and for ice, vfio_type1_dma_mem_map() in
 * lib/eal/linux/eal_vfio.c, which skips what is mapped already. */
int map_memory(PciDevice *device, void *address, guint64 iova, size_t size) {
  const Port *port = find_port(device);
  const gboolean is_whole_pages = ((guintptr)address | size) % getpagesize() == 0;
  if (!port->is_mlx5 && find_range(port, NULL, address))
    return 0;
  if ((port->is_mlx5 || is_whole_pages) && add_range(port, address, size))
    return 0;
  rte_errno = EINVAL;
  return -1;
}

static void check_unused(struct rte_mempool *pool, void *range, void *object, guint index) {
  if (index == 0 && holds(range, ((struct rte_mbuf *)object)->buf_addr))
    g_critical("Memory is unmapped while another port receives into it.");
}

int unmap_memory(PciDevice *device, void *address, guint64 iova, size_t size) {
  const Port *port = find_port(device);
  Range *range = find_range(port, NULL, address);
  if (!range) {
    g_critical("Memory is unmapped that is not mapped.");
    return -1;
  }
  for (GList *link = receiving; link && !port->is_mlx5; link = link->next)
    rte_mempool_obj_iter(link->data, check_unused, range);
  remove_range(range);
  return 0;
}

static int record_registration(void *port, void *address, size_t size, Mlx5Region *region) {
  *region =
      (Mlx5Region){.address = address, .size = size, .object = add_range(port, address, size)};
  return region->object ? 0 : -1;
}

static void forget_registration(Mlx5Region *region) {
  if (region->object)
    remove_range(region->object);
}

static gboolean is_pinned(struct rte_mempool *pool) {
  return (rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF) != 0;
}

/* mlx5_common_mr.c, mlx5_mr_mb2mr_bh(): the key is chosen by where a buffer starts, among its
 * pool's registrations unless the buffer was attached. VFIO maps DPDK's own memory by itself. */
static gboolean reaches(const Port *port, struct rte_mbuf *buffer, gboolean *on_device) {
  const gboolean is_attached = RTE_MBUF_HAS_EXTBUF(buffer) && !is_pinned(buffer->pool);
  *on_device = FALSE;
  if (!port->is_mlx5 && !is_attached && !is_pinned(buffer->pool))
    return TRUE;
  const guint8 *start = buffer->buf_addr;
  const Range *range = find_range(port, port->is_mlx5 && !is_attached ? buffer->pool : NULL, start);
  *on_device = range && range->is_on_device;
  return range && holds(range, start + buffer->buf_len - 1);
}

typedef struct {
  const Port *port;
  guint unreached;
} Census;

static void count_unreached(struct rte_mempool *pool, void *data, void *object, guint index) {
  Census *census = data;
  census->unreached += !reaches(census->port, object, &(gboolean){0});
}

/* mlx5_trigger.c, mlx5_rxq_mempool_register(). */
gboolean register_pool(Port *port, struct rte_mempool *pool) {
  Census census = {.port = port};
  if (g_ptr_array_find(port->pools, pool, NULL))
    return TRUE;
  port->mlx5->domain = port;
  port->mlx5->register_memory = record_registration;
  port->mlx5->deregister_memory = forget_registration;
  registering = pool;
  const int result =
      port->is_mlx5 ? mlx5_mr_mempool_register(port->mlx5, pool, is_pinned(pool)) : 0;
  registering = NULL;
  if (result != 0)
    return FALSE;
  g_ptr_array_add(port->pools, pool);
  if (!port->is_mlx5 && is_pinned(pool))
    receiving = g_list_prepend(receiving, pool);
  rte_mempool_obj_iter(pool, count_unreached, &census);
  if (census.unreached)
    g_critical("%u of %u buffers reach past their registration.", census.unreached, pool->size);
  return census.unreached == 0;
}

void unregister_pools(Port *port) {
  while (port->pools->len) {
    struct rte_mempool *pool = g_ptr_array_steal_index_fast(port->pools, 0);
    receiving = g_list_remove(receiving, pool);
    if (port->is_mlx5)
      mlx5_mr_mempool_unregister(port->mlx5, pool);
  }
}

static void transfer(Port *port, struct rte_mbuf *buffer, guint8 *to, const guint8 *from) {
  gboolean on_device;
  if (!reaches(port, buffer, &on_device) || buffer->data_off + buffer->data_len > buffer->buf_len) {
    g_critical("The NIC faults on memory that is not registered.");
  } else if (on_device) {
    DqGpu *gpu = dq_gpu_get(0, NULL);
    /* On CUDA's default stream. */
    if (gpu->ops->copy(gpu, NULL, to, from, buffer->data_len) != 0 || gpu->ops->finish(gpu) != 0)
      g_critical("The NIC faults on device memory.");
  } else {
    memcpy(to, from, buffer->data_len);
  }
}

void dma_write(Port *port, struct rte_mbuf *buffer, const guint8 *from) {
  transfer(port, buffer, rte_pktmbuf_mtod(buffer, guint8 *), from);
}

void dma_read(Port *port, struct rte_mbuf *buffer, guint8 *to) {
  transfer(port, buffer, to, rte_pktmbuf_mtod(buffer, guint8 *));
}
