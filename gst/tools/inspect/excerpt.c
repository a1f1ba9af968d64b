/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/excerpt.h"

#include "formats/format.h"
#include "tools/inspect/survey.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define FLOW_PACKETS 65536
#define FLOW_BYTES (64 * DQ_MIB)
#define ALL_PACKETS (8 * FLOW_PACKETS)
#define ALL_BYTES (192 * DQ_MIB)

typedef struct {
  const Flow *flow;
  guint32 start, end; /* Of its record in the pcap, which ends with the payload. */
  guint32 length;     /* Of the payload. */
  guint32 source_address;
  guint16 source_port, destination_port;
} Entry;

struct Excerpt {
  DqEncoder *encoder;
  GByteArray *pcap;
  guint header_size;
  GArray *entries;
};

Excerpt *excerpt_new(DqReport *report) {
  Excerpt *self = g_new(Excerpt, 1);
  self->encoder = dq_encoder_new(&(DqRecordSettings){.location = "excerpt.pcap"}, report);
  self->pcap = dq_encoder_begin(self->encoder, 0);
  self->header_size = self->pcap->len;
  self->entries = g_array_new(FALSE, FALSE, sizeof(Entry));
  return self;
}

void excerpt_free(Excerpt *self) {
  dq_encoder_free(self->encoder);
  g_byte_array_unref(self->pcap);
  g_array_unref(self->entries);
  g_free(self);
}

static guint32 ipv4_number(const DqAddress *address) {
  guint32 number;
  memcpy(&number, address->bytes + sizeof address->bytes - sizeof number, sizeof number);
  return dq_address_is_ipv4(address) ? GUINT32_FROM_BE(number) : 0;
}

void excerpt_add(Excerpt *self, Flow *flow, const DqBurst *burst, guint index) {
  const DqPacket *packet = &burst->packets[index];
  const DqEnds *ends = dq_burst_ends(burst, packet);
  const DqRecord record = {.burst = (DqBurst *)burst, .first = index, .count = 1};
  const guint start = self->pcap->len;
  if (flow->excerpt_packets == FLOW_PACKETS || flow->excerpt_bytes >= FLOW_BYTES ||
      self->entries->len == ALL_PACKETS || start >= ALL_BYTES ||
      !dq_encoder_add_packets(self->encoder, self->pcap, &record, NULL))
    return;
  const Entry entry = {.flow = flow,
                       .source_address = ipv4_number(ends ? &ends->source : &flow->tuple.source),
                       .start = start,
                       .end = self->pcap->len,
                       .length = packet->length,
                       .source_port = ends ? ends->source_port : flow->tuple.source_port,
                       .destination_port =
                           ends ? ends->destination_port : flow->tuple.destination_port};
  g_array_append_val(self->entries, entry);
  flow->excerpt_packets++;
  flow->excerpt_bytes += packet->length;
}

/* The entries of @flows, in order of arrival. */
static GPtrArray *pick_entries(const Excerpt *self, const GPtrArray *flows) {
  g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
  GPtrArray *picked = g_ptr_array_new();
  for (guint i = 0; i < flows->len; i++)
    g_hash_table_add(wanted, flows->pdata[i]);
  for (guint i = 0; i < self->entries->len; i++)
    if (g_hash_table_contains(wanted, g_array_index(self->entries, Entry, i).flow))
      g_ptr_array_add(picked, &g_array_index(self->entries, Entry, i));
  return picked;
}

GArray *excerpt_list(const Excerpt *self, const GPtrArray *flows) {
  g_autoptr(GPtrArray) entries = pick_entries(self, flows);
  GArray *packets = g_array_new(FALSE, FALSE, sizeof(DqSeenPacket));
  for (guint i = 0; i < entries->len; i++) {
    const Entry *entry = entries->pdata[i];
    const guint size = entry->flow->segment_size ? entry->flow->segment_size : G_MAXINT;
    for (guint at = 0; at < MAX(entry->length, 1); at += size) {
      const DqSeenPacket packet = {.payload = self->pcap->data + entry->end - entry->length + at,
                                   .length = MIN(size, entry->length - at),
                                   .source_address = entry->source_address,
                                   .source_port = entry->source_port,
                                   .destination_port = entry->destination_port};
      g_array_append_val(packets, packet);
    }
  }
  return packets;
}

/* After a failure, it has closed @file. */
static gboolean append(int file, const guint8 *bytes, gsize size, GError **error) {
  for (gssize done; size; bytes += done, size -= done) {
    done = write(file, bytes, size);
    if (done < 0) {
      g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE, "A file in memory cannot be written: %s.",
                  g_strerror(errno));
      close(file);
      return FALSE;
    }
  }
  return TRUE;
}

int memory_file_new(const void *bytes, gsize size, GError **error) {
  const int file = memfd_create("inspect", MFD_CLOEXEC);
  if (file < 0)
    g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE, "A file in memory cannot be made: %s.",
                g_strerror(errno));
  return file >= 0 && append(file, bytes, size, error) ? file : -1;
}

int excerpt_write(const Excerpt *self, const GPtrArray *flows, GError **error) {
  g_autoptr(GPtrArray) picked = pick_entries(self, flows);
  const Entry *const *entries = (const Entry *const *)picked->pdata;
  const int file = memory_file_new(self->pcap->data, self->header_size, error);
  for (guint i = 0; file >= 0 && i < picked->len; i++) {
    const guint start = entries[i]->start;
    while (i + 1 < picked->len && entries[i + 1]->start == entries[i]->end)
      i++;
    if (!append(file, self->pcap->data + start, entries[i]->end - start, error))
      return -1;
  }
  return file;
}
