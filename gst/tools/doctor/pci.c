/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The PCIe side of NICs and GPUs. */
#include "tools/doctor/doctor.h"

#include "memory/region.h"

#include <linux/pci_regs.h>

#define NVIDIA 0x10de
#define CLASS_DISPLAY 3
#define BEST_READ_REQUEST 4096

/* NVIDIA's BAR1 is the largest, and not always the second. */
static void examine_bar(const char *path) {
  g_autofree char *text = dq_sysfs_text(path, "resource");
  g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
  guint64 size = 0;
  for (guint i = 0; i < PCI_STD_NUM_BARS && lines[i]; i++) {
    char *rest;
    const guint64 first = g_ascii_strtoull(lines[i], &rest, 16),
                  last = g_ascii_strtoull(rest, NULL, 16);
    size = MAX(size, last > first ? last - first + 1 : 0);
  }
  if (size == 0)
    print_result(VERDICT_UNKNOWN, "BAR1", "nvidia-smi -q -d MEMORY", "GPU %s does not show it",
                 dq_sysfs_name(path));
  else
    print_result(
        size < DQ_GIB ? VERDICT_SLOW : VERDICT_OK, "BAR1",
        "sudo systemctl reboot --firmware-setup  # turn on Above 4G Decoding and Resizable BAR",
        "GPU %s: %lu MiB%s", dq_sysfs_name(path), size / DQ_MIB,
        size < DQ_GIB ? ", and a NIC or a disk can reach no more of its memory" : "");
}

/* A GPU slows its link when it is idle. */
static void examine_link(const char *path, gboolean is_gpu) {
  g_autofree char *speed = dq_sysfs_text(path, "current_link_speed"),
                  *most = dq_sysfs_text(path, "max_link_speed");
  g_autofree char *remedy = g_strdup_printf(
      "sudo dmidecode -t slot  # and move %s to a slot that is wide and fast enough",
      dq_sysfs_name(path));
  const gint64 width = dq_sysfs_number(path, "current_link_width"),
               widest = dq_sysfs_number(path, "max_link_width");
  const char *kind = is_gpu ? "GPU" : "NIC";
  if (!speed || !most || width <= 0) {
    print_result(VERDICT_UNKNOWN, "PCIe link", NULL, "%s %s shows no PCI Express link", kind,
                 dq_sysfs_name(path));
    return;
  }
  const double now = g_ascii_strtod(speed, NULL), best = g_ascii_strtod(most, NULL);
  print_result(width < widest || (now < best && !is_gpu) ? VERDICT_SLOW : VERDICT_OK, "PCIe link",
               remedy, "%s %s: x%ld at %g GT/s, of x%ld at %g", kind, dq_sysfs_name(path), width,
               now, widest, best);
}

/* 0 where it has none, and -1 where this user is shown too little. */
static int find_read_request(const char *path) {
  g_autofree char *file = g_build_filename(path, "config", NULL);
  g_autofree guint8 *config = NULL;
  gsize size = 0;
  if (!g_file_get_contents(file, (char **)&config, &size, NULL) || size < PCI_CFG_SPACE_SIZE)
    return -1;
  guint at = config[PCI_CAPABILITY_LIST] & ~3U;
  for (guint hops = 0; at && at + PCI_EXP_DEVCTL + 1 < size && hops < PCI_CFG_SPACE_SIZE / 4;
       hops++, at = config[at + PCI_CAP_LIST_NEXT] & ~3U)
    if (config[at] == PCI_CAP_ID_EXP)
      return 128 << (config[at + PCI_EXP_DEVCTL + 1] >> 4 & 7);
  return 0;
}

static void examine_read_request(const char *path) {
  g_autofree char *remedy =
      g_strdup_printf("sudo setpci -s %s CAP_EXP+8.w=5000:7000", dq_sysfs_name(path));
  const int size = find_read_request(path);
  if (size <= 0)
    print_result(VERDICT_UNKNOWN, "read request", size ? "sudo gst-daqiri doctor" : NULL,
                 "NIC %s %s", dq_sysfs_name(path),
                 size ? "shows its size to root alone" : "has no such setting");
  else
    print_result(size < BEST_READ_REQUEST ? VERDICT_SLOW : VERDICT_OK, "read request", remedy,
                 "NIC %s: %d bytes%s", dq_sysfs_name(path), size,
                 size < BEST_READ_REQUEST ? ", which slows sending" : "");
}

static void examine_node(const char *nic, const GPtrArray *gpus) {
  const gint64 node = dq_sysfs_number(nic, "numa_node");
  const char *near = NULL;
  for (guint i = 0; i < gpus->len && !near; i++)
    near = dq_sysfs_number(gpus->pdata[i], "numa_node") == node ? gpus->pdata[i] : NULL;
  g_autofree char *cores = dq_sysfs_text(nic, "local_cpulist");
  if (near)
    print_result(VERDICT_OK, "NUMA", NULL, "NIC %s and GPU %s share a node, with cores %s",
                 dq_sysfs_name(nic), dq_sysfs_name(near), cores ? cores : "unknown");
  else
    print_result(VERDICT_SLOW, "NUMA",
                 "nvidia-smi topo -m  # and move the NIC to a slot beside a GPU",
                 "NIC %s is on node %ld, which has no GPU", dq_sysfs_name(nic), node);
}

void examine_pci(void) {
  g_auto(GStrv) devices = dq_sysfs_find("/sys/bus/pci/devices/*");
  g_autoptr(GPtrArray) gpus = g_ptr_array_new(), nics = g_ptr_array_new();
  for (GStrv path = devices; *path; path++) {
    if (dq_sysfs_is_nic(*path))
      g_ptr_array_add(nics, *path);
    else if (dq_sysfs_number(*path, "class") / 0x10000 == CLASS_DISPLAY &&
             dq_sysfs_number(*path, "vendor") == NVIDIA)
      g_ptr_array_add(gpus, *path);
  }
  for (guint i = 0; i < gpus->len; i++) {
    examine_bar(gpus->pdata[i]);
    examine_link(gpus->pdata[i], TRUE);
  }
  for (guint i = 0; i < nics->len; i++) {
    g_autofree char *driver = dq_sysfs_link(nics->pdata[i], "driver");
    g_autofree char *remedy =
        g_strdup_printf("sudo dpdk-devbind.py --bind=vfio-pci %s", dq_sysfs_name(nics->pdata[i]));
    if (!driver || g_str_equal(driver, "vfio-pci"))
      print_result(driver ? VERDICT_OK : VERDICT_ABSENT, "NIC", remedy, "%s has %s",
                   dq_sysfs_name(nics->pdata[i]),
                   driver ? "the driver vfio-pci, for dpdk://" : "no driver");
    examine_link(nics->pdata[i], FALSE);
    examine_read_request(nics->pdata[i]);
    if (gpus->len)
      examine_node(nics->pdata[i], gpus);
  }
  if (!gpus->len)
    print_result(VERDICT_UNKNOWN, "BAR1", NULL, "no NVIDIA GPU is seen on the PCI bus");
  if (!nics->len)
    print_result(VERDICT_UNKNOWN, "PCIe link", NULL,
                 "no NIC is seen on the PCI bus, so no link or read request size is checked");
  if (!gpus->len || !nics->len)
    print_result(VERDICT_UNKNOWN, "NUMA", NULL, "there is no pair of a NIC and a GPU to compare");
}
