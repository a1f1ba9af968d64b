/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/endpoint.h"

#include "base/text.h"

#include <errno.h>
#include <net/if.h>
#include <netdb.h>

gboolean dq_endpoint_from_host(DqEndpoint *endpoint, const char *host, guint port, int family,
                               const char *setting, const char *value, GError **error) {
  struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_DGRAM}, *found;
  g_autofree char *service = g_strdup_printf("%u", port);
  int result = getaddrinfo(host, service, &hints, &found);
  if (result != 0)
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "%s=%s: cannot find the host \"%s\": %s. Check it, or give a numeric address.",
                   setting, value, host, gai_strerror(result));

  /* Instruments mostly speak IPv4, so a name with both kinds of address means that one. */
  const struct addrinfo *chosen = found;
  for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
    if (chosen->ai_family != AF_INET && other->ai_family == AF_INET)
      chosen = other;
  *endpoint = (DqEndpoint){.size = chosen->ai_addrlen};
  memcpy(&endpoint->storage, chosen->ai_addr, chosen->ai_addrlen);
  freeaddrinfo(found);
  return TRUE;
}

static gboolean split_uri(const char *uri, char **host, int *port, GError **error) {
  g_autofree char *user = NULL, *path = NULL, *query = NULL;
  g_autoptr(GError) reason = NULL;
  const char *problem = NULL;
  if (!g_uri_split(uri, G_URI_FLAGS_NONE, NULL, &user, host, port, &path, &query, NULL, &reason))
    problem = reason->message;
  else if (*port < 0)
    problem = "it has no port";
  else if (dq_text_is_set(user) || query || strlen(path) > 1)
    problem = "it has more than a host and a port";
  if (problem)
    return dq_refuse(error,
                     "Cannot use uri=%s: %s. Write %s://HOST:PORT, with a port up to 65535 and an "
                     "IPv6 address in brackets.",
                     uri, problem, g_uri_peek_scheme(uri));
  return TRUE;
}

gboolean dq_endpoint_check_uri(const char *uri, GError **error) {
  int port;
  return split_uri(uri, NULL, &port, error);
}

gboolean dq_endpoint_from_uri(DqEndpoint *endpoint, const char *uri, GError **error) {
  g_autofree char *host = NULL;
  int port;
  return split_uri(uri, &host, &port, error) &&
         dq_endpoint_from_host(endpoint, dq_text_is_set(host) ? host : "0.0.0.0", port, AF_UNSPEC,
                               "uri", uri, error);
}

guint dq_endpoint_port(const DqEndpoint *endpoint) {
  return ntohs(dq_endpoint_is_ipv6(endpoint) ? endpoint->ipv6.sin6_port : endpoint->ipv4.sin_port);
}

gboolean dq_endpoint_is_multicast(const DqEndpoint *endpoint) {
  return dq_endpoint_is_ipv6(endpoint) ? IN6_IS_ADDR_MULTICAST(&endpoint->ipv6.sin6_addr)
                                       : IN_MULTICAST(ntohl(endpoint->ipv4.sin_addr.s_addr));
}

gboolean dq_endpoint_find_interface(DqEndpoint *endpoint, const char *name, guint *index,
                                    GError **error) {
  *index = 0;
  if (!dq_text_is_set(name))
    return TRUE;
  if (!dq_endpoint_is_multicast(endpoint))
    return dq_refuse(error, "multicast-iface=%s needs a multicast group in uri. Leave it out.",
                     name);
  *index = if_nametoindex(name);
  if (*index == 0)
    return dq_fail(error, DQ_ERROR_NOT_FOUND, "multicast-iface=%s: %s. `ip link` lists the names.",
                   name, g_strerror(errno));
  if (dq_endpoint_is_ipv6(endpoint) && endpoint->ipv6.sin6_scope_id == 0)
    endpoint->ipv6.sin6_scope_id = *index;
  return TRUE;
}

DqEndpoint dq_endpoint_from_address(const DqAddress *address) {
  DqEndpoint endpoint = {.ipv6.sin6_family = AF_INET6, .size = sizeof endpoint.ipv6};
  if (dq_address_is_ipv4(address)) {
    endpoint = (DqEndpoint){.ipv4.sin_family = AF_INET, .size = sizeof endpoint.ipv4};
    memcpy(&endpoint.ipv4.sin_addr, address->bytes + 12, 4);
  } else {
    memcpy(&endpoint.ipv6.sin6_addr, address, sizeof *address);
  }
  return endpoint;
}

DqAddress dq_endpoint_address(const DqEndpoint *endpoint) {
  DqAddress address;
  if (!dq_endpoint_is_ipv6(endpoint))
    return dq_address_from_ipv4(&endpoint->ipv4.sin_addr);
  memcpy(&address, &endpoint->ipv6.sin6_addr, sizeof address);
  return address;
}

gboolean dq_endpoint_explain_bind(const char *uri, GError **error) {
  const char *remedy = errno == EADDRINUSE ? "Stop the other receiver, or choose another port"
                       : errno == EACCES   ? "Choose a port from 1024 up"
                                           : "Give an address of this machine, or 0.0.0.0";
  return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_FAILED), "Cannot listen on %s: %s. %s.",
                 uri, g_strerror(errno), remedy);
}
