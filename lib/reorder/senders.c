/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/senders.h"

#include "packet/parse.h"

/* Later senders stay without a name, so a flood of them costs neither memory nor time. */
#define MAX_NAMES 4096

void dq_senders_init(DqSenders *self) {
  *self = (DqSenders){.names = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void dq_senders_clear(DqSenders *self) {
  g_clear_pointer(&self->names, g_hash_table_unref);
}

static char *name_ends(const DqEnds *ends) {
  const DqAddressText source = dq_address_text(&ends->source);
  g_autofree char *name = g_strdup_printf(dq_address_is_ipv4(&ends->source) ? "%s:%u" : "[%s]:%u",
                                          source.text, ends->source_port);
  return dq_address_is_group(&ends->destination)
             ? g_strdup_printf("%s (to %s)", name, dq_address_text(&ends->destination).text)
             : g_steal_pointer(&name);
}

static char *name_from_headers(const DqBurst *burst, guint index) {
  const DqPacket *packet = &burst->packets[index];
  const guint size = packet->header_length;
  g_autofree guint8 *frame = g_malloc(size + 1);
  DqParsed parsed;
  if (size < DQ_ETHERNET_HEADER)
    return NULL;
  if (burst->memory.kind != DQ_MEMORY_DEVICE)
    memcpy(frame, packet->data - size, size);
  else if (!dq_fence_wait(burst->ready, NULL) ||
           !dq_gpu_download(burst->memory.gpu, frame, packet->data - size, size, NULL))
    return NULL;
  dq_parse(DQ_LINK_ETHERNET, frame, size, &parsed);
  if (parsed.tuple.kind != DQ_KIND_UDP)
    return g_strdup_printf("%02x:%02x:%02x:%02x:%02x:%02x", frame[6], frame[7], frame[8], frame[9],
                           frame[10], frame[11]);
  const DqEnds ends = dq_ends_of(&parsed.tuple);
  return name_ends(&ends);
}

void dq_senders_learn(DqSenders *self, guint32 sender) {
  if (!sender || g_hash_table_size(self->names) >= MAX_NAMES ||
      g_hash_table_contains(self->names, GUINT_TO_POINTER(sender)))
    return;
  for (guint i = self->first; i < self->first + self->count; i++) {
    const DqBurst *burst = self->burst;
    if (burst->packets[i].sender != sender)
      continue;
    const DqEnds *ends = dq_burst_ends(burst, &burst->packets[i]);
    g_hash_table_insert(self->names, GUINT_TO_POINTER(sender),
                        ends                 ? name_ends(ends)
                        : burst->has_headers ? name_from_headers(burst, i)
                                             : NULL);
    return;
  }
}

const char *dq_senders_name(const DqSenders *self, guint32 sender) {
  const char *name = g_hash_table_lookup(self->names, GUINT_TO_POINTER(sender));
  return name ? name : "a sender of unknown address";
}
