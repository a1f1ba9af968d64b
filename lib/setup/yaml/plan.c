/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Joining a configuration's elements into the pipeline that DAQIRI's benchmark would be. */
#include "setup/yaml/mapping.h"

#include "base/text.h"
#include "memory/region.h"
#include "sensor/pattern.h"

#define PLAIN_HEADERS 42
#define LAST_WAIT_MS 1000

static void copy_setting(DqItem *to, const DqSetting *setting) {
  if (setting)
    dq_item_set(to, setting->line, setting->name, "%s", setting->value);
}

static DqItem *add_copy(GPtrArray *items, const DqItem *item) {
  DqItem *copy = dq_items_add(items, DQ_ITEM_ELEMENT, item->text, item->line);
  for (guint i = 0; i < item->settings->len; i++)
    copy_setting(copy, dq_item_setting(item, i));
  return copy;
}

static void add_link(GPtrArray *items, guint line) {
  dq_items_add(items, DQ_ITEM_LINK, "!", line);
}

static void add_end(GPtrArray *items, guint line) {
  add_link(items, line);
  dq_item_set(dq_items_add(items, DQ_ITEM_ELEMENT, "fakesink", line), line, "async", "false");
}

static gboolean has_scheme(const DqPart *part, const char *scheme) {
  const DqSetting *uri = dq_item_get(part->item, "uri");
  return uri && g_str_has_prefix(uri->value, scheme);
}

/* Why the pipeline leaves @part out, as a clause, or NULL if it does not. */
static const char *why_left_out(const DqPart *part) {
  const gboolean sends = part->kind == DQ_PART_SINK;
  const gboolean serves =
      dq_node_is(dq_node_get(part->interface, "socket_config"), "mode", "server");
  const gboolean has_opposite = dq_map_list(part->interface, sends ? "rx" : "tx", "queues") &&
                                dq_node_flag(part->bench, sends ? "receive" : "send", TRUE) &&
                                (sends || part->bench);
  if (part->lacks)
    return part->lacks;
  if (sends && !part->bench)
    return "no benchmark's section says what to send";
  if (!dq_node_flag(part->bench, sends ? "send" : "receive", TRUE))
    return "the benchmark's section turns it off";
  return (has_scheme(part, "tcp") || has_scheme(part, "roce")) && serves == sends && has_opposite
             ? "a connection carries one direction here, from the client to the server"
             : NULL;
}

/* RoCE uses its own elements, because a message can be larger than a packet of daqirisrc. */
static DqItem *add_roce(GPtrArray *items, const DqPart *part, const char *factory) {
  static const char *const kept[] = {"uri",    "role", "local-address", "rate",    "sync",
                                     "memory", "gpu",  "cpu-core",      "fallback"};
  DqItem *item = dq_items_add(items, DQ_ITEM_ELEMENT, factory, part->node->line);
  dq_item_set(item, item->line, "wire", "plain");
  for (guint i = 0; i < G_N_ELEMENTS(kept); i++)
    copy_setting(item, dq_item_get(part->item, kept[i]));
  return item;
}

static guint64 message_size(const DqPart *part) {
  return MIN(dq_node_number(part->bench, "message_size", 1024), DQ_GIB);
}

static void add_sender(GPtrArray *items, const DqPart *part) {
  const DqNode *bench = part->bench;
  const guint line = bench->line;
  const guint64 count = dq_node_number(bench, "iterations", 0);
  const guint64 headers = dq_node_number(bench, "header_size", PLAIN_HEADERS);
  const guint64 before = dq_node_number(bench, "sequence_number_offset", 0);
  const guint64 size = dq_node_number(bench, "payload_size", message_size(part));
  const gboolean is_roce = has_scheme(part, "roce");
  DqItem *feeder = is_roce ? dq_items_add(items, DQ_ITEM_ELEMENT, "fakesrc", line)
                           : add_copy(items, part->feeder);
  if (is_roce) {
    dq_item_set(feeder, line, "sizetype", "fixed");
    dq_item_set(feeder, line, "filltype", "zero");
    dq_item_set(feeder, line, "sizemax", "%lu", size);
  } else {
    dq_item_set(feeder, line, "payload-size", "%lu",
                MAX(size, before + DQ_PATTERN_HEADER + 1) - before - DQ_PATTERN_HEADER);
  }
  if (!is_roce && headers + before > PLAIN_HEADERS)
    dq_item_set(feeder, line, "padding", "%lu", headers + before - PLAIN_HEADERS);
  if (count)
    dq_item_set(feeder, line, is_roce ? "num-buffers" : "num-packets", "%lu", count);
  add_link(items, line);
  if (is_roce)
    add_roce(items, part, "roceasink");
  else
    add_copy(items, part->item);
}

static gboolean takes_flow(const DqPart *reorder, const DqNode *flow) {
  const DqNode *ids = dq_node_get(reorder->node, "flow_ids"), *id;
  guint64 number;
  DQ_EACH_NODE (id, ids)
    if (dq_text_to_number(id->text, G_MAXUINT16, &number) &&
        number == dq_node_number(flow, "id", 65535))
      break;
  return id || !dq_node_at(ids, 0);
}

/* The index of the part that reorders @flow, or without one a queue's whole stream; or -1. */
static int find_reorder(const DqConfig *config, const DqPart *source, const DqNode *flow) {
  int found = -1;
  for (guint i = 0; i < config->parts->len; i++) {
    const DqPart *part = config->parts->pdata[i];
    if (part->kind != DQ_PART_REORDER || part->interface != source->interface ||
        !takes_flow(part, flow))
      continue;
    if (found >= 0 && flow)
      dq_diagnostics_note(config->diagnostics, dq_node_line(part->node, "flow_ids"),
                          "In the pipeline %s does not get flow %s, which an earlier one takes.",
                          dq_node_text(part->node, "name"), dq_node_text(flow, "id"));
    found = found < 0 ? (int)i : found;
  }
  return found;
}

/* Where some of a source's packets go. */
typedef struct {
  guint source;
  guint64 flow;
  int reorder;
} Branch;

/* Adds a branch for each flow, or a single one if all flows go to the same place. */
static void find_branches(const DqConfig *config, guint index, GArray *branches) {
  const DqPart *source = config->parts->pdata[index];
  const guint first = branches->len;
  const DqNode *flow;
  gboolean differ = FALSE;
  DQ_EACH_NODE (flow, dq_map_list(source->interface, "rx", "flows"))
    if (dq_config_flow_reaches(flow, source->node))
      g_array_append_vals(
          branches,
          &(Branch){index, dq_node_number(flow, "id", 0), find_reorder(config, source, flow)}, 1);
  if (branches->len == first || dq_item_get(source->item, "isolate"))
    g_array_append_vals(branches, &(Branch){index, 65535, find_reorder(config, source, NULL)}, 1);
  for (guint i = first; i < branches->len; i++)
    differ |= g_array_index(branches, Branch, i).reorder !=
              g_array_index(branches, Branch, first).reorder;
  if (!differ)
    g_array_set_size(branches, first + 1);
}

static guint count_branches(const GArray *branches, int part) {
  guint count = 0;
  for (const Branch *branch = (Branch *)branches->data;
       branch < (Branch *)branches->data + branches->len; branch++)
    count += (int)branch->source == part || branch->reorder == part;
  return count;
}

static void add_reorder(GPtrArray *items, const DqPart *reorder) {
  add_link(items, reorder->node->line);
  add_copy(items, reorder->item);
  add_end(items, reorder->node->line);
}

static void add_source(GPtrArray *items, const DqPart *part) {
  const gboolean is_roce = has_scheme(part, "roce");
  DqItem *item = is_roce ? add_roce(items, part, "roceasrc") : add_copy(items, part->item);
  if (part->bench && (is_roce || has_scheme(part, "tcp")))
    dq_item_set(item, part->bench->line, is_roce ? "message-size" : "record-size", "%lu",
                MIN(message_size(part), is_roce ? DQ_GIB : 4 * DQ_MIB));
  if (part->bench && dq_node_number(part->bench, "iterations", 0) && has_scheme(part, "udp"))
    dq_item_set(item, part->bench->line, "idle-eos-ms", "%d", LAST_WAIT_MS);
}

static void add_branch(const DqConfig *config, GPtrArray *items, const GArray *branches,
                       const Branch *branch) {
  const DqPart *source = config->parts->pdata[branch->source];
  const guint line = source->node->line;
  const gboolean is_first =
      branch == (Branch *)branches->data || branch[-1].source != branch->source;
  g_autofree char *pad = g_strdup_printf("flows%u.src_%lu", branch->source, branch->flow);
  g_autofree char *funnel = g_strdup_printf("batches%d.", branch->reorder);
  const gboolean splits = count_branches(branches, (int)branch->source) > 1;
  if (is_first)
    add_source(items, source);
  if (is_first && splits) {
    add_link(items, line);
    dq_item_set(dq_items_add(items, DQ_ITEM_ELEMENT, "daqiridemux", line), line, "name", "flows%u",
                branch->source);
  }
  if (splits)
    dq_items_add(items, DQ_ITEM_REFERENCE, pad, line);
  if (branch->reorder < 0) {
    add_end(items, line);
  } else if (count_branches(branches, branch->reorder) == 1) {
    add_reorder(items, config->parts->pdata[branch->reorder]);
  } else {
    add_link(items, line);
    dq_items_add(items, DQ_ITEM_REFERENCE, funnel, line);
  }
}

GPtrArray *dq_config_to_items(const DqConfig *config) {
  GPtrArray *items = dq_items_new();
  g_autoptr(GArray) branches = g_array_sized_new(FALSE, FALSE, sizeof(Branch), 8);
  for (guint i = 0; i < config->parts->len; i++) {
    const DqPart *part = config->parts->pdata[i];
    const char *why = part->kind == DQ_PART_REORDER ? NULL : why_left_out(part);
    if (why)
      dq_diagnostics_note(config->diagnostics, part->node->line,
                          "The pipeline leaves out %s queue %s of %s, because %s.",
                          part->kind == DQ_PART_SINK ? "transmit" : "receive",
                          dq_node_text(part->node, "id"), dq_node_text(part->interface, "name"),
                          why);
    else if (part->kind == DQ_PART_SINK)
      add_sender(items, part);
    else if (part->kind == DQ_PART_SOURCE)
      find_branches(config, i, branches);
  }
  for (guint i = 0; i < branches->len; i++)
    add_branch(config, items, branches, &g_array_index(branches, Branch, i));
  for (guint i = 0; i < config->parts->len; i++) {
    const DqPart *part = config->parts->pdata[i];
    const guint count = part->kind == DQ_PART_REORDER ? count_branches(branches, (int)i) : 1;
    if (count == 0)
      dq_diagnostics_note(config->diagnostics, part->node->line,
                          "The pipeline leaves out %s, because no flow is left for it.",
                          dq_node_text(part->node, "name"));
    if (count < 2)
      continue;
    dq_item_set(dq_items_add(items, DQ_ITEM_ELEMENT, "funnel", part->node->line), part->node->line,
                "name", "batches%u", i);
    add_reorder(items, part);
  }
  return items;
}
