/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/ports.h"

#include "net/endpoint.h"
#include "tools/selftest/versions.h"

#include <net/if.h>
#include <unistd.h>

#define JUMBO_MTU 9000
#define IPV4_UDP_HEADERS 28
#define IPV6_UDP_HEADERS 48

static gboolean open_port(Ports *self, const Link *link, gboolean is_sender, GError **error) {
  const char *uri = is_sender ? link->send_uri : link->receive_uri;
  const DqLinkSettings settings = {.uri = (char *)uri, .eal_args = (char *)link->eal_args};
  DqDevice *device = dq_device_get(&settings, error);
  *(is_sender ? &self->sender : &self->receiver) = device;
  versions_report_port(is_sender ? "sender" : "receiver", uri, device ? device->nic : NULL);
  return device != NULL;
}

gboolean ports_open(Ports *self, const Link *link, GError **error) {
  /* DPDK takes huge pages only if its first device is a PCI one. */
  const gboolean sender_first = g_str_has_prefix(link->receive_uri, "dpdk://net_");
  *self = (Ports){0};
  return !uri_is_raw(link->send_uri) || (open_port(self, link, sender_first, error) &&
                                         open_port(self, link, !sender_first, error));
}

void ports_close(Ports *self) {
  g_clear_pointer(&self->sender, dq_device_unref);
  g_clear_pointer(&self->receiver, dq_device_unref);
}

char *ports_receiver_mac(const Ports *self) {
  const guint8 *mac = self->receiver->nic->mac;
  return g_strdup_printf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

/* Connecting a UDP socket only looks the route up, and sends nothing. */
static guint find_route_mtu(const char *uri, guint *headers) {
  DqEndpoint peer;
  int mtu = 1500;
  if (!dq_endpoint_from_uri(&peer, uri, NULL))
    return mtu;
  const gboolean is_ipv6 = dq_endpoint_is_ipv6(&peer);
  const int fd = socket(peer.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0)
    return mtu;
  if (connect(fd, &peer.any, peer.size) == 0)
    getsockopt(fd, is_ipv6 ? SOL_IPV6 : SOL_IP, is_ipv6 ? IPV6_MTU : IP_MTU, &mtu,
               &(socklen_t){sizeof mtu});
  close(fd);
  *headers = is_ipv6 ? IPV6_UDP_HEADERS : IPV4_UDP_HEADERS;
  return mtu;
}

guint ports_largest_payload(const Ports *self, const Link *link) {
  guint headers = IPV4_UDP_HEADERS;
  const guint mtu = self->sender ? MIN(self->sender->nic->mtu, self->receiver->nic->mtu)
                                 : find_route_mtu(link->send_uri, &headers);
  return MIN(mtu, JUMBO_MTU) - headers;
}

static void explain_port(GString *text, const DqDevice *device) {
  char name[IF_NAMESIZE];
  if (device->nic->mtu >= JUMBO_MTU)
    return;
  g_string_append_printf(text, "%s%s has an MTU of %u", text->len ? " " : "", device->uri,
                         device->nic->mtu);
  if (if_indextoname(device->nic->ifindex, name))
    g_string_append_printf(text, ": `sudo ip link set %s mtu %d` raises it.", name, JUMBO_MTU);
  else
    g_string_append(text, ", which is the most that its driver takes.");
}

char *ports_explain_mtu(const Ports *self, const Link *link) {
  if (!self->sender)
    return g_strdup_printf("The route to %s has an MTU of %u: `sudo ip link set INTERFACE mtu %d` "
                           "raises it.",
                           link->send_uri, find_route_mtu(link->send_uri, &(guint){0}), JUMBO_MTU);
  GString *text = g_string_new(NULL);
  explain_port(text, self->sender);
  if (self->receiver != self->sender)
    explain_port(text, self->receiver);
  return g_string_free(text, FALSE);
}

/* A check has its process to itself, and watches at most one port. */
static const DqNicOps *driver_ops;
static DqNicOps counting_ops;
static guint frame_counts[DQ_MAX_QUEUES], frames_from_gpu;

static int receive_and_count(DqNic *nic, guint queue, DqNicFrame *frames, GError **error) {
  const int count = driver_ops->receive(nic, queue, frames, error);
  if (count > 0)
    g_atomic_int_add(&frame_counts[queue], count);
  return count;
}

static int send_and_count(DqNic *nic, guint queue, const DqNicTxBatch *batch, GError **error) {
  const int count = driver_ops->send(nic, queue, batch, error);
  if (count > 0 && batch->lender && batch->lender->memory.kind == DQ_MEMORY_DEVICE)
    g_atomic_int_add(&frames_from_gpu, count);
  return count;
}

void port_count_frames(DqDevice *port) {
  driver_ops = port->nic->ops;
  counting_ops = *driver_ops;
  counting_ops.receive = receive_and_count;
  counting_ops.send = send_and_count;
  port->nic->ops = &counting_ops;
}

guint port_frames_on(guint queue) {
  return g_atomic_int_get(&frame_counts[queue]);
}

guint port_frames_from_gpu(void) {
  return g_atomic_int_get(&frames_from_gpu);
}
