/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/nic/device.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/module.h"

static GMutex registry_lock;
static GList *devices;

DqNic *dq_nic_ref(DqNic *nic) {
  g_atomic_int_inc(&nic->references);
  return nic;
}

void dq_nic_unref(DqNic *nic) {
  if (g_atomic_int_dec_and_test(&nic->references))
    nic->ops->free(nic);
}

static gboolean open_nic(DqDevice *device, GError **error) {
  const char *name = strstr(device->uri, "://");
  device->nic = device->open(name + 3, &device->settings, error);
  if (device->nic)
    device->nic->references = 1;
  return device->nic != NULL;
}

static void close_nic(DqDevice *device) {
  if (device->nic)
    device->nic->ops->stop(device->nic);
  g_clear_pointer(&device->nic, dq_nic_unref);
  device->started = FALSE;
}

static void free_device(DqDevice *device) {
  close_nic(device);
  g_rw_lock_clear(&device->lock);
  for (guint i = 0; i < DQ_MAX_QUEUES; i++)
    g_mutex_clear(&device->tx_locks[i]);
  g_free(device->settings.eal_args);
  g_free(device->uri);
  g_free(device);
}

static DqDevice *new_device(const DqLinkSettings *settings, GError **error) {
  DqDevice *device = g_new0(DqDevice, 1);
  device->uri = g_strdup(settings->uri);
  device->settings = (DqLinkSettings){device->uri, .eal_args = g_strdup(settings->eal_args)};
  g_rw_lock_init(&device->lock);
  for (guint i = 0; i < DQ_MAX_QUEUES; i++)
    g_mutex_init(&device->tx_locks[i]);
  device->open = dq_module_find(settings->uri, G_STRINGIFY(DQ_NIC_OPEN), error);
  if (!device->open || !open_nic(device, error))
    g_clear_pointer(&device, free_device);
  return device;
}

DqDevice *dq_device_get(const DqLinkSettings *settings, GError **error) {
  DQ_LOCK(&registry_lock);
  DqDevice *device = NULL;
  if (settings->mtu && !dq_check_range("mtu", settings->mtu, 68, 16000, error))
    return NULL;
  for (GList *link = devices; link; link = link->next)
    device = g_str_equal(((DqDevice *)link->data)->uri, settings->uri) ? link->data : device;
  if (!device && (device = new_device(settings, error)))
    devices = g_list_prepend(devices, device);
  if (device)
    device->users++;
  return device;
}

void dq_device_unref(DqDevice *device) {
  DQ_LOCK(&registry_lock);
  if (--device->users == 0) {
    devices = g_list_remove(devices, device);
    free_device(device);
  }
}

static void log_start(const DqDevice *device, DqReport *report) {
  const DqNic *nic = device->nic;
  dq_log_info(report,
              "Started %s with an MTU of %u, %u receive queues and %u transmit queues. It makes "
              "UDP checksums in %s, and verifies them in %s",
              device->uri, nic->mtu, nic->rx_queues, nic->tx_queues,
              nic->checksums ? "hardware" : "software", nic->verifies ? "hardware" : "software");
  if (nic->rx_queues)
    dq_log_info(report,
                "Each receive queue has a ring of %u buffers and %u to lend, in %s memory. %u "
                "bytes of each frame are split off",
                nic->ring, nic->spare, dq_memory_name(nic->memory.kind), nic->split);
}

gboolean dq_device_start(DqDevice *device, const DqNicPlan *plan, GError **error) {
  DQ_DEFER_NOTICES();
  G_GNUC_UNUSED g_autoptr(GRWLockWriterLocker) locker = g_rw_lock_writer_locker_new(&device->lock);
  if (device->started && plan->queues == 0)
    return TRUE;
  /* Not every driver can be stopped and set up again. */
  if (device->started)
    close_nic(device);
  device->started =
      (device->nic || open_nic(device, error)) && device->nic->ops->start(device->nic, plan, error);
  device->starts++;
  if (device->started)
    log_start(device, plan->report);
  else
    close_nic(device);
  return device->started;
}
