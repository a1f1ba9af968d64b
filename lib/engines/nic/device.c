/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/nic/device.h"

#include "base/lock.h"

#include <dlfcn.h>
#include <gmodule.h>

static GMutex registry_lock;
static GList *devices;

/* In DAQIRI_ENGINE_PATH, or where it is installed or built relative to this library. */
static char *find_module(const char *scheme) {
  Dl_info self = {0};
  dladdr(&devices, &self);
  g_autofree char *here = g_path_get_dirname(self.dli_fname ? self.dli_fname : ".");
  g_autofree char *name = g_strdup_printf("libdq-%s.so", scheme);
  const char *given = g_getenv("DAQIRI_ENGINE_PATH");
  g_autofree char *search =
      given ? g_strdup(given) : g_strdup_printf("%s/gst-daqiri:%s", here, here);
  g_auto(GStrv) folders = dq_text_split(search, ":");
  for (GStrv folder = folders; *folder; folder++) {
    g_autofree char *path = g_build_filename(*folder, name, NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
      return g_steal_pointer(&path);
  }
  return NULL;
}

static gboolean load_driver(const char *uri, DqNicOpen **open, GError **error) {
  const char *scheme = g_uri_peek_scheme(uri);
  g_autofree char *path = find_module(scheme);
  if (!path)
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "uri=%s needs the module libdq-%s.so, which is not there. Build with "
                   "-D%s=enabled, or set DAQIRI_ENGINE_PATH to its folder.",
                   uri, scheme, scheme);
  GModule *module = g_module_open(path, G_MODULE_BIND_LOCAL);
  if (!module || !g_module_symbol(module, G_STRINGIFY(DQ_NIC_OPEN), (gpointer *)open))
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "uri=%s needs a module that does not load: %s. Install the library that it "
                   "names, or build again.",
                   uri, g_module_error());
  g_module_make_resident(module);
  return TRUE;
}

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
  if (!name || !name[3])
    return dq_refuse(error, "uri=%s names no device. Write its name after the ://.", device->uri);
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
  if (!load_driver(settings->uri, &device->open, error) || !open_nic(device, error))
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

DqDevice *dq_device_ref(DqDevice *device) {
  DQ_LOCK(&registry_lock);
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

gboolean dq_device_start(DqDevice *device, const DqNicPlan *plan, GError **error) {
  G_GNUC_UNUSED g_autoptr(GRWLockWriterLocker) locker = g_rw_lock_writer_locker_new(&device->lock);
  if (device->started && plan->queues == 0)
    return TRUE;
  /* Not every driver can be stopped and set up again. */
  if (device->started)
    close_nic(device);
  device->started =
      (device->nic || open_nic(device, error)) && device->nic->ops->start(device->nic, plan, error);
  device->starts++;
  if (!device->started)
    close_nic(device);
  return device->started;
}
