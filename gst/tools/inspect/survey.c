/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/survey.h"

#include "engines/flow-table.h"
#include "engines/port.h"
#include "packet/checksum.h"

#include <libdeflate.h>
#include <stdio.h>

#define MOST_FLOWS 4096
#define MOST_SIZES 64
#define FLOW_SAMPLES 65536
#define ALL_SAMPLES (16 * FLOW_SAMPLES)
#define KEY_SIZE offsetof(Flow, packets)

#define EARLY_PACKETS 64
#define ALL_EARLY_BYTES (64 * DQ_MIB)
#define MERGE_SEARCHES 1024

/* A rule's id is its DqTunnelKind. All else comes as unmatched, which on xdp:// leaves local
 * programs their packets. */
#define RULES "id=1,decap=vxlan;id=2,decap=gre;id=3,decap=nvgre"

typedef struct {
  Survey *survey;
  GHashTable *by_key;
  guint samples, searches_left;
  gsize early_bytes;
} Surveyor;

const char *tunnel_name(DqTunnelKind kind) {
  return (const char *[]){NULL, "vxlan", "gre", "nvgre"}[kind];
}

static guint hash_flow(gconstpointer flow) {
  return libdeflate_crc32(0, flow, KEY_SIZE);
}

static gboolean flows_are_equal(gconstpointer a, gconstpointer b) {
  return memcmp(a, b, KEY_SIZE) == 0;
}

static void free_flow(gpointer data) {
  Flow *flow = data;
  g_array_unref(flow->sizes);
  g_array_unref(flow->samples);
  g_bytes_unref(flow->longest);
  g_ptr_array_unref(flow->early);
  g_free(flow);
}

static Flow *find_flow(Surveyor *self, const DqTuple *tuple, const DqPacket *packet) {
  Flow key;
  memset(&key, 0, sizeof key);
  key.tuple.source = tuple->source;
  key.tuple.destination = tuple->destination;
  key.tuple.source_port = tuple->source_port;
  key.tuple.destination_port = tuple->destination_port;
  key.tuple.vlan = tuple->vlan;
  key.tuple.ecpri_type = tuple->ecpri_type;
  key.tuple.kind = tuple->kind;
  key.tunnel = packet->flow == DQ_UNMATCHED_FLOW ? DQ_TUNNEL_NONE : packet->flow;
  Flow *flow = g_hash_table_lookup(self->by_key, &key);
  if (flow || self->survey->flows->len == MOST_FLOWS)
    return flow;
  flow = g_memdup2(&key, sizeof key);
  flow->first_time = flow->last_time = packet->time;
  flow->sizes = g_array_new(FALSE, FALSE, sizeof(Size));
  flow->samples = g_array_new(FALSE, FALSE, sizeof(Sample));
  flow->early = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
  g_hash_table_add(self->by_key, flow);
  g_ptr_array_add(self->survey->flows, flow);
  return flow;
}

static void count_size(Flow *flow, guint length, guint64 packets) {
  GArray *sizes = flow->sizes;
  guint i = 0;
  flow->least_length = sizes->len ? MIN(flow->least_length, length) : length;
  flow->most_length = sizes->len ? MAX(flow->most_length, length) : length;
  while (i < sizes->len && g_array_index(sizes, Size, i).length != length)
    i++;
  if (i < sizes->len)
    g_array_index(sizes, Size, i).packets += packets;
  else if (i < MOST_SIZES)
    g_array_append_vals(sizes, &(Size){.length = length, .packets = packets}, 1);
}

static void add_sample(Flow *flow, const DqPacket *packet, guint length) {
  Sample sample = {
      .length = length, packet->length, libdeflate_crc32(0, packet->data, packet->length)};
  const guint tail = SAMPLE_SIZE - SAMPLE_HEAD;
  memcpy(sample.bytes, packet->data, MIN(packet->length, SAMPLE_SIZE));
  if (packet->length > SAMPLE_SIZE)
    memcpy(sample.bytes + SAMPLE_HEAD, packet->data + packet->length - tail, tail);
  if (!flow->longest || g_bytes_get_size(flow->longest) < packet->length) {
    g_bytes_unref(flow->longest);
    flow->longest = g_bytes_new(packet->data, packet->length);
  }
  g_array_append_val(flow->samples, sample);
}

/* Counts so many @packets of one length, or the datagrams that they hold. */
static void count_packets(Flow *flow, guint length, guint64 packets) {
  const guint size = flow->segment_size && length > flow->segment_size ? flow->segment_size : 0;
  const guint whole = size ? length / size : 0, rest = length - whole * size;
  flow->merged += size ? packets : 0;
  if (whole)
    count_size(flow, size, whole * packets);
  if (rest || !whole)
    count_size(flow, rest, packets);
  flow->packets += (whole + (rest || !whole)) * packets;
}

/* The payload had @length bytes, of which @kept are there. */
static void sample_packet(Surveyor *self, Flow *flow, const guint8 *payload, guint kept,
                          guint length) {
  const guint size = flow->segment_size ? flow->segment_size : MAX(length, 1);
  for (guint at = 0; at < MAX(kept, 1); at += size) {
    if (flow->samples->len == FLOW_SAMPLES || self->samples == ALL_SAMPLES)
      return;
    self->samples++;
    add_sample(flow, &(DqPacket){.data = payload + at, .length = MIN(size, kept - at)},
               MIN(size, length - at));
  }
}

/* Counts and samples the flow's packets so far again, split into datagrams. */
static void split_flow(Surveyor *self, Flow *flow, guint segment_size) {
  g_autoptr(GArray) sizes = g_steal_pointer(&flow->sizes);
  const gboolean has_all = flow->early->len == flow->packets;
  flow->segment_size = segment_size;
  flow->sizes = g_array_new(FALSE, FALSE, sizeof(Size));
  flow->packets = 0;
  for (guint i = 0; i < sizes->len; i++)
    count_packets(flow, g_array_index(sizes, Size, i).length,
                  g_array_index(sizes, Size, i).packets);
  self->samples -= flow->samples->len;
  g_array_set_size(flow->samples, 0);
  g_clear_pointer(&flow->longest, g_bytes_unref);
  for (guint i = 0; has_all && i < flow->early->len; i++) {
    gsize length;
    const guint8 *payload = g_bytes_get_data(flow->early->pdata[i], &length);
    sample_packet(self, flow, payload ? payload : (const guint8 *)"", length, length);
  }
}

/* The kernel gives no merged packet a right checksum, so a repeating counter in one that has it
 * most likely numbers the records of one datagram. */
static void look_for_merging(Surveyor *self, Flow *flow, const DqPacket *packet,
                             const DqParsed *parsed) {
  const guint8 *ip = packet->data - packet->header_length + parsed->network;
  const guint8 *udp = packet->data - DQ_UDP_HEADER;
  const guint length = DQ_UDP_HEADER + packet->length;
  const gboolean is_right = dq_checksum_field(udp) && dq_checksum_udp(ip, udp, length) == 0;
  flow->unfilled += !is_right && dq_checksum_is_unfilled(ip, udp, length);
  const guint size =
      dq_merge_detector_add(&flow->detector, packet->data, packet->length, &self->searches_left);
  if (size && !is_right && packet->length > size) {
    split_flow(self, flow, size);
  } else if (flow->early->len < EARLY_PACKETS && self->early_bytes < ALL_EARLY_BYTES) {
    self->early_bytes += packet->length;
    g_ptr_array_add(flow->early, g_bytes_new(packet->data, packet->length));
  }
}

static void keep_head(Flow *flow, const DqPacket *packet, gboolean has_new_size) {
  guint8 head[SHORT_HEAD] = {0};
  memcpy(head, packet->data, MIN(packet->length, SHORT_HEAD));
  if (has_new_size) {
    Size *size = &g_array_index(flow->sizes, Size, flow->sizes->len - 1);
    memcpy(size->head, head, SHORT_HEAD);
    memcpy(size->head_before, flow->last_head, SHORT_HEAD);
  }
  memcpy(flow->last_head, head, SHORT_HEAD);
}

static void take_packet(Surveyor *self, const DqBurst *burst, guint index) {
  const DqPacket *packet = &burst->packets[index];
  DqParsed parsed = {.tuple = {.length = packet->length, .vlan = DQ_UNTAGGED}};
  if (burst->has_headers)
    dq_parse(DQ_LINK_ETHERNET, packet->data - packet->header_length,
             packet->header_length + packet->length, &parsed);
  const guint length = MAX(parsed.tuple.length, packet->length);
  Flow *flow = find_flow(self, &parsed.tuple, packet);
  if (!flow) {
    self->survey->unlisted++;
    return;
  }
  if (parsed.tuple.kind == DQ_KIND_UDP && !flow->segment_size && !packet->was_fragmented &&
      packet->length == length)
    look_for_merging(self, flow, packet, &parsed);
  flow->bytes += length;
  flow->fragmented += packet->was_fragmented;
  flow->truncated += packet->length < length;
  flow->first_time = MIN(flow->first_time, packet->time);
  flow->last_time = MAX(flow->last_time, packet->time);
  const guint known_sizes = flow->sizes->len;
  count_packets(flow, length, 1);
  keep_head(flow, packet, flow->sizes->len > known_sizes && !flow->segment_size);
  if (packet->length == length)
    excerpt_add(self->survey->excerpt, flow, burst, index);
  sample_packet(self, flow, packet->data, packet->length, length);
}

static int compare_sizes(gconstpointer a, gconstpointer b) {
  const guint64 left = ((const Size *)a)->length * ((const Size *)a)->packets;
  const guint64 right = ((const Size *)b)->length * ((const Size *)b)->packets;
  return (left < right) - (left > right);
}

static int compare_flows(gconstpointer a, gconstpointer b) {
  const guint64 left = (*(Flow *const *)a)->bytes, right = (*(Flow *const *)b)->bytes;
  return (left < right) - (left > right);
}

void print_notice(DqNoticeLevel level, const char *text, gpointer data) {
  fprintf(stderr, "%s: %s\n", level == DQ_NOTICE_WARNING ? "WARNING" : "note", text);
}

typedef struct {
  DqWaker waker, cancel;
  gint64 deadline;
} Alarm;

static gpointer ring_alarm(gpointer data) {
  Alarm *alarm = data;
  while (dq_waker_wait(&alarm->cancel, -1, 0, alarm->deadline) == DQ_AGAIN &&
         dq_now() < alarm->deadline)
    continue;
  dq_waker_raise(&alarm->waker, DQ_WAKE_FINISH);
  return NULL;
}

static gboolean read_queue(Survey *survey, DqQueue *queue, Alarm *alarm, GError **error) {
  g_autoptr(GHashTable) by_key = g_hash_table_new(hash_flow, flows_are_equal);
  GThread *thread = g_thread_new("alarm", ring_alarm, alarm);
  Surveyor self = {.survey = survey, .by_key = by_key, .searches_left = MERGE_SEARCHES};
  DqStatus status;
  for (DqBurst *burst; (status = dq_queue_next(queue, &burst, error)) == DQ_OK;
       dq_burst_unref(burst))
    for (guint i = 0; i < burst->count; i++)
      take_packet(&self, burst, i);
  dq_waker_raise(&alarm->cancel, DQ_WAKE_UNLOCK);
  g_thread_join(thread);
  dq_queue_refresh(queue);
  return status != DQ_FAILED;
}

gboolean survey_take(Survey *survey, const char *uri, double seconds, GError **error) {
  const DqEngine *engine = dq_engine_find(uri, error);
  if (!engine)
    return FALSE;
  /* With offload=off, verbs:// takes copies, and the host keeps its own traffic. */
  const DqRxSettings settings = {{(char *)uri, .connect_timeout_ms = 3000, .gid_index = -1,
                                  .traffic_class = -1, .offload = DQ_OFFLOAD_OFF},
                                 engine->is_socket ? NULL : RULES,
                                 .verify_checksums = TRUE,
                                 .burst_size = 1024,
                                 .timeout_us = 1000,
                                 .pool_size = DQ_DEFAULT_POOL_SIZE,
                                 .buffer_size = 64 * DQ_MIB,
                                 .gro = TRUE,
                                 .cpu_core = -1,
                                 .keeps_truncated = TRUE};
  Alarm alarm;
  dq_waker_init(&alarm.waker);
  dq_waker_init(&alarm.cancel);
  *survey = (Survey){.flows = g_ptr_array_new_with_free_func(free_flow)};
  dq_report_init(&survey->report, dq_rx_counters, print_notice, NULL);
  survey->excerpt = excerpt_new(&survey->report);
  DqQueue *queue = dq_queue_open(&settings, DQ_HOST_MEMORY, &survey->report, &alarm.waker, error);
  seconds = seconds > 0 ? seconds : 3;
  alarm.deadline = engine->live ? dq_now() + (gint64)(seconds * DQ_SECOND) : DQ_NEVER;
  if (queue && engine->live)
    fprintf(stderr, "Listening for %g s.\n", seconds);
  const gboolean fine = queue && read_queue(survey, queue, &alarm, error);
  g_clear_pointer(&queue, dq_queue_close);
  survey->counts = dq_report_read(&survey->report);
  dq_waker_clear(&alarm.waker);
  dq_waker_clear(&alarm.cancel);
  g_ptr_array_sort(survey->flows, compare_flows);
  for (guint i = 0; i < survey->flows->len; i++)
    g_array_sort(((Flow *)survey->flows->pdata[i])->sizes, compare_sizes);
  return fine;
}

void survey_clear(Survey *survey) {
  if (!survey->flows)
    return;
  g_clear_pointer(&survey->flows, g_ptr_array_unref);
  excerpt_free(survey->excerpt);
  dq_report_clear(&survey->report);
}
