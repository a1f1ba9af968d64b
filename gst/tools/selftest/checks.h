/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The checks, in the order in which they run. */
#pragma once

#include "tools/selftest/traffic.h"

/* The domain of an error that is no failure: this host or this engine lacks what is checked. */
#define CHECK_UNAVAILABLE (g_quark_from_static_string("selftest-unavailable"))

typedef struct {
  const char *name;
  /* The schemes that have it, as "dpdk verbs", or NULL for all. They are those of the receiver,
   * unless the check is about the memory that is sent from. */
  const char *engines;
  const char *lack; /* Why the others do not. If NULL, they do not list the check. */
  Setup setup;
  /* It gets a link that carries packets. It returns what it has shown, to free, or NULL. */
  char *(*run)(Traffic *traffic, GError **error);
} Check;

/* The last has no name. */
extern const Check checks[];

const Check *check_find(const char *name);
gboolean check_suits(const Check *check, const Link *link);
/* In this process. Returns what it has shown, to free, or NULL. */
char *check_run(const Check *check, const Link *link, GError **error);

/* Both set @error and return NULL. */
char *check_failed(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
char *check_unavailable(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Sends packets of many sizes, and fails unless each arrives once with every byte right. */
gboolean check_delivery(Traffic *traffic, Arrivals *arrivals, GError **error);

/* memory.c */
char *check_host_memory(Traffic *traffic, GError **error);
char *check_huge_pages(Traffic *traffic, GError **error);
char *check_pinned_memory(Traffic *traffic, GError **error);
char *check_device_memory(Traffic *traffic, GError **error);
char *check_gpudirect(Traffic *traffic, GError **error);
char *check_gpudirect_send(Traffic *traffic, GError **error);
char *check_header_split(Traffic *traffic, GError **error);

/* steering.c */
char *check_nic_rules(Traffic *traffic, GError **error);
char *check_queues(Traffic *traffic, GError **error);
char *check_rss(Traffic *traffic, GError **error);

/* timing.c */
char *check_timestamps(Traffic *traffic, GError **error);
char *check_pacing(Traffic *traffic, GError **error);
char *check_highest_rate(Traffic *traffic, GError **error);
