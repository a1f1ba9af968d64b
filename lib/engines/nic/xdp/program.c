/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/nic/xdp/program.h"

#include "base/embed.h"
#include "base/log.h"
#include "engines/nic/xdp-filter.h"
#include "engines/nic/xdp/bound-ports.h"
#include "engines/nic/xdp/table.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <unistd.h>

/* So many packets to one port may be a sensor's. */
#define MANY_SPARED 100

struct DqXdpProgram {
  const char *name;
  struct bpf_object *object;
  int link;
  gboolean is_generic;
  DqXdpSelection selection;
  gboolean told_spared;
  DqBoundPorts *bound_ports;
};

DQ_EMBED(dq_xdp_filter, DQ_EMBEDDED);

gboolean dq_xdp_fail(const char *name, const char *action, int number, GError **error) {
  const char *remedy =
      number == EPERM || number == EACCES
          ? "Run as root, or: setcap cap_net_raw,cap_net_admin,cap_bpf,cap_perfmon,cap_ipc_lock+ep "
            "PROGRAM"
      : number == EBUSY || number == EEXIST
          ? "Stop the program that uses XDP there; `ip link set NAME xdp off` removes a leftover"
          : "It needs Linux 5.18, and 6.6 for an MTU above 3,500; `ip link set NAME mtu 1500` "
            "lowers that";
  return dq_fail(error, dq_error_from_errno(number, DQ_ERROR_FAILED), "Cannot %s on %s: %s. %s.",
                 action, name, g_strerror(number), remedy);
}

static gboolean load(DqXdpProgram *self, gboolean jumbo, GError **error) {
  self->object = bpf_object__open_mem(dq_xdp_filter, dq_xdp_filter_end - dq_xdp_filter, NULL);
  if (!self->object)
    return dq_xdp_fail(self->name, "open the XDP program", errno, error);
  bpf_program__set_flags(bpf_object__next_program(self->object, NULL),
                         jumbo ? BPF_F_XDP_HAS_FRAGS : 0);
  int result = bpf_object__load(self->object);
  return result == 0 || dq_xdp_fail(self->name, "load the XDP program", -result, error);
}

/* By a link, where libxdp would attach it for good. */
static gboolean attach(DqXdpProgram *self, guint ifindex, DqReport *report, GError **error) {
  int fd = bpf_program__fd(bpf_object__next_program(self->object, NULL));
  LIBBPF_OPTS(bpf_link_create_opts, options, .flags = XDP_FLAGS_DRV_MODE);
  self->link = bpf_link_create(fd, (int)ifindex, BPF_XDP, &options);
  if (self->link < 0 && self->link != -EBUSY && self->link != -EEXIST && self->link != -EPERM) {
    dq_report_notice(
        report, DQ_NOTICE_INFO,
        "XDP runs in the slower generic mode, because the driver of %s refuses it (%s).",
        self->name, g_strerror(-self->link));
    self->is_generic = TRUE;
    options.flags = XDP_FLAGS_SKB_MODE;
    self->link = bpf_link_create(fd, (int)ifindex, BPF_XDP, &options);
  }
  return self->link >= 0 || dq_xdp_fail(self->name, "attach the XDP program", -self->link, error);
}

G_GNUC_PRINTF(2, 0)
static int log_for_libbpf(enum libbpf_print_level level, const char *format, va_list arguments) {
  g_autofree char *text = g_strchomp(g_strdup_vprintf(format, arguments));
  dq_log_debug(NULL, "%s", text);
  return 0;
}

/* libbpf prints to standard error, unless it is given a function. That holds for the whole process,
 * so the application's is put back. */
DqXdpProgram *dq_xdp_program_new(const char *name, guint ifindex, gboolean jumbo, DqReport *report,
                                 GError **error) {
  DqXdpProgram *self = g_new(DqXdpProgram, 1);
  *self = (DqXdpProgram){.name = name, .link = -1};
  const libbpf_print_fn_t print = libbpf_set_print(log_for_libbpf);
  if (!load(self, jumbo, error) || !attach(self, ifindex, report, error))
    g_clear_pointer(&self, dq_xdp_program_free);
  else
    self->bound_ports =
        dq_bound_ports_new(ifindex, bpf_object__find_map_fd_by_name(self->object, "bound_above"));
  libbpf_set_print(print);
  return self;
}

void dq_xdp_program_free(DqXdpProgram *self) {
  g_clear_pointer(&self->bound_ports, dq_bound_ports_free);
  if (self->link >= 0)
    close(self->link);
  bpf_object__close(self->object);
  g_free(self);
}

gboolean dq_xdp_program_is_generic(const DqXdpProgram *self) {
  return self->is_generic;
}

static gboolean put(DqXdpProgram *self, const char *map, guint32 key, gconstpointer value,
                    GError **error) {
  int result =
      bpf_map_update_elem(bpf_object__find_map_fd_by_name(self->object, map), &key, value, BPF_ANY);
  return result == 0 || dq_xdp_fail(self->name, "update the XDP program", -result, error);
}

gboolean dq_xdp_program_add_socket(DqXdpProgram *self, guint queue, int fd, GError **error) {
  return put(self, "sockets", queue, &fd, error);
}

gboolean dq_xdp_program_set_flows(DqXdpProgram *self, const DqFlows *flows, GError **error) {
  DqXdpSelection next = {self->selection.first ? 0 : DQ_MAX_FLOWS + 1, flows->count};
  for (guint i = 0; i < flows->count; i++)
    if (!put(self, "rules", next.first + i, &flows->rules[i], error))
      return FALSE;
  self->selection = next;
  return put(self, "selection", 0, &next, error);
}

void dq_xdp_program_review(DqXdpProgram *self, DqReport *report) {
  const guint32 zero = 0;
  DqXdpSpared most = {0};
  if (self->told_spared)
    return;
  bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(self->object, "most_spared"), &zero, &most);
  self->told_spared = most.packets >= MANY_SPARED;
  if (self->told_spared)
    dq_report_notice(report, DQ_NOTICE_WARNING,
                     "%u packets to UDP port %u on %s were left to a local program that listens "
                     "there, which `ss -uap` names. If they are yours, set flows=udp-dst=%u.",
                     most.packets, most.port, self->name, most.port);
}
