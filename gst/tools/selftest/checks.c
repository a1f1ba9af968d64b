/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/checks.h"

#include "base/sysfs.h"
#include "tools/run/meter.h"
#include "tools/selftest/child.h"

#define STANDARD_PAYLOAD 1472
#define SPLIT_SIZE 64
#define RESERVE_HUGE_PAGES                                                                         \
  "`echo 1024 | sudo tee /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages` reserves some."

char *check_failed(GError **error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_propagate_error(error, g_error_new_valist(DQ_ERROR, DQ_ERROR_FAILED, format, arguments));
  va_end(arguments);
  return NULL;
}

char *check_unavailable(GError **error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_propagate_error(error, g_error_new_valist(CHECK_UNAVAILABLE, 0, format, arguments));
  va_end(arguments);
  return NULL;
}

gboolean check_delivery(Traffic *traffic, Arrivals *arrivals, GError **error) {
  Run run;
  traffic->verifier.varies_size = TRUE;
  const gboolean delivered = traffic_send_in_steps(traffic, &run, error);
  *arrivals = verifier_read(&traffic->verifier);
  return delivered;
}

static char *check_jumbo_frames(Traffic *traffic, GError **error) {
  const Pipeline *pipeline = &traffic->pipeline;
  const guint size = ports_largest_payload(&pipeline->ports, pipeline->link);
  Run run;
  if (size <= STANDARD_PAYLOAD) {
    g_autofree char *reason = ports_explain_mtu(&pipeline->ports, pipeline->link);
    return check_unavailable(error, "%s", reason);
  }
  traffic->verifier.packet_size = size;
  if (!traffic_send_in_steps(traffic, &run, error))
    return NULL;
  return g_strdup_printf("%u payloads of %u bytes arrived intact.", run.sent, size);
}

static char *check_striding(Traffic *traffic, GError **error) {
  Arrivals arrivals;
  if (!check_delivery(traffic, &arrivals, error))
    return NULL;
  if (!g_str_equal(element_label(traffic->pipeline.sources[0], "striding"), "on"))
    return check_unavailable(error, "%s",
                             pipeline_find_notice(&traffic->pipeline, "striding",
                                                  "The source uses ordinary receive queues."));
  return g_strdup_printf("%u packets arrived intact through a striding queue.", arrivals.total);
}

static char *check_roce_mode(Traffic *traffic, GError **error) {
  const char *wanted = traffic->pipeline.setup.roce_mode;
  Arrivals arrivals;
  if (!check_delivery(traffic, &arrivals, error))
    return NULL;
  const char *mode = element_label(traffic->pipeline.sources[0], "mode");
  if (!g_str_equal(mode, wanted))
    return check_unavailable(error, "The connection uses mode=%s in place of %s.", mode, wanted);
  return g_strdup_printf("%u packets arrived intact with mode=%s.", arrivals.total, mode);
}

#define NO_DMA                                                                                     \
  "This engine copies between host and GPU memory. verbs://, dpdk:// and roce:// do not."
#define NO_RULES "A socket gives no rules to the NIC. verbs:// and dpdk:// do."

const Check checks[] = {
    {.name = "host-memory", .run = check_host_memory},
    {.name = "gpudirect",
     .engines = "dpdk verbs roce",
     .lack = NO_DMA,
     .setup = {.memory = DQ_MEMORY_DEVICE},
     .run = check_gpudirect},
    {.name = "device-memory", .setup = {.memory = DQ_MEMORY_DEVICE}, .run = check_device_memory},
    {.name = "pinned-memory", .setup = {.memory = DQ_MEMORY_PINNED}, .run = check_pinned_memory},
    {.name = "header-split",
     .engines = "udp xdp dpdk verbs",
     .setup = {.memory = DQ_MEMORY_DEVICE, .header_size = SPLIT_SIZE},
     .run = check_header_split},
    {.name = "gpudirect-send",
     .engines = "dpdk verbs roce",
     .lack = NO_DMA,
     .setup = {.send_memory = DQ_MEMORY_DEVICE},
     .run = check_gpudirect_send},
    {.name = "huge-pages", .setup = {.memory = DQ_MEMORY_HUGE}, .run = check_huge_pages},
    {.name = "jumbo-frames", .engines = "udp xdp dpdk verbs", .run = check_jumbo_frames},
    {.name = "nic-rules",
     .engines = "xdp dpdk verbs",
     .lack = NO_RULES,
     .setup = {.steering = STEER_DROP},
     .run = check_nic_rules},
    {.name = "queues",
     .engines = "udp xdp dpdk verbs",
     .setup = {.steering = STEER_QUEUES},
     .run = check_queues},
    {.name = "nic-rss",
     .engines = "xdp dpdk verbs",
     .lack = NO_RULES,
     .setup = {.steering = STEER_RSS},
     .run = check_rss},
    {.name = "nic-timestamps", .engines = "udp xdp dpdk verbs", .run = check_timestamps},
    {.name = "striding", .engines = "verbs", .setup = {.striding = TRUE}, .run = check_striding},
    {.name = "roce-send",
     .engines = "roce",
     .setup = {.roce_mode = "send"},
     .run = check_roce_mode},
    {.name = "roce-read",
     .engines = "roce",
     .setup = {.roce_mode = "read"},
     .run = check_roce_mode},
    {.name = "pacing", .run = check_pacing},
    {.name = "highest-rate", .setup = {.full_pool = TRUE}, .run = check_highest_rate},
    {0},
};

const Check *check_find(const char *name) {
  for (const Check *check = checks; check->name; check++)
    if (g_str_equal(check->name, name))
      return check;
  return NULL;
}

gboolean check_suits(const Check *check, const Link *link) {
  return !check->engines ||
         uri_is_among(check->setup.send_memory ? link->send_uri : link->receive_uri,
                      check->engines);
}

static gboolean find_gpu(GError **error) {
  g_autoptr(GError) failure = NULL;
  child_report("step", "starting CUDA");
  const DqGpu *gpu = dq_gpu_get(0, &failure);
  if (gpu)
    child_report_version("GPU", "%s", gpu->name);
  else if (failure->code == DQ_ERROR_FAILED)
    check_failed(error, "The GPU cannot be used: %s. See `gst-daqiri doctor`.", failure->message);
  else
    check_unavailable(error, "No GPU can be used: %s.", failure->message);
  return gpu != NULL;
}

static gboolean can_stride(void) {
  g_autoptr(GstElement) source = gst_element_factory_make("daqirisrc", NULL);
  return source && has_property(gst_object_ref_sink(source), "striding", G_TYPE_BOOLEAN);
}

/* Starting a port takes seconds, so what the host plainly lacks is found out before that. */
static gboolean find_needs(const Setup *setup, GError **error) {
  if (setup->memory >= DQ_MEMORY_PINNED || setup->send_memory >= DQ_MEMORY_PINNED)
    return find_gpu(error);
  if (setup->memory == DQ_MEMORY_HUGE &&
      dq_sysfs_number("/sys/kernel/mm/hugepages/hugepages-2048kB", "free_hugepages") <= 0)
    check_unavailable(error, "No huge page of 2 MiB is free. " RESERVE_HUGE_PAGES);
  else if (setup->striding && !can_stride())
    check_unavailable(error, "This daqirisrc has no property `striding`.");
  return *error == NULL;
}

static char *run_once(const Check *check, const Link *link, const Setup *setup, GError **error) {
  Traffic traffic;
  g_autofree char *shown = NULL;
  if (traffic_open(&traffic, link, setup, error))
    shown = check->run(&traffic, error);
  else
    child_report("link", "down");
  if (shown &&
      !(pipeline_finish(&traffic.pipeline, error) && verifier_check(&traffic.verifier, error)))
    g_clear_pointer(&shown, g_free);
  traffic_clear(&traffic);
  return g_steal_pointer(&shown);
}

char *check_run(const Check *check, const Link *link, GError **error) {
  Setup setup = check->setup;
  if (!find_needs(&setup, error))
    return NULL;
  char *shown = run_once(check, link, &setup, error);
  const gboolean lacks_memory =
      g_error_matches(*error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NO_SPACE_LEFT);
  if (lacks_memory && setup.full_pool) {
    g_clear_error(error);
    setup.full_pool = FALSE;
    return run_once(check, link, &setup, error);
  }
  if (lacks_memory && setup.memory == DQ_MEMORY_HUGE)
    (*error)->domain = CHECK_UNAVAILABLE;
  return shown;
}
