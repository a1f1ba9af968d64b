/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/nic/xdp/bound-ports.h"

#include "net/interfaces.h"

#include <bpf/bpf.h>

#define REFRESH_INTERVAL (100 * G_TIME_SPAN_MILLISECOND)

struct DqBoundPorts {
  int map;
  GArray *uppers;
  GHashTable *ports; /* Those that are set in the map. */
  GAsyncQueue *stop;
  GThread *thread;
};

/* Gives @value to the ports that are in @ports and not in @except. */
static void update_map(int map, GHashTable *ports, GHashTable *except, guint8 value) {
  GHashTableIter iterator;
  g_hash_table_iter_init(&iterator, ports);
  for (gpointer port; g_hash_table_iter_next(&iterator, &port, NULL);)
    if (!g_hash_table_contains(except, port))
      bpf_map_update_elem(map, &(guint32){GPOINTER_TO_UINT(port)}, &value, BPF_ANY);
}

static void refresh(DqBoundPorts *self) {
  g_autoptr(GHashTable) before = self->ports;
  self->ports = g_hash_table_new(NULL, NULL);
  dq_interfaces_find_bound_ports(self->uppers, self->ports);
  update_map(self->map, self->ports, before, TRUE);
  update_map(self->map, before, self->ports, FALSE);
}

static gpointer keep_fresh(gpointer data) {
  DqBoundPorts *self = data;
  while (!g_async_queue_timeout_pop(self->stop, REFRESH_INTERVAL))
    refresh(self);
  return NULL;
}

DqBoundPorts *dq_bound_ports_new(guint ifindex, int map) {
  g_autoptr(GArray) uppers = g_array_remove_index(dq_interface_list_stack(ifindex), 0);
  if (!uppers->len)
    return NULL;
  DqBoundPorts *self = g_new(DqBoundPorts, 1);
  *self = (DqBoundPorts){.map = map,
                         .uppers = g_steal_pointer(&uppers),
                         .ports = g_hash_table_new(NULL, NULL),
                         .stop = g_async_queue_new()};
  refresh(self);
  self->thread = g_thread_new("xdp-ports", keep_fresh, self);
  return self;
}

void dq_bound_ports_free(DqBoundPorts *self) {
  g_async_queue_push(self->stop, self);
  g_thread_join(self->thread);
  g_async_queue_unref(self->stop);
  g_hash_table_unref(self->ports);
  g_array_unref(self->uppers);
  g_free(self);
}
