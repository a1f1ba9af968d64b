/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The HOST:PORT of a socket engine's URI, and what the socket engines do alike. */
#pragma once

#include "base/status.h"
#include "base/text.h"
#include "packet/parse.h"

#include <netinet/in.h>

typedef struct {
  union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_storage storage;
  };
  socklen_t size;
} DqEndpoint;

/* Without looking the host up. */
gboolean dq_endpoint_check_uri(const char *uri, GError **error);
/* An empty host is every IPv4 address. */
gboolean dq_endpoint_from_uri(DqEndpoint *endpoint, const char *uri, GError **error);
/* @setting and @value say where @host came from, for the error. */
gboolean dq_endpoint_from_host(DqEndpoint *endpoint, const char *host, guint port, int family,
                               const char *setting, const char *value, GError **error);

DqEndpoint dq_endpoint_from_address(const DqAddress *address);

/* Sets @error from errno, and returns FALSE. */
gboolean dq_endpoint_explain_bind(const char *uri, GError **error);
DqAddress dq_endpoint_address(const DqEndpoint *endpoint);
guint dq_endpoint_port(const DqEndpoint *endpoint);
gboolean dq_endpoint_is_multicast(const DqEndpoint *endpoint);

/* The index of the interface in `multicast-iface`, or 0 where that is not set. It also becomes the
 * scope of an IPv6 @endpoint that has none. */
gboolean dq_endpoint_find_interface(DqEndpoint *endpoint, const char *name, guint *index,
                                    GError **error);

static inline gboolean dq_endpoint_is_ipv6(const DqEndpoint *endpoint) {
  return endpoint->any.sa_family == AF_INET6;
}

static inline gboolean dq_socket_set(int fd, int level, int option, int value) {
  return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

/* Applies the socket-options property. @text may be NULL. With an @fd of -1 it is only checked. */
gboolean dq_socket_apply_options(int fd, const char *text, GError **error);
