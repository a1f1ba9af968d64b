/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/versions.h"

#include "base/ethtool.h"
#include "base/module.h"
#include "base/sysfs.h"
#include "tools/selftest/child.h"
#include "tools/selftest/link.h"

#include <gst/gst.h>
#include <link.h>
#include <net/if.h>
#include <sys/utsname.h>
#include <unistd.h>

static void append_item(GString *text, const char *label, const char *value) {
  if (dq_text_is_set(value))
    g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", label, value);
}

static void append_file(GString *text, const char *label, const char *folder, const char *name) {
  g_autofree char *value = dq_sysfs_text(folder, name);
  append_item(text, label, value);
}

static void add_rdma_device(JsonObject *versions, const char *path) {
  g_autoptr(GString) text = g_string_new(NULL);
  g_autofree char *driver = dq_sysfs_link(path, "device/driver");
  g_autofree char *name = g_utf8_make_valid(dq_sysfs_name(path), -1);
  append_item(text, "driver", driver);
  append_file(text, "version", path, "device/driver/module/version");
  append_file(text, "firmware", path, "fw_ver");
  append_file(text, "board", path, "board_id");
  append_file(text, "on", path, "ports/1/gid_attrs/ndevs/0");
  set_text_member(versions, name, text->str);
}

void versions_add_host(JsonObject *versions) {
  struct utsname system = {0};
  uname(&system);
  g_autofree char *gstreamer = gst_version_string();
  g_autofree char *distribution = g_get_os_info(G_OS_INFO_KEY_PRETTY_NAME);
  g_autofree char *kernel = g_strconcat(system.release, " ", system.machine, NULL);
  g_autofree char *nvidia = dq_sysfs_text("/proc/driver/nvidia", "version");
  g_auto(GStrv) devices = dq_sysfs_find("/sys/class/infiniband/*");
  set_text_member(versions, "gst-daqiri", VERSION);
  set_text_member(versions, "GStreamer", strrchr(gstreamer, ' ') + 1);
  set_text_member(versions, "system", distribution ? distribution : "unknown");
  set_text_member(versions, "kernel", kernel);
  if (nvidia) {
    nvidia[strcspn(nvidia, "\n")] = '\0';
    set_text_member(versions, "GPU driver", nvidia);
    set_text_member(versions, "nvidia-peermem",
                    g_file_test("/sys/module/nvidia_peermem", G_FILE_TEST_EXISTS) ? "loaded"
                                                                                  : "not loaded");
  }
  for (GStrv path = devices; *path; path++)
    add_rdma_device(versions, *path);
}

static void describe_pci_device(GString *text, const char *address) {
  g_autofree char *path = g_build_filename("/sys/bus/pci/devices", address, NULL);
  if (!*address || !g_file_test(path, G_FILE_TEST_IS_DIR))
    return;
  append_item(text, "at", address);
  append_file(text, "vendor", path, "vendor");
  append_file(text, "device", path, "device");
}

static void describe_interface(GString *text, const char *name) {
  struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
  struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
  append_item(text, "interface", name);
  dq_ethtool_ask(name, &driver);
  append_item(text, "driver", driver.driver);
  append_item(text, "version", driver.version);
  append_item(text, "firmware", driver.fw_version);
  describe_pci_device(text, driver.bus_info);
  if (dq_ethtool_ask(name, &settings) && (int)ethtool_cmd_speed(&settings) > 0)
    g_string_append_printf(text, ", %g Gb/s", ethtool_cmd_speed(&settings) / 1000.0);
}

/* Only its module links to DPDK. */
static gpointer find_in_dpdk(const char *symbol) {
  return dq_module_load("dpdk", "selftest", symbol, NULL);
}

/* For a port that the kernel has given up. */
static void describe_dpdk_port(GString *text, const char *uri, gboolean is_open) {
  const char *arguments = strstr(uri, "://") + 3;
  g_autofree char *device = g_strndup(arguments, strcspn(arguments, ","));
  g_autofree char *address =
      g_strconcat(strchr(device, ':') == strrchr(device, ':') ? "0000:" : "", device, NULL);
  g_autofree char *path = g_build_filename("/sys/bus/pci/devices", address, NULL);
  g_autofree char *driver = dq_sysfs_link(path, "driver");
  int (*find_port)(const char *, guint16 *) = find_in_dpdk("rte_eth_dev_get_port_by_name");
  int (*read_firmware)(guint16, char *, size_t) = find_in_dpdk("rte_eth_dev_fw_version_get");
  char firmware[128];
  guint16 port = 0;
  append_item(text, "driver", driver);
  if (is_open && find_port && read_firmware && find_port(address, &port) == 0 &&
      read_firmware(port, firmware, sizeof firmware) == 0)
    append_item(text, "firmware", firmware);
  describe_pci_device(text, address);
}

void versions_report_port(const char *role, const char *uri, const DqNic *nic) {
  g_autoptr(GString) text = g_string_new(NULL);
  const gboolean is_dpdk = uri_is_among(uri, "dpdk");
  const char *(*dpdk_version)(void) = is_dpdk ? find_in_dpdk("rte_version") : NULL;
  char name[IF_NAMESIZE];
  if (nic && if_indextoname(nic->ifindex, name))
    describe_interface(text, name);
  else if (is_dpdk)
    describe_dpdk_port(text, uri, nic != NULL);
  if (text->len)
    child_report_version(role, "%s", text->str);
  if (dpdk_version)
    child_report_version("DPDK", "%s", dpdk_version() + strlen("DPDK "));
  versions_report_libraries();
}

/* The file behind a library's link has the whole version in its name. */
static int report_library(struct dl_phdr_info *library, size_t size, void *data) {
  static const char *const wanted[] = {"libibverbs", "libmlx5", "librdmacm",
                                       "libxdp",     "libbpf",  "libcuda"};
  g_autofree char *path = realpath(library->dlpi_name, NULL);
  g_auto(GStrv) parts = g_strsplit(path ? dq_sysfs_name(path) : "", ".so.", 2);
  for (guint i = 0; parts[0] && parts[1] && i < G_N_ELEMENTS(wanted); i++)
    if (g_str_equal(parts[0], wanted[i]))
      child_report_version(wanted[i], "%s", parts[1]);
  return 0;
}

void versions_report_libraries(void) {
  dl_iterate_phdr(report_library, NULL);
}
