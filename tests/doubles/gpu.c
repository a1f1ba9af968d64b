/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A double of a GPU, for the NIC's double to reach. Preload it. As with a real GPU, the CPU crashes
 * if it touches device memory. All work is done at once, and the only kernel is the one that
 * copies.
 *
 * Device memory starts 512 bytes into a page, as a small allocation of CUDA's can. With
 * GPU_DOUBLE=integrated it says that it shares the host's memory. */
#include "cuda/gpu.h"
#include "base/lock.h"
#include "cuda/kernels.h"
#include "memory/region.h"

#include <sys/mman.h>
#include <unistd.h>

#define MISALIGNMENT 512
#define REFUSED 1

typedef struct {
  guint8 *address; /* Of pages that cannot be touched. */
  guint8 *bytes;
  gsize size;
} Allocation;

static GMutex lock;
static GList *allocations;

static Allocation *find_allocation(const guint8 *address) {
  for (GList *link = allocations; link; link = link->next) {
    Allocation *allocation = link->data;
    if (address >= allocation->address && address < allocation->address + allocation->size)
      return allocation;
  }
  return NULL;
}

/* Where the bytes of that device address are kept. NULL for any other address. */
guint8 *gpu_double_find(gconstpointer address);
guint8 *gpu_double_find(gconstpointer address) {
  DQ_LOCK(&lock);
  const Allocation *allocation = find_allocation(address);
  return allocation ? allocation->bytes + ((const guint8 *)address - allocation->address) : NULL;
}

static gpointer reach(gconstpointer address) {
  guint8 *bytes = gpu_double_find(address);
  return bytes ? bytes : (gpointer)address;
}

static int alloc(DqGpu *gpu, gboolean pinned, gsize size, gpointer *address) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  Allocation allocation = {.size = dq_round_up(size + MISALIGNMENT, getpagesize())};
  allocation.bytes = mmap(NULL, allocation.size, PROT_READ | PROT_WRITE, flags, -1, 0);
  allocation.address = pinned ? NULL : mmap(NULL, allocation.size, PROT_NONE, flags, -1, 0);
  g_assert_true(allocation.bytes != MAP_FAILED && allocation.address != MAP_FAILED);
  *address = pinned ? allocation.bytes : allocation.address + MISALIGNMENT;
  DQ_LOCK(&lock);
  if (!pinned)
    allocations = g_list_prepend(allocations, g_memdup2(&allocation, sizeof allocation));
  return 0;
}

/* Pinned memory stays until the process ends. */
static void free_memory(DqGpu *gpu, gboolean pinned, gpointer address) {
  DQ_LOCK(&lock);
  g_autofree Allocation *allocation = find_allocation(address);
  if (!allocation)
    return;
  allocations = g_list_remove(allocations, allocation);
  munmap(allocation->address, allocation->size);
  munmap(allocation->bytes, allocation->size);
}

/* cuMemGetHandleForAddressRange() takes only whole pages of the host. */
static int export_dmabuf(DqGpu *gpu, gpointer address, gsize size, int *fd) {
  if (((guintptr)address | size) % getpagesize() != 0)
    return REFUSED;
  *fd = memfd_create("dmabuf", MFD_CLOEXEC);
  return ftruncate(*fd, (off_t)size);
}

static int copy(DqGpu *gpu, gpointer queue, gpointer to, gconstpointer from, gsize size) {
  memcpy(reach(to), reach(from), size);
  return 0;
}

static int download(DqGpu *gpu, gpointer to, gconstpointer from, gsize size) {
  return copy(gpu, NULL, to, from, size);
}

static int find_kernel(DqGpu *gpu, const char *name, gpointer *kernel) {
  *kernel = gpu;
  return g_str_equal(name, "dq_copy") ? 0 : REFUSED;
}

static int launch(DqGpu *gpu, gpointer queue, gpointer kernel, guint blocks, gpointer argument) {
  const DqMoveLaunch *moves = argument;
  for (guint i = 0; i < moves->total / moves->chunks; i++) {
    g_assert_nonnull(moves->moves[i].from);
    copy(gpu, queue, moves->moves[i].to, moves->moves[i].from, moves->out_size);
  }
  return 0;
}

static const char *describe(int result) {
  return "the double refuses";
}

static gsize available(DqGpu *gpu) {
  return DQ_GIB;
}

static int queue_new(DqGpu *gpu, gpointer *queue) {
  *queue = gpu;
  return 0;
}

static int event_record(DqGpu *gpu, gpointer queue, gboolean timed, gpointer *event) {
  *event = gpu;
  return 0;
}

static int finish(DqGpu *gpu) {
  return 0;
}

static int event_wait(DqGpu *gpu, gpointer event) {
  return 0;
}

static int queue_wait(DqGpu *gpu, gpointer queue, gpointer event) {
  return 0;
}

static void free_handle(DqGpu *gpu, gpointer handle) {
}

static void switch_context(DqGpu *gpu) {
}

DqGpu *dq_gpu_get(guint ordinal, GError **error) {
  static const DqGpuOps ops = {.describe = describe,
                               .enter = switch_context,
                               .leave = switch_context,
                               .alloc = alloc,
                               .free = free_memory,
                               .available = available,
                               .export_dmabuf = export_dmabuf,
                               .flush_rdma = finish,
                               .download = download,
                               .finish = finish,
                               .queue_new = queue_new,
                               .queue_free = free_handle,
                               .queue_wait = queue_wait,
                               .copy = copy,
                               .find_kernel = find_kernel,
                               .launch = launch,
                               .event_record = event_record,
                               .event_ask = event_wait,
                               .event_wait = event_wait,
                               .event_free = free_handle};
  static DqGpu discrete = {.ops = &ops, .numa_node = -1, .name = "double"};
  static DqGpu integrated = {.ops = &ops, .numa_node = -1, .name = "double", .is_integrated = TRUE};
  return g_strcmp0(g_getenv("GPU_DOUBLE"), "integrated") == 0 ? &integrated : &discrete;
}
