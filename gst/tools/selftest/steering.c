/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The checks of flow rules and queues. */
#include "tools/selftest/checks.h"

static gboolean rules_are_in_nic(const Traffic *traffic) {
  return g_str_equal(element_label(traffic->pipeline.sources[0], "offload"), "hardware");
}

static char *explain_software(Traffic *traffic, GError **error) {
  return check_unavailable(
      error, "%s",
      pipeline_find_notice(&traffic->pipeline, "in software", "Flow rules run in software."));
}

/* The NIC's own queues must each have had a fair part: at least a quarter of an equal share. */
static gboolean nic_has_spread(const Traffic *traffic, guint total, GError **error) {
  const guint queues = traffic->pipeline.queues;
  for (guint queue = 0; queue < queues; queue++) {
    if (port_frames_on(queue) < total / queues / 4) {
      check_unavailable(error,
                        "The NIC accepts the rules, but its queue %u got only %u of %u packets, so "
                        "software has to sort them.",
                        queue, port_frames_on(queue), total);
      return FALSE;
    }
  }
  return TRUE;
}

char *check_nic_rules(Traffic *traffic, GError **error) {
  Arrivals arrivals;
  if (!check_delivery(traffic, &arrivals, error))
    return NULL;
  if (arrivals.streams[1].queues || arrivals.streams[2].queues)
    return check_failed(error, "Packets arrived that the rules leave out. Report this output.");
  if (arrivals.streams[0].flow != RULE_FLOW_ID)
    return check_failed(error, "Packets arrived as flow %u in place of %d. Report this output.",
                        arrivals.streams[0].flow, RULE_FLOW_ID);
  if (!rules_are_in_nic(traffic))
    return explain_software(traffic, error);
  const guint64 leaked = element_counter(traffic->pipeline.sources[0], "dropped-rule");
  if (leaked)
    return check_unavailable(
        error, "The NIC accepts a rule that drops, but left %lu packets for software to drop.",
        leaked);
  return g_strdup_printf("The NIC passed %u packets by one rule, and dropped those of another.",
                         arrivals.total);
}

char *check_queues(Traffic *traffic, GError **error) {
  const Pipeline *pipeline = &traffic->pipeline;
  Arrivals arrivals;
  if (!check_delivery(traffic, &arrivals, error))
    return NULL;
  for (guint queue = 0; queue < pipeline->queues; queue++)
    if (arrivals.streams[queue].queues != 1U << queue)
      return check_failed(error, "Packets for queue %u arrived on another. Report this output.",
                          queue);
  const gboolean by_nic = rules_are_in_nic(traffic);
  if (!by_nic && uri_is_among(pipeline->link->receive_uri, "dpdk verbs"))
    return explain_software(traffic, error);
  if (by_nic && !nic_has_spread(traffic, arrivals.total, error))
    return NULL;
  return g_strdup_printf("%s led %u packets to the right one of %u queues.",
                         by_nic ? "The NIC" : "Software, which is this engine's only way,",
                         arrivals.total, pipeline->queues);
}

char *check_rss(Traffic *traffic, GError **error) {
  const Pipeline *pipeline = &traffic->pipeline;
  Arrivals arrivals;
  guint used = 0;
  if (!check_delivery(traffic, &arrivals, error))
    return NULL;
  for (guint i = 0; i < pipeline->streams; i++) {
    used |= arrivals.streams[i].queues;
    if (__builtin_popcount(arrivals.streams[i].queues) != 1)
      return check_failed(error, "One sender's packets arrived on several queues, which breaks "
                                 "their order. Report this output.");
  }
  if (!rules_are_in_nic(traffic))
    return explain_software(traffic, error);
  if ((guint)__builtin_popcount(used) < pipeline->queues)
    return check_unavailable(error, "One queue got the packets of all %u senders.",
                             pipeline->streams);
  if (!nic_has_spread(traffic, arrivals.total, error))
    return NULL;
  return g_strdup_printf("The NIC spread %u senders over 2 queues, with %u and %u packets.",
                         pipeline->streams, port_frames_on(0), port_frames_on(1));
}
