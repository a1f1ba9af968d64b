/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finding, starting and closing a device, and registering memory with it. */
#include "engines/nic/verbs/verbs.h"

#include "base/sysfs.h"
#include "net/verbs/register.h"

#include <errno.h>
#include <net/if.h>

gboolean dq_verbs_fail(const DqVerbs *self, const char *action, int number, GError **error) {
  const char *remedy =
      number == EPERM || number == EACCES
          ? "Run as root, or: setcap cap_net_raw,cap_ipc_lock+ep PROGRAM"
      : number == ENOMEM
          ? "Run `ulimit -l unlimited`, or lower pool-size"
          : "Raw packets need a NIC such as a ConnectX; on others, use xdp:// or dpdk://";
  return dq_fail(error, dq_error_from_errno(number, DQ_ERROR_FAILED),
                 "Cannot %s on verbs://%s: %s. %s.", action, self->name, g_strerror(number),
                 remedy);
}

/* A frame is read only after its completion, which relaxed ordering does not let come early. */
struct ibv_mr *dq_verbs_register(DqVerbs *self, const DqRegion *region, const char **way) {
  return dq_verbs_register_at(self->pd, region, (guintptr)region->data, IBV_ACCESS_RELAXED_ORDERING,
                              way);
}

gboolean dq_verbs_make_memory(DqVerbs *self, DqMemory kind, gsize size, DqVerbsMemory *memory,
                              GError **error) {
  memory->region = dq_region_new(kind, size, error);
  if (memory->region)
    memory->mr = dq_verbs_register(self, memory->region, &(const char *){0});
  return memory->region && (memory->mr || dq_nic_explain_pinning(self->name, size, errno, error));
}

struct ibv_qp *dq_verbs_make_qp(DqVerbs *self, struct ibv_cq *cq, struct ibv_qp_cap capacity) {
  static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};
  struct ibv_qp_init_attr wanted = {
      .send_cq = cq, .recv_cq = cq, .cap = capacity, .qp_type = IBV_QPT_RAW_PACKET};
  struct ibv_qp *qp = ibv_create_qp(self->pd, &wanted);
  int result = qp ? 0 : errno;
  for (guint i = 0; i < (capacity.max_send_wr ? 3 : 2) && qp && result == 0; i++)
    result = ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = states[i], .port_num = self->port},
                           IBV_QP_STATE | (i == 0 ? IBV_QP_PORT : 0));
  if (qp && result == 0)
    return qp;
  if (qp)
    ibv_destroy_qp(qp);
  errno = result;
  return NULL;
}

/* Where the NIC cannot reach the GPU, packets go through host memory. */
static gboolean make_device_slots(DqVerbs *self, const DqNicPlan *plan, gsize size,
                                  GError **error) {
  const char *way = NULL;
  if (self->nic.split) {
    self->slots.region = dq_region_new(plan->memory, dq_round_up(size, 2 * DQ_MIB), error);
    if (!self->slots.region)
      return FALSE;
    self->slots.mr = dq_verbs_register(self, self->slots.region, &way);
  }
  if (self->slots.mr) {
    dq_report_label(plan->report, "mode", way);
    return TRUE;
  }
  dq_report_notice(
      plan->report, DQ_NOTICE_INFO,
      "Packets go through pinned memory, because verbs://%s reaches the GPU neither by "
      "dma-buf nor by peer memory. %s",
      self->name, dq_nic_gpudirect_remedy(plan->memory.gpu));
  g_clear_pointer(&self->slots.region, dq_region_unref);
  self->nic.split = 0;
  self->nic.memory = DQ_HOST_MEMORY;
  return TRUE;
}

static gboolean make_slots(DqVerbs *self, const DqNicPlan *plan, gsize count, GError **error) {
  DqNic *nic = &self->nic;
  nic->memory = plan->memory;
  nic->split = self->limits.max_sge > 1 && plan->split < self->slot_size ? plan->split : 0;
  if (plan->memory.kind == DQ_MEMORY_DEVICE &&
      !make_device_slots(self, plan, count * self->buffer_size, error))
    return FALSE;
  if (!self->slots.region &&
      !dq_verbs_make_memory(self, nic->memory, count * self->buffer_size, &self->slots, error))
    return FALSE;
  nic->region = self->slots.region;
  DqMemory near = nic->memory;
  near.kind = near.kind == DQ_MEMORY_DEVICE ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST;
  /* Fields are read a word at a time. */
  self->head_size = dq_round_up(nic->split + sizeof(guint64), 64);
  return !nic->split ||
         dq_verbs_make_memory(self, near, count * self->head_size, &self->heads, error);
}

static gboolean start(DqNic *nic, const DqNicPlan *plan, GError **error) {
  DqVerbs *self = (DqVerbs *)nic;
  dq_nic_follow_interface(nic, plan);
  nic->rx_queues = plan->queues;
  nic->tx_queues = DQ_VERBS_TX_QUEUES;
  nic->checksums = (self->limits.device_cap_flags & IBV_DEVICE_RAW_IP_CSUM) != 0;
  nic->verifies = nic->checksums && plan->verify_checksums;
  nic->least_head = DQ_VERBS_INLINE_HEADER;
  nic->diverts_blindly = plan->offload != DQ_OFFLOAD_OFF;
  self->offload = plan->offload;
  self->slot_size = dq_round_up(nic->mtu + DQ_FRAME_OVERHEAD, 128);

  self->pd = ibv_alloc_pd(self->context);
  if (!self->pd)
    return dq_verbs_fail(self, "make a protection domain", errno, error);
  if (!plan->queues)
    return TRUE;
  dq_verbs_watch_drops(self);
  if (plan->offload != DQ_OFFLOAD_OFF)
    dq_nic_mention_fragments(plan->report);
  if (!dq_verbs_open_queues(self, plan, error) ||
      !make_slots(self, plan, (gsize)self->buffers * nic->rx_queues, error))
    return FALSE;
  if (self->kind == DQ_VERBS_STRIDING) {
    self->ops.release = dq_striding_release;
    self->ops.can_lend = dq_striding_can_lend;
  }
  for (guint queue = 0; queue < nic->rx_queues; queue++)
    if (!dq_verbs_refill(self, &self->rx[queue], error))
      return FALSE;
  return TRUE;
}

static int descriptor(DqNic *nic, guint queue) {
  return ((DqVerbs *)nic)->rx[queue].channel->fd;
}

static void stop(DqNic *nic) {
  DqVerbs *self = (DqVerbs *)nic;
  dq_verbs_unwatch_drops(self);
  g_clear_pointer(&self->flows, g_ptr_array_unref);
  dq_verbs_close_queues(self);
  for (guint i = 0; i < DQ_VERBS_TX_QUEUES; i++)
    dq_verbs_close_tx(&self->tx[i]);
  if (self->slots.mr)
    ibv_dereg_mr(self->slots.mr);
  if (self->heads.mr)
    ibv_dereg_mr(self->heads.mr);
  if (self->pd)
    ibv_dealloc_pd(self->pd);
  if (self->context)
    ibv_close_device(self->context);
}

static void free_verbs(DqNic *nic) {
  DqVerbs *self = (DqVerbs *)nic;
  g_clear_pointer(&self->slots.region, dq_region_unref);
  g_clear_pointer(&self->heads.region, dq_region_unref);
  g_free(self->drops_path);
  g_free(self->name);
  g_free(self);
}

/* By its own name, its PCI address or its interface. */
static gboolean is_called(struct ibv_device *device, const char *name) {
  g_autofree char *interface = g_build_filename(device->ibdev_path, "device", "net", name, NULL);
  g_autofree char *address = dq_sysfs_link(device->ibdev_path, "device");
  return g_str_equal(ibv_get_device_name(device), name) || g_strcmp0(address, name) == 0 ||
         (*name && g_file_test(interface, G_FILE_TEST_IS_DIR));
}

static gboolean open_context(DqVerbs *self, const char *name, GError **error) {
  struct ibv_device **devices = ibv_get_device_list(NULL), *found = NULL;
  g_autoptr(GString) names = g_string_new(NULL);
  for (struct ibv_device **device = devices; device && *device; device++) {
    g_string_append_printf(names, "%s%s", names->len ? ", " : "", ibv_get_device_name(*device));
    found = is_called(*device, name) ? *device : found;
  }
  if (found) {
    self->drops_path =
        g_strdup_printf("%s/ports/%u/hw_counters/out_of_buffer", found->ibdev_path, self->port);
    self->context = ibv_open_device(found);
  }
  int number = errno;
  if (devices)
    ibv_free_device_list(devices);
  if (!found)
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "uri=verbs://%s: there is no such RDMA device (found: %s). `rdma link` lists "
                   "them; they need `modprobe ib_uverbs` and the package ibverbs-providers.",
                   self->name, names->len ? names->str : "none");
  return self->context || dq_verbs_fail(self, "open the device", number, error);
}

/* For a port with RoCE switched off, which has no GID to name its interface. */
static guint find_interface(const DqVerbs *self) {
  g_autofree char *pattern = g_strconcat(self->context->device->ibdev_path, "/device/net/*", NULL);
  g_auto(GStrv) paths = dq_sysfs_find(pattern);
  for (char **path = paths; *path; path++)
    if (dq_sysfs_number(*path, "dev_port") == self->port - 1)
      return if_nametoindex(dq_sysfs_name(*path));
  return 0;
}

static gboolean find_port(DqVerbs *self, GError **error) {
  g_auto(GStrv) parts = g_strsplit(self->name, ":", strchr(self->name, '.') ? 1 : 2);
  struct ibv_port_attr port = {0};
  struct ibv_gid_entry gid = {0};
  guint64 number = 1;
  if (parts[1] && !dq_text_to_number(parts[1], G_MAXUINT8, &number))
    return dq_refuse(error, "uri=verbs://%s has no port number. Write verbs://DEVICE[:PORT].",
                     self->name);
  self->port = number;
  if (!open_context(self, parts[0], error))
    return FALSE;
  if (ibv_query_device_ex(self->context, NULL, &self->features) != 0 ||
      ibv_query_port(self->context, self->port, &port) != 0 ||
      port.link_layer != IBV_LINK_LAYER_ETHERNET)
    return dq_refuse(error, "uri=verbs://%s is no Ethernet port. `ibv_devinfo` lists the ports.",
                     self->name);
  self->limits = self->features.orig_attr;
  self->mlx5 = dq_mlx5_find(self->context);
  ibv_query_gid_ex(self->context, self->port, 0, &gid, 0);
  dq_nic_describe(&self->nic, gid.ndev_ifindex ? gid.ndev_ifindex : find_interface(self));
  return TRUE;
}

DqNic *DQ_NIC_OPEN(const char *name, const DqLinkSettings *settings, GError **error) {
  DqVerbs *self = g_new(DqVerbs, 1);
  *self = (DqVerbs){.nic = {.ops = &self->ops},
                    .ops = {.start = start,
                            .stop = stop,
                            .free = free_verbs,
                            .receive = dq_verbs_receive,
                            .release = dq_verbs_release,
                            .fd = descriptor,
                            .overflows = dq_verbs_count_drops,
                            .program = dq_verbs_program,
                            .send = dq_verbs_send,
                            .reaches = dq_verbs_reaches,
                            .is_idle = dq_verbs_is_idle,
                            .is_up = dq_nic_interface_is_up,
                            .review = dq_verbs_review,
                            .pace = dq_verbs_pace},
                    .name = g_strdup(name)};
  if (find_port(self, error))
    return &self->nic;
  stop(&self->nic);
  free_verbs(&self->nic);
  return NULL;
}
