/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The devices, and what they say of themselves. */
#include "rigs/doubles/verbs.h"

#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <unistd.h>

#undef ibv_query_port

GMutex lock;

gboolean lacks(const char *what) {
  return g_getenv("DOUBLE_LACKS") && strstr(g_getenv("DOUBLE_LACKS"), what);
}

gpointer refuse(int number) {
  errno = number;
  return NULL;
}

void write_log(const char *format, ...) {
  if (!g_getenv("DOUBLE_DIR"))
    return;
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autofree char *path = g_build_filename(g_getenv("DOUBLE_DIR"), "log", NULL);
  const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  REQUIRE(dprintf(fd, "%s\n", text) > 0);
  close(fd);
}

gpointer make(struct ibv_context *context, gconstpointer object, gsize size) {
  g_atomic_int_inc(&DEVICE(context)->objects);
  return g_memdup2(object, size);
}

int unmake(struct ibv_context *context, gpointer object) {
  g_atomic_int_add(&DEVICE(context)->objects, -1);
  g_free(object);
  return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  return make(context, &(struct ibv_pd){context}, sizeof(struct ibv_pd));
}

int ibv_dealloc_pd(struct ibv_pd *pd) {
  LOCK;
  for (GList *link = DEVICE(pd->context)->mrs; link; link = link->next)
    REQUIRE(((Mr *)link->data)->mr.pd != pd);
  for (GList *link = DEVICE(pd->context)->qps; link; link = link->next)
    REQUIRE(((Qp *)link->data)->qp.pd != pd);
  return unmake(pd->context, pd);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
  *limits =
      (struct ibv_device_attr){.max_qp_wr = MOST_DEPTH,
                               .max_cqe = MOST_COMPLETIONS,
                               .max_sge = 2,
                               .max_qp_rd_atom = 16,
                               .max_qp_init_rd_atom = 16,
                               .atomic_cap = IBV_ATOMIC_HCA,
                               .device_cap_flags = lacks("checksums") ? 0 : IBV_DEVICE_RAW_IP_CSUM};
  return 0;
}

/* As mlx5_ib_query_device() in drivers/infiniband/hw/mlx5/main.c. */
static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *features, size_t size) {
  *features = (struct ibv_device_attr_ex){.hca_core_clock = COUNTER_KILOHERTZ};
  if (!lacks("rss"))
    features->rss_caps =
        (struct ibv_rss_caps){.supported_qpts = 1 << IBV_QPT_RAW_PACKET,
                              .max_rwq_indirection_tables = 1 << 16,
                              .max_rwq_indirection_table_size = lacks("table") ? 64 : 512,
                              .rx_hash_fields_mask = 0xFF,
                              .rx_hash_function = IBV_RX_HASH_FUNC_TOEPLITZ};
  if (!lacks("pacing"))
    features->packet_pacing_caps =
        (struct ibv_packet_pacing_caps){.qp_rate_limit_min = LEAST_RATE,
                                        .qp_rate_limit_max = MOST_RATE,
                                        .supported_qpts = 1 << IBV_QPT_RAW_PACKET};
  return ibv_query_device(context, &features->orig_attr);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *state,
                      size_t size) {
  state->link_layer = IBV_LINK_LAYER_ETHERNET;
  state->active_mtu = IBV_MTU_4096;
  state->max_msg_sz = 1 << 30;
  return port == 1 ? 0 : EINVAL;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t size) {
  if (lacks("roce"))
    return ENODATA;
  entry->ndev_ifindex = DEVICE(context)->ifindex;
  return 0;
}

/* Every device has one GID, which is 127.0.0.1. */
ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t most, uint32_t flags, size_t size) {
  entries[0] = (struct ibv_gid_entry){.gid.raw = {[10] = 0xFF, 0xFF, 127, 0, 0, 1},
                                      .port_num = 1,
                                      .gid_type = IBV_GID_TYPE_ROCE_V2};
  return 1;
}

struct ibv_device **ibv_get_device_list(int *count) {
  struct if_nameindex *names = if_nameindex();
  GPtrArray *list = g_ptr_array_new();
  for (struct if_nameindex *name = names; name->if_name; name++) {
    struct ibv_device *device = g_new0(struct ibv_device, 1);
    g_snprintf(device->name, sizeof device->name, "fake_%s", name->if_name);
    g_snprintf(device->ibdev_path, sizeof device->ibdev_path, "%s/%s", g_getenv("DOUBLE_DIR"),
               device->name);
    g_ptr_array_add(list, device);
  }
  if_freenameindex(names);
  g_ptr_array_add(list, NULL);
  return (struct ibv_device **)g_ptr_array_free(list, FALSE);
}

void ibv_free_device_list(struct ibv_device **list) {
  g_strfreev((GStrv)list);
}

const char *ibv_get_device_name(struct ibv_device *device) {
  return device->name;
}

struct ibv_context *open_context(const struct ibv_device *named) {
  Device *device = g_new(Device, 1);
  *device = (Device){.verbs = {.query_port = query_port,
                               .query_device_ex = query_device_ex,
                               .query_rt_values = query_clock,
                               .create_cq_ex = create_cq_ex,
                               .create_qp_ex = create_qp_ex,
                               .modify_qp_rate_limit = limit_rate,
                               .create_wq = create_wq,
                               .modify_wq = modify_wq,
                               .destroy_wq = destroy_wq,
                               .create_rwq_ind_table = create_table,
                               .destroy_rwq_ind_table = destroy_table,
                               .ibv_create_flow = create_flow,
                               .ibv_destroy_flow = destroy_flow,
                               .sz = sizeof(struct verbs_context),
                               .context = {.device = &device->device,
                                           .ops = {.poll_cq = poll_cq,
                                                   .req_notify_cq = arm,
                                                   .post_send = post_send,
                                                   .post_recv = post_recv},
                                           .abi_compat = __VERBS_ABI_IS_EXTENDED}},
                     .device = *named,
                     .ifindex = if_nametoindex(named->name + strlen("fake_"))};
  return &device->verbs.context;
}

struct ibv_context *ibv_open_device(struct ibv_device *named) {
  struct ibv_context *context = open_context(named);
  open_wire(DEVICE(context));
  return context;
}

int ibv_close_device(struct ibv_context *context) {
  Device *device = DEVICE(context);
  REQUIRE(device->objects == 0);
  close_wire(device);
  g_free(device);
  return 0;
}
