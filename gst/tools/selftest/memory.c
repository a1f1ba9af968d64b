/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The checks of each kind of memory. */
#include "tools/selftest/checks.h"

#include "base/sysfs.h"

#define STAGING "(?i)pinned memory|copied on their way|staged"

/* As check_delivery(), and each packet must lie in the kind of memory that was asked for. */
static gboolean deliver_into_memory(Traffic *traffic, Arrivals *arrivals, GError **error) {
  const DqMemoryKind kind = MAX(traffic->pipeline.setup.memory, DQ_MEMORY_HOST);
  return check_delivery(traffic, arrivals, error) &&
         (arrivals->in_memory[kind] == arrivals->total ||
          dq_fail(error, DQ_ERROR_FAILED,
                  "With memory=%s, only %u of %u packets lay in such memory. Report this output.",
                  dq_memory_name(kind), arrivals->in_memory[kind], arrivals->total));
}

/* Whether the NIC writes to the GPU. RoCE's label names how the memory is registered. */
static gboolean is_direct(GstElement *element) {
  const char *io = element_label(element, "io");
  return *io && !g_str_equal(io, "staged");
}

static char *explain_staging(Traffic *traffic, GError **error) {
  return check_unavailable(
      error, "%s",
      pipeline_find_notice(&traffic->pipeline, STAGING,
                           "The NIC does not reach that memory, so the packets are copied. "
                           "`gst-daqiri doctor` shows what the GPU lacks."));
}

char *check_host_memory(Traffic *traffic, GError **error) {
  Arrivals arrivals;
  if (!deliver_into_memory(traffic, &arrivals, error))
    return NULL;
  const char *mode = element_label(traffic->pipeline.sources[0], "mode");
  return g_strdup_printf("%u packets of %u to %u bytes arrived intact%s%s.", arrivals.total,
                         SMALLEST_PACKET, traffic->verifier.packet_size,
                         *mode ? ", with mode=" : "", mode);
}

/* In KiB, as the kernel tells it, or 0. */
static guint64 find_page_size(gconstpointer address) {
  g_autofree char *maps = dq_sysfs_text("/proc/self", "smaps");
  g_auto(GStrv) lines = g_strsplit(maps ? maps : "", "\n", -1);
  gboolean is_inside = FALSE;
  for (GStrv line = lines; *line; line++) {
    char *rest;
    const guint64 start = g_ascii_strtoull(*line, &rest, 16);
    if (*rest == '-')
      is_inside =
          (guintptr)address >= start && (guintptr)address < g_ascii_strtoull(rest + 1, NULL, 16);
    else if (is_inside && g_str_has_prefix(*line, "KernelPageSize:"))
      return g_ascii_strtoull(strchr(*line, ':') + 1, NULL, 10);
  }
  return 0;
}

char *check_huge_pages(Traffic *traffic, GError **error) {
  Arrivals arrivals;
  if (!deliver_into_memory(traffic, &arrivals, error))
    return NULL;
  const guint64 size = find_page_size(arrivals.address);
  if (size < 2048)
    return check_unavailable(
        error, "This port receives into pages of %lu KiB, also with memory=huge.", size);
  return g_strdup_printf("%u packets arrived intact in pages of %lu MiB.", arrivals.total,
                         size / 1024);
}

char *check_pinned_memory(Traffic *traffic, GError **error) {
  const Pipeline *pipeline = &traffic->pipeline;
  Arrivals arrivals;
  if (!deliver_into_memory(traffic, &arrivals, error))
    return NULL;
  if (pipeline->ports.receiver && element_counter(pipeline->sources[0], "copied") >= arrivals.total)
    return explain_staging(traffic, error);
  return g_strdup_printf("%u packets arrived intact in pinned memory.", arrivals.total);
}

char *check_device_memory(Traffic *traffic, GError **error) {
  Arrivals arrivals;
  if (!deliver_into_memory(traffic, &arrivals, error))
    return NULL;
  return g_strdup_printf("%u packets arrived intact in GPU memory, %s.", arrivals.total,
                         is_direct(traffic->pipeline.sources[0])
                             ? "straight from the NIC"
                             : "by a copy from host memory. That is not GPUDirect");
}

char *check_gpudirect(Traffic *traffic, GError **error) {
  Arrivals arrivals;
  if (!deliver_into_memory(traffic, &arrivals, error))
    return NULL;
  if (!is_direct(traffic->pipeline.sources[0]))
    return explain_staging(traffic, error);
  return g_strdup_printf("The NIC wrote %u packets into GPU memory, intact.", arrivals.total);
}

/* All packets have the full size, because a sink copies short ones by choice. */
char *check_gpudirect_send(Traffic *traffic, GError **error) {
  Run run;
  if (!traffic_send_in_steps(traffic, &run, error))
    return NULL;
  GstElement *sink = traffic->pipeline.sinks[0];
  if (traffic->pipeline.ports.sender ? port_frames_from_gpu() < run.sent
                                     : !is_direct(sink) || element_counter(sink, "copied"))
    return explain_staging(traffic, error);
  return g_strdup_printf("The NIC read %u packets from GPU memory, and they arrived intact.",
                         run.sent);
}

char *check_header_split(Traffic *traffic, GError **error) {
  const Pipeline *pipeline = &traffic->pipeline;
  Arrivals arrivals;
  if (!deliver_into_memory(traffic, &arrivals, error))
    return NULL;
  if (arrivals.split != arrivals.total)
    return check_failed(error,
                        "Only %u of %u packets had their start in host memory. Do not use "
                        "header-size here, and report this output.",
                        arrivals.split, arrivals.total);
  const gboolean by_nic = is_direct(pipeline->sources[0]);
  if (!by_nic && uri_is_among(pipeline->link->receive_uri, "dpdk verbs"))
    return explain_staging(traffic, error);
  return g_strdup_printf("%s split %u packets between host and GPU memory, intact.",
                         by_nic ? "The NIC" : "Software, which is this engine's only way,",
                         arrivals.total);
}
