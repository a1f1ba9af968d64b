/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties of daqirisrc and daqirisink, as the user gave them. */
#pragma once

#include <glib.h>

typedef enum { DQ_OFFLOAD_AUTO, DQ_OFFLOAD_REQUIRE, DQ_OFFLOAD_OFF } DqOffloadChoice;
typedef enum { DQ_POLL_SLEEP, DQ_POLL_BUSY } DqPollChoice;
typedef enum { DQ_ROLE_AUTO, DQ_ROLE_CLIENT, DQ_ROLE_SERVER } DqRole;

/* Those that both have. */
typedef struct {
  char *uri;
  guint queue;
  DqOffloadChoice offload;
  DqPollChoice poll;
  char *multicast_iface, *socket_options;
  DqRole role;
  gboolean reconnect;
  guint connect_timeout_ms;
  char *eal_args;
  guint mtu;
  char *allow_peer, *local_address;
  int gid_index, traffic_class;
} DqLinkSettings;

typedef struct {
  DqLinkSettings link;
  char *flows;
  gboolean isolate;
  guint burst_size, timeout_us, idle_eos_ms, header_size;
  guint64 num_packets, pool_size;
  double speed;
  guint buffer_size, record_size;
  gboolean gro, verify_checksums;
  guint segment_size;
  char *multicast_source, *multicast_groups;
  gboolean striding;

  /* Not properties of their own. */
  int cpu_core;
  gboolean memory_was_given;
  /* For looking at headers. Truncated packets come as far as they go, and the caller itself looks
   * for merged datagrams. */
  gboolean keeps_truncated;
  /* Each burst is released before the next is read, so a socket's packets are not moved together.
   */
  gboolean releases_at_once;
} DqRxSettings;

typedef struct {
  DqLinkSettings link;
  double rate;
  gboolean gso, raw;
  guint ttl, ethertype;
  char *destination, *source, *destination_mac, *source_mac, *vlan, *tunnel;
} DqTxSettings;
