/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/senders.h"

#include "packet/parse.h"

/* Later senders stay without a name, so a flood of them costs neither memory nor time. */
#define MAX_NAMES 4096

void dq_senders_init(DqSenders *self) {
  *self = (DqSenders){.input = -1,
                      .names = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                      .ends = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void dq_senders_clear(DqSenders *self) {
  g_clear_pointer(&self->names, g_hash_table_unref);
  g_clear_pointer(&self->ends, g_hash_table_unref);
}

static char *name_ends(const DqEnds *ends) {
  const DqAddressText source = dq_address_text(&ends->source);
  g_autofree char *name = g_strdup_printf(dq_address_is_ipv4(&ends->source) ? "%s:%u" : "[%s]:%u",
                                          source.text, ends->source_port);
  return dq_address_is_group(&ends->destination)
             ? g_strdup_printf("%s (to %s)", name, dq_address_text(&ends->destination).text)
             : g_steal_pointer(&name);
}

/* A copy of a packet's headers in host memory, or NULL. */
static guint8 *copy_headers(const DqBurst *burst, const DqPacket *packet) {
  const guint size = packet->header_length;
  if (!burst->has_headers || size < DQ_ETHERNET_HEADER)
    return NULL;
  if (burst->memory.kind != DQ_MEMORY_DEVICE)
    return g_memdup2(packet->data - size, size);
  g_autofree guint8 *frame = g_malloc(size);
  return dq_fence_wait(burst->ready, NULL) &&
                 dq_gpu_download(burst->memory.gpu, frame, packet->data - size, size, NULL)
             ? g_steal_pointer(&frame)
             : NULL;
}

const DqEnds *dq_senders_find_ends(DqSenders *self, guint index) {
  const DqPacket *packet = &self->burst->packets[index];
  gpointer key = GUINT_TO_POINTER(packet->sender), ends = NULL;
  if (self->burst->ends)
    return dq_burst_ends(self->burst, packet);
  if (!packet->sender || g_hash_table_lookup_extended(self->ends, key, NULL, &ends))
    return ends;
  g_autofree guint8 *frame = copy_headers(self->burst, packet);
  DqParsed parsed = {0};
  if (frame)
    dq_parse(DQ_LINK_ETHERNET, frame, packet->header_length, &parsed);
  const DqEnds found = dq_ends_of(&parsed.tuple);
  ends = parsed.tuple.kind == DQ_KIND_UDP ? g_memdup2(&found, sizeof found) : NULL;
  if (g_hash_table_size(self->ends) >= MAX_NAMES)
    g_hash_table_remove_all(self->ends);
  g_hash_table_insert(self->ends, key, ends);
  return ends;
}

static char *name_packet(DqSenders *self, guint index) {
  const DqEnds *ends = dq_senders_find_ends(self, index);
  g_autofree guint8 *frame = ends ? NULL : copy_headers(self->burst, &self->burst->packets[index]);
  g_autofree char *name = ends ? name_ends(ends)
                          : frame
                              ? g_strdup_printf("%02x:%02x:%02x:%02x:%02x:%02x", frame[6], frame[7],
                                                frame[8], frame[9], frame[10], frame[11])
                              : NULL;
  return self->input < 0
             ? g_steal_pointer(&name)
             : g_strdup_printf("%s%sinput %d", name ? name : "", name ? " on " : "", self->input);
}

void dq_senders_learn(DqSenders *self, guint32 sender) {
  if (!sender || g_hash_table_size(self->names) >= MAX_NAMES ||
      g_hash_table_contains(self->names, GUINT_TO_POINTER(sender)))
    return;
  for (guint i = self->first; i < self->first + self->count; i++)
    if (dq_sender_on_input(self->burst->packets[i].sender, self->input) == sender) {
      g_hash_table_insert(self->names, GUINT_TO_POINTER(sender), name_packet(self, i));
      return;
    }
}

const char *dq_senders_name(const DqSenders *self, guint32 sender) {
  const char *name = g_hash_table_lookup(self->names, GUINT_TO_POINTER(sender));
  return name ? name : "a sender of unknown address";
}
