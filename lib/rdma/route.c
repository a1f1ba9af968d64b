/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/route.h"

#include "base/module.h"
#include "flow/syntax.h"

#include <errno.h>
#include <unistd.h>

gboolean dq_route_init(DqRdmaRoute *route, const DqLinkSettings *link, gboolean listens,
                       GError **error) {
  *route = (DqRdmaRoute){link};
  if (listens)
    return dq_endpoint_from_uri(&route->local, link->uri, error);
  return dq_endpoint_from_uri(&route->remote, link->uri, error) &&
         dq_check_range("uri's port", dq_endpoint_port(&route->remote), 1, G_MAXUINT16, error) &&
         (!dq_text_is_set(link->local_address) ||
          dq_endpoint_from_host(&route->local, link->local_address, 0, route->remote.any.sa_family,
                                "local-address", link->local_address, error));
}

gboolean dq_route_complete(DqRdmaRoute *route, guint *ip_mtu, GError **error) {
  const gboolean ipv6 = dq_endpoint_is_ipv6(&route->remote);
  DqEndpoint *local = &route->local, remote = route->remote;
  socklen_t size = sizeof *ip_mtu;
  local->ipv4.sin_port = 0; /* IPv6 keeps its port in the same place. */
  remote.ipv4.sin_port = htons(DQ_ROCE_PORT);
  const int fd = socket(remote.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  gboolean found = (!local->size || bind(fd, &local->any, local->size) == 0) &&
                   connect(fd, &remote.any, remote.size) == 0;
  local->size = sizeof local->storage;
  found = found && getsockname(fd, &local->any, &local->size) == 0 &&
          getsockopt(fd, ipv6 ? SOL_IPV6 : SOL_IP, ipv6 ? IPV6_MTU : IP_MTU, ip_mtu, &size) == 0;
  local->ipv4.sin_port = 0;
  if (!found)
    g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_NOT_FOUND),
                "uri=%s: there is no way to the peer: %s. Check the addresses with `ip route`.",
                route->link->uri, g_strerror(errno));
  close(fd);
  return found;
}

GArray *dq_peers_parse(const DqLinkSettings *link, GError **error) {
  g_auto(GStrv) items = dq_text_split(link->allow_peer ? link->allow_peer : "", ",;");
  g_autoptr(GArray) allowed = g_array_new(FALSE, TRUE, sizeof(DqPrefix));
  g_array_set_size(allowed, g_strv_length(items));
  for (guint i = 0; items[i]; i++) {
    g_autofree char *problem = dq_prefix_parse(items[i], &g_array_index(allowed, DqPrefix, i));
    if (problem) {
      g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS, "allow-peer: cannot use \"%s\": %s.",
                  items[i], problem);
      return NULL;
    }
  }
  return g_steal_pointer(&allowed);
}

gboolean dq_peers_allow(const GArray *allowed, const DqAddress *peer) {
  for (guint i = 0; i < allowed->len; i++)
    if (dq_prefix_holds(&g_array_index(allowed, DqPrefix, i), peer))
      return TRUE;
  return allowed->len == 0;
}

const DqRdmaDriver *dq_rdma_driver(const DqLinkSettings *link, GError **error) {
  return dq_module_find(link->uri, G_STRINGIFY(DQ_RDMA_DRIVER), error);
}

DqQueuePair *dq_route_open_unreliable(DqRdmaRoute *route, GError **error) {
  const guint port = dq_endpoint_port(route->only_receives ? &route->local : &route->remote);
  guint ip_mtu;
  if (port != DQ_ROCE_PORT) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "uri=%s: with wire=fpga the port is the UDP port, and RDMA devices use only %d.",
                route->link->uri, DQ_ROCE_PORT);
    return NULL;
  }
  const DqRdmaDriver *driver = dq_rdma_driver(route->link, error);
  return driver && dq_route_complete(route, &ip_mtu, error) ? driver->open_unreliable(route, error)
                                                            : NULL;
}
