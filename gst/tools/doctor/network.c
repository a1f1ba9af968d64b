/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Network interfaces and RDMA devices. */
#include "tools/doctor/doctor.h"

#define JUMBO 9000

static gboolean examine_interface(const char *path) {
  g_autofree char *driver = dq_sysfs_link(path, "device/driver"),
                  *state = dq_sysfs_text(path, "operstate");
  const char *name = dq_sysfs_name(path);
  if (!driver)
    return FALSE;
  g_autofree char *raise = g_strdup_printf("sudo ip link set %s up", name);
  g_autofree char *widen = g_strdup_printf("sudo ip link set %s mtu %d", name, JUMBO);
  const gint64 speed = dq_sysfs_number(path, "speed"), mtu = dq_sysfs_number(path, "mtu");
  g_autofree char *pace =
      speed > 0 ? g_strdup_printf(" at %g Gb/s", (double)speed / 1000) : g_strdup("");
  const gboolean is_down = g_strcmp0(state, "down") == 0;
  print_result(is_down ? VERDICT_ABSENT : VERDICT_OK, "NIC", raise,
               "%s has the driver %s, and is %s%s", name, driver, is_down ? "down" : "up", pace);
  print_result(mtu < JUMBO ? VERDICT_SLOW : VERDICT_OK, "MTU", widen, "%s: %ld%s", name, mtu,
               mtu < JUMBO ? ", so a sensor's jumbo frames are dropped" : "");
  return TRUE;
}

static void examine_rdma_port(const char *path) {
  g_autofree char *state = dq_sysfs_text(path, "state"), *layer = dq_sysfs_text(path, "link_layer");
  g_autofree char *interface = dq_sysfs_text(path, "gid_attrs/ndevs/0");
  g_autofree char *remedy =
      g_strdup_printf("sudo ip link set %s up", interface ? interface : "INTERFACE");
  g_auto(GStrv) parts = g_strsplit(path, "/", -1);
  const gboolean is_active = state && strstr(state, "ACTIVE");
  print_result(is_active ? VERDICT_OK : VERDICT_ABSENT, "RDMA device", remedy,
               "%s port %s (%s) is %s", parts[4], dq_sysfs_name(path), layer ? layer : "unknown",
               is_active ? "active" : "not active");
}

void examine_network(void) {
  g_auto(GStrv) interfaces = dq_sysfs_find("/sys/class/net/*");
  g_auto(GStrv) ports = dq_sysfs_find("/sys/class/infiniband/*/ports/*");
  guint count = 0;
  for (GStrv path = interfaces; *path; path++)
    count += examine_interface(*path);
  if (count == 0)
    print_result(VERDICT_ABSENT, "NIC", "lspci -k -d ::0200",
                 "no interface here has a device and a driver, so no MTU is checked");
  for (GStrv path = ports; *path; path++)
    examine_rdma_port(*path);
  if (!*ports)
    print_result(VERDICT_ABSENT, "RDMA device",
                 "sudo modprobe mlx5_ib || sudo rdma link add rxe0 type rxe netdev INTERFACE",
                 "there is none, which roce:// and verbs:// need");
}
