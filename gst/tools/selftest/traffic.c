/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/traffic.h"

#include "tools/run/meter.h"
#include "tools/selftest/child.h"

#define PACKET_SIZE 1024
/* RoCE copies smaller messages, and would not show what the NIC does with a buffer. */
#define ROCE_PACKET_SIZE 8192
/* A step fits the smallest ring of a NIC, and the default buffer of a socket. */
#define STEP_PACKETS 64
#define STEP_SOCKET_BYTES 65536
/* The steps go on until each receive buffer has been used twice, unless the machine is slow. */
#define ENOUGH_PACKETS 16384
#define FEWEST_PACKETS 512
#define STEPS_TIME (400 * DQ_MILLISECOND)
#define LARGEST_BURST 256
#define PROBE_INTERVAL (20 * DQ_MILLISECOND)
/* A link may train, and a switch may keep a port blocked, for this long. */
#define LINK_TIMEOUT (20 * DQ_SECOND)
/* A probe can overtake packets, so those that are missing get this much longer. */
#define STEP_GRACE DQ_SECOND
#define RUN_GRACE (100 * DQ_MILLISECOND)

static gboolean check(Traffic *self, GError **error) {
  return verifier_check(&self->verifier, error) && pipeline_check(&self->pipeline, error);
}

/* Sends @count packets of one stream, from the number @first on. */
static gboolean send_stream(Traffic *self, guint32 first, guint count, gboolean are_probes,
                            GError **error) {
  const Verifier *verifier = &self->verifier;
  const guint size = are_probes ? verifier->probe_size : verifier->packet_size;
  for (guint done = 0; done < count;) {
    g_autoptr(DqBurst) burst = dq_burst_new(count - done);
    DqStatus status = DQ_OK;
    for (guint8 *at; done < count && (status = dq_burst_reserve(burst, &self->uploader.allocator,
                                                                size, &at, error)) == DQ_OK;
         done++) {
      const guint length =
          verifier_write(verifier, at, first + done * verifier->streams, are_probes);
      dq_allocator_commit(&self->uploader.allocator, size);
      dq_burst_add(
          burst, (DqPacket){.data = at, .length = length, .header_length = DQ_PLAIN_IPV4_HEADERS});
    }
    if (status == DQ_FAILED || dq_uploader_seal(&self->uploader, &burst, error) != DQ_OK ||
        !pipeline_send(&self->pipeline, first % verifier->streams, g_steal_pointer(&burst), error))
      return FALSE;
  }
  return TRUE;
}

static gboolean send_to_all(Traffic *self, guint count_each, Run *run, GError **error) {
  const guint streams = self->pipeline.streams;
  const guint32 first = g_atomic_int_add(&self->verifier.written, count_each * streams);
  run->sent += count_each * self->pipeline.wanted_streams;
  for (guint stream = 0; stream < streams; stream++)
    if (!send_stream(self, first + stream, count_each, FALSE, error))
      return FALSE;
  return TRUE;
}

/* What the receiver has seen in place of the packets, as sentences after a space. To free. */
static char *describe_drops(Traffic *self) {
  g_autoptr(GstStructure) stats = read_stats(self->pipeline.sources[0]);
  const guint foreign = verifier_read(&self->verifier).foreign;
  const char *warning = pipeline_find_notice(&self->pipeline, "dropped|Nothing listens", NULL);
  GString *text = g_string_new(NULL);
  for (int i = 0; i < gst_structure_n_fields(stats); i++) {
    const char *name = gst_structure_nth_field_name(stats, i);
    if (g_str_has_prefix(name, "dropped-") && counter_of(stats, name))
      g_string_append_printf(text, "%s %s=%lu", text->len ? "," : " The source counts", name,
                             counter_of(stats, name));
  }
  g_string_append(text, text->len ? "." : "");
  if (foreign)
    g_string_append_printf(text, " %u packets came that are foreign or damaged.", foreign);
  if (warning)
    g_string_append_printf(text, " %s", warning);
  return g_string_free(text, FALSE);
}

static const char *find_silence_remedy(const Pipeline *pipeline) {
  if (pipeline->setup.memory == DQ_MEMORY_DEVICE || pipeline->setup.send_memory == DQ_MEMORY_DEVICE)
    return "If host-memory passes, the NIC does not reach the GPU. Check that the IOMMU is off or "
           "has iommu=pt, and that no PCIe switch between them has ACS on.";
  if (uri_is_raw(pipeline->link->send_uri))
    return "Check that these two ports are cabled to each other, and that both are up.";
  return "Check that the first URI is the address on which the second listens, and that no "
         "firewall lies between.";
}

static gboolean explain_silence(Traffic *self, gboolean is_first, gint64 waited, GError **error) {
  const Link *link = self->pipeline.link;
  g_autofree char *drops = describe_drops(self);
  return dq_fail(error, DQ_ERROR_READ, "%s from %s arrived at %s in %.1f s. %s%s",
                 is_first ? "Nothing" : "Nothing more", link->send_uri, link->receive_uri,
                 (double)waited / DQ_SECOND, find_silence_remedy(&self->pipeline), drops);
}

/* Sends probes until one has arrived on each stream. They also keep a sink's queue moving. */
static gboolean exchange_probes(Traffic *self, GError **error) {
  const guint first = self->round + 1, streams = self->pipeline.wanted_streams;
  const gint64 start = dq_now(), timeout = MIN(LINK_TIMEOUT, traffic_time_left(self) * 3 / 4);
  for (gint64 wait = PROBE_INTERVAL;; wait = MIN(2 * wait, 10 * PROBE_INTERVAL)) {
    self->round++;
    for (guint stream = 0; stream < streams; stream++)
      if (!send_stream(self, self->round * self->pipeline.streams + stream, 1, TRUE, error))
        return FALSE;
    const gboolean arrived = verifier_await_probes(&self->verifier, streams, first, wait);
    if (!check(self, error))
      return FALSE;
    if (arrived)
      return TRUE;
    if (dq_now() - start > MAX(timeout, STEP_GRACE))
      return explain_silence(self, first == 1, dq_now() - start, error);
  }
}

static void ignore_notice(DqNoticeLevel level, const char *text, gpointer data) {
}

static gboolean open_uploader(Traffic *self, DqMemoryKind kind, GError **error) {
  static const char *const no_counters[] = {NULL};
  DqMemory memory = DQ_HOST_MEMORY;
  dq_report_init(&self->report, no_counters, ignore_notice, NULL);
  dq_waker_init(&self->waker);
  if (kind == DQ_MEMORY_DEVICE) {
    memory.kind = kind;
    if (!(memory.gpu = dq_gpu_get(0, error)))
      return FALSE;
  }
  return dq_uploader_init(&self->uploader, memory, DQ_DEFAULT_POOL_SIZE, DQ_SECOND, &self->report,
                          &self->waker, error);
}

gboolean traffic_open(Traffic *self, const Link *link, const Setup *setup, GError **error) {
  *self = (Traffic){0};
  pipeline_init(&self->pipeline, link, setup, &self->verifier);
  verifier_init(&self->verifier, self->pipeline.streams,
                uri_is_roce(link->send_uri) ? ROCE_PACKET_SIZE : PACKET_SIZE);
  if (!open_uploader(self, setup->send_memory, error) || !pipeline_start(&self->pipeline, 0, error))
    return FALSE;
  child_report("step", "waiting for the link, and for a first packet to cross it");
  return exchange_probes(self, error);
}

void traffic_clear(Traffic *self) {
  pipeline_clear(&self->pipeline);
  verifier_clear(&self->verifier);
  dq_uploader_clear(&self->uploader);
  dq_waker_clear(&self->waker);
  dq_report_clear(&self->report);
}

static Run begin_run(Traffic *self) {
  child_report("step", "sending packets");
  verifier_begin_run(&self->verifier);
  return (Run){.start = dq_now()};
}

/* Waits until each packet of @run has arrived or is known to be lost. */
static gboolean await_run(Traffic *self, Run *run, gint64 grace, GError **error) {
  Verifier *verifier = &self->verifier;
  if (!verifier_await(verifier, run->sent, PROBE_INTERVAL)) {
    if (!exchange_probes(self, error))
      return FALSE;
    verifier_await(verifier, run->sent, grace);
  }
  const Arrivals arrivals = verifier_read(verifier);
  run->lost = run->sent - MIN(arrivals.count, run->sent);
  run->rate =
      8e9 * arrivals.count * verifier->packet_size / (double)MAX(arrivals.last - run->start, 1);
  return check(self, error);
}

gboolean traffic_explain_loss(Traffic *self, const Run *run, GError **error) {
  const guint size = self->verifier.packet_size;
  g_autofree char *drops = describe_drops(self);
  return dq_fail(error, DQ_ERROR_READ, "%u of %u packets were lost, at a low rate. %s%s", run->lost,
                 run->sent,
                 size > 1500 && run->lost == run->sent
                     ? "Small packets do arrive, so raise the MTU of any switch between the ports."
                     : "Check the cable, and the errors that `ethtool -S INTERFACE` counts.",
                 drops);
}

gboolean traffic_send_in_steps(Traffic *self, Run *run, GError **error) {
  const Pipeline *pipeline = &self->pipeline;
  const guint step = uri_is_among(pipeline->link->send_uri, "udp")
                         ? MIN(STEP_PACKETS, STEP_SOCKET_BYTES / self->verifier.packet_size)
                         : STEP_PACKETS;
  *run = begin_run(self);
  do {
    if (!send_to_all(self, MAX(step / pipeline->streams, 1), run, error) ||
        !await_run(self, run, STEP_GRACE, error))
      return FALSE;
    if (run->lost)
      return traffic_explain_loss(self, run, error);
  } while (run->sent < ENOUGH_PACKETS && traffic_time_left(self) > 0 &&
           (run->sent < FEWEST_PACKETS || dq_now() - run->start < STEPS_TIME));
  return TRUE;
}

gboolean traffic_send_at_rate(Traffic *self, double rate, gint64 duration, Run *run,
                              GError **error) {
  /* A paced burst lasts about 2 ms, so that a low rate does not overrun the duration. */
  const double packets_a_second = rate / 8 / self->verifier.packet_size;
  const guint burst = rate ? (guint)CLAMP(packets_a_second / 500, 1, LARGEST_BURST) : LARGEST_BURST;
  /* A NIC that paces takes packets long before it sends them, so the time is not the only limit. */
  const double most = rate ? packets_a_second * (double)duration / DQ_SECOND : MAX_PACKETS;
  if (!pipeline_start(&self->pipeline, rate, error) || !exchange_probes(self, error))
    return FALSE;
  *run = begin_run(self);
  while (dq_now() - run->start < duration && run->sent < most &&
         self->verifier.written + burst <= MAX_PACKETS)
    if (!send_to_all(self, burst, run, error))
      return FALSE;
  return await_run(self, run, RUN_GRACE, error);
}
