/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The engines of raw Ethernet: xdp://, dpdk:// and verbs://.
 *
 * The sources and sinks of a process share one device for each URI. A sink starts it only when it
 * has something to send, so that a source of the same pipeline can set it up first. */
#pragma once

#include "engines/nic/driver.h"

typedef struct {
  char *uri;
  /* Read-locked around any use of @nic but receiving, during which it does not change. It is NULL
   * after a failure to start. */
  GRWLock lock;
  DqNic *nic;
  gboolean started;
  guint starts;
  GMutex tx_locks[DQ_MAX_QUEUES];
  /* Under each of those: the sink that first sent on the queue, and whether another has too. */
  struct {
    gconstpointer sink;
    gboolean is_shared;
  } tx_users[DQ_MAX_QUEUES];

  /* The rest is private. */
  guint users;
  DqNicOpen *open;
  DqLinkSettings settings;
} DqDevice;

DqDevice *dq_device_get(const DqLinkSettings *settings, GError **error);

void dq_device_unref(DqDevice *device);

/* To receive, it starts afresh. To send, only if it has not started. */
gboolean dq_device_start(DqDevice *device, const DqNicPlan *plan, GError **error);

/* A reference keeps the NIC's memory. */
DqNic *dq_nic_ref(DqNic *nic);
void dq_nic_unref(DqNic *nic);
