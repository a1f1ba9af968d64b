/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqiridevices: the NICs that daqirisrc can use, for GstDeviceMonitor. */
#include "elements.h"

#include "base/module.h"
#include "base/sysfs.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#define CLASS "Source/Network"
#define PORT "4096"

G_DECLARE_FINAL_TYPE(GstDaqiriNic, gst_daqiri_nic, GST, DAQIRI_NIC, GstDevice)
struct _GstDaqiriNic {
  GstDevice parent;
};
G_DEFINE_TYPE(GstDaqiriNic, gst_daqiri_nic, GST_TYPE_DEVICE)

static GstElement *create_element(GstDevice *device, const char *name) {
  g_autoptr(GstStructure) properties = gst_device_get_properties(device);
  GstElement *source = gst_element_factory_make("daqirisrc", name);
  g_object_set(source, "uri", gst_structure_get_string(properties, "uri"), NULL);
  return source;
}

static void gst_daqiri_nic_class_init(GstDaqiriNicClass *klass) {
  GST_DEVICE_CLASS(klass)->create_element = create_element;
}

static void gst_daqiri_nic_init(GstDaqiriNic *self) {
}

static void set_if_known(GstStructure *properties, const char *key, gint64 number) {
  if (number >= 0 && number <= G_MAXINT)
    gst_structure_set(properties, key, G_TYPE_INT, (int)number, NULL);
}

/* @link is its folder as an interface, or NULL, and @device that of its hardware. */
static GstDevice *new_nic(const char *name, const char *uri, const char *link, const char *device) {
  g_autoptr(GstCaps) caps = gst_caps_new_empty_simple(GST_DAQIRI_BURST_CAPS);
  g_autoptr(GstStructure) properties =
      gst_structure_new("daqiri-nic", "uri", G_TYPE_STRING, uri, NULL);
  g_autofree char *driver = dq_sysfs_link(device, "driver");
  if (driver)
    gst_structure_set(properties, "driver", G_TYPE_STRING, driver, NULL);
  set_if_known(properties, "numa-node", dq_sysfs_number(device, "numa_node"));
  set_if_known(properties, "mtu", link ? dq_sysfs_number(link, "mtu") : -1);
  set_if_known(properties, "speed-mbps", link ? dq_sysfs_number(link, "speed") : -1);
  return g_object_new(gst_daqiri_nic_get_type(), "display-name", name, "caps", caps, "device-class",
                      CLASS, "properties", properties, NULL);
}

static gboolean has_engine(const char *scheme) {
  g_autofree char *path = dq_module_path(scheme);
  return path != NULL;
}

/* IPv4 addresses come first in the list. */
static char *find_uri(const struct ifaddrs *all, const char *name) {
  char text[INET6_ADDRSTRLEN];
  for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
    const int family =
        one->ifa_addr && g_str_equal(one->ifa_name, name) ? one->ifa_addr->sa_family : AF_UNSPEC;
    const struct sockaddr_in *four = (const void *)one->ifa_addr;
    const struct sockaddr_in6 *six = (const void *)one->ifa_addr;
    if (family == AF_INET)
      return g_strconcat("udp://", inet_ntop(family, &four->sin_addr, text, sizeof text), ":" PORT,
                         NULL);
    if (family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))
      return g_strconcat("udp://[", inet_ntop(family, &six->sin6_addr, text, sizeof text),
                         "]:" PORT, NULL);
  }
  return has_engine("xdp") ? g_strconcat("xdp://", name, NULL) : NULL;
}

static GList *find_interfaces(void) {
  struct ifaddrs *all;
  GList *found = NULL;
  if (getifaddrs(&all))
    return NULL;
  for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
    if ((one->ifa_addr && one->ifa_addr->sa_family != AF_PACKET) ||
        (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
      continue;
    g_autofree char *uri = find_uri(all, one->ifa_name);
    g_autofree char *link = g_build_filename("/sys/class/net", one->ifa_name, NULL);
    g_autofree char *device = g_build_filename(link, "device", NULL);
    if (uri)
      found = g_list_append(found, new_nic(one->ifa_name, uri, link, device));
  }
  freeifaddrs(all);
  return found;
}

static GList *probe(GstDeviceProvider *provider) {
  g_auto(GStrv) devices = dq_sysfs_find("/sys/bus/pci/devices/*");
  GList *found = find_interfaces();
  for (GStrv path = devices; *path; path++) {
    g_autofree char *driver = dq_sysfs_link(*path, "driver");
    g_autofree char *uri = g_strconcat("dpdk://", dq_sysfs_name(*path), NULL);
    if (g_strcmp0(driver, "vfio-pci") == 0 && dq_sysfs_is_nic(*path) && has_engine("dpdk"))
      found = g_list_append(found, new_nic(dq_sysfs_name(*path), uri, NULL, *path));
  }
  return found;
}

struct _GstDaqiriDevices {
  GstDeviceProvider parent;
};
G_DEFINE_TYPE(GstDaqiriDevices, gst_daqiri_devices, GST_TYPE_DEVICE_PROVIDER)

static void gst_daqiri_devices_class_init(GstDaqiriDevicesClass *klass) {
  GST_DEVICE_PROVIDER_CLASS(klass)->probe = probe;
  gst_device_provider_class_set_static_metadata(GST_DEVICE_PROVIDER_CLASS(klass), "Sensor links",
                                                CLASS, "Lists the NICs that daqirisrc can use",
                                                AUTHOR);
}

static void gst_daqiri_devices_init(GstDaqiriDevices *self) {
}
