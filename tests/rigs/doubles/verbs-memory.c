/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Memory regions, and the NIC's reads and writes. */
#include "rigs/doubles/verbs.h"

#include <dlfcn.h>
#include <unistd.h>

#undef ibv_reg_mr

static gpointer cuda(const char *name) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  static __thread void *context;
  if (library && !context &&
      ((int (*)(void **, int))dlsym(library, "cuDevicePrimaryCtxRetain"))(&context, 0) == 0)
    ((int (*)(void *))dlsym(library, "cuCtxSetCurrent"))(context);
  return library ? dlsym(library, name) : NULL;
}

/* Where the double of a GPU keeps the bytes at @address, or NULL. */
static guint8 *find_in_gpu_double(gconstpointer address) {
  guint8 *(*find)(gconstpointer) = dlsym(RTLD_DEFAULT, "gpu_double_find");
  return find ? find(address) : NULL;
}

static gboolean is_on_device(void *address) {
  int (*ask)(guint *, int, void *) = cuda("cuPointerGetAttribute");
  guint type = 0;
  return find_in_gpu_double(address) || (ask && ask(&type, 2, address) == 0 && type == 2);
}

void dma(struct ibv_pd *pd, const struct ibv_sge *part, guint8 *bytes, gsize size, int access) {
  const gboolean in = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  Mr *mr = NULL;
  for (GList *link = DEVICE(pd->context)->mrs; link; link = link->next)
    mr = ((Mr *)link->data)->mr.lkey == part->lkey ? link->data : mr;
  REQUIRE(mr && mr->mr.pd == pd && (mr->access & access) == access && part->length &&
          part->addr >= mr->iova && part->addr + part->length <= mr->iova + mr->mr.length);
  guint8 *at = (guint8 *)mr->mr.addr + (part->addr - mr->iova);
  guint8 *reachable = mr->on_device ? find_in_gpu_double(at) : at;
  if (reachable)
    memcpy(in ? reachable : bytes, in ? bytes : reachable, size);
  else if (size)
    REQUIRE(((int (*)(void *, void *, gsize))cuda("cuMemcpy"))(in ? at : bytes, in ? bytes : at,
                                                               size) == 0 &&
            ((int (*)(void *))cuda("cuStreamSynchronize"))(NULL) == 0);
}

/* Ordering is strict unless it is asked to be relaxed: set_mkc_access_pd_addr_fields() in
 * drivers/infiniband/hw/mlx5/mr.c. */
static struct ibv_mr *add_mr(Mr wanted) {
  static guint keys = 100;
  struct ibv_context *context = wanted.mr.context = wanted.mr.pd->context;
  LOCK;
  REQUIRE(wanted.access & IBV_ACCESS_LOCAL_WRITE);
  wanted.mr.lkey = wanted.mr.rkey = keys++;
  Mr *mr = make(context, &wanted, sizeof wanted);
  DEVICE(context)->mrs = g_list_prepend(DEVICE(context)->mrs, mr);
  write_log("region %s %zu", mr->access & IBV_ACCESS_RELAXED_ORDERING ? "relaxed" : "strict",
            mr->mr.length);
  return &mr->mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                                unsigned access) {
  const gboolean on_device = is_on_device(address);
  if (lacks(on_device ? "peermem" : "memlock"))
    return refuse(on_device ? EFAULT : ENOMEM);
  return add_mr((Mr){.mr = {.pd = pd, .addr = address, .length = size},
                     .iova = iova,
                     .on_device = on_device,
                     .access = (int)access});
}

/* The offsets within a page must agree: the handler of UVERBS_METHOD_REG_DMABUF_MR in
 * drivers/infiniband/core/uverbs_std_types_mr.c. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t size, uint64_t iova,
                                 int fd, int access) {
  g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd),
                  *name = g_file_read_link(path, NULL);
  REQUIRE(strstr(name, "dmabuf") && lseek(fd, 0, SEEK_END) >= (off_t)(offset + size) &&
          (iova - offset) % getpagesize() == 0);
  if (lacks("dmabuf"))
    return refuse(EOPNOTSUPP);
  return add_mr((Mr){.mr = {.pd = pd, .addr = (void *)iova, .length = size},
                     .iova = iova,
                     .on_device = TRUE,
                     .access = access});
}

int ibv_dereg_mr(struct ibv_mr *mr) {
  LOCK;
  DEVICE(mr->context)->mrs = g_list_remove(DEVICE(mr->context)->mrs, mr);
  return unmake(mr->context, mr);
}
