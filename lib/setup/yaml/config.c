/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/yaml/mapping.h"

#include "memory/allocator.h"

#define MOST_PARTS 256

static void free_part(gpointer data) {
  DqPart *part = data;
  dq_item_free(part->item);
  g_clear_pointer(&part->feeder, dq_item_free);
  g_free(part);
}

void dq_config_free(DqConfig *self) {
  g_clear_pointer(&self->nodes, g_ptr_array_unref);
  g_ptr_array_unref(self->parts);
  g_free(self);
}

static void check_unique(const DqConfig *self, const DqNode *list, const char *key) {
  const DqNode *node;
  DQ_EACH_NODE (node, list) {
    const DqNode *first = g_str_equal(key, "id")
                              ? dq_node_find_number(list, key, dq_node_number(node, key, 0))
                              : dq_node_find(list, key, dq_node_text(node, key));
    if (first != node)
      dq_diagnostics_error(self->diagnostics, dq_node_line(node, key),
                           "%s %s is also that of line %u. Give each its own.", key,
                           dq_node_text(node, key), dq_node_line(first, key));
  }
}

const DqNode *dq_map_region(const DqConfig *self, const DqNode *name) {
  const DqNode *region =
      name ? dq_node_find(dq_node_get(self->top, "memory_regions"), "name", name->text) : NULL;
  if (name && !region)
    dq_diagnostics_error(self->diagnostics, name->line,
                         "There is no memory region \"%s\". Name one of memory_regions.",
                         name->text);
  return region;
}

/* Two regions split each packet. Returns the one for payloads. */
static const DqNode *find_regions(const DqConfig *self, const DqNode *queue, const DqNode **heads) {
  const DqNode *names = dq_node_get(queue, "memory_regions");
  const DqNode *first = dq_map_region(self, dq_node_at(names, 0)),
               *second = dq_map_region(self, dq_node_at(names, 1));
  if (dq_node_at(names, 2))
    dq_diagnostics_error(
        self->diagnostics, dq_node_at(names, 2)->line,
        "A queue has one memory region, or two for headers and data. Leave the third out.");
  *heads = second ? first : NULL;
  return second ? second : first;
}

static void map_memory(const DqConfig *self, const DqNode *region, DqItem *item) {
  if (!region)
    return;
  g_autofree char *kind = g_ascii_strdown(dq_node_text(region, "kind"), -1);
  const gboolean is_pinned = g_str_equal(kind, "host_pinned");
  const guint64 affinity = dq_node_number(region, "affinity", 0);
  const guint line = dq_node_line(region, "affinity");
  dq_item_set(item, dq_node_line(region, "kind"), "memory", "%s", is_pinned ? "pinned" : kind);
  if (affinity && (is_pinned || g_str_equal(kind, "device")))
    dq_item_set(item, line, "gpu", "%lu", affinity);
  else if (affinity)
    dq_diagnostics_note(
        self->diagnostics, line,
        "affinity has no effect on host memory, which lies on the node of cpu_core.");
}

static void copy_number(DqItem *item, const char *property, const DqNode *node, const char *key) {
  if (dq_node_get(node, key) && !dq_node_is(node, key, "-1"))
    dq_item_set(item, dq_node_line(node, key), property, "%lu", dq_node_number(node, key, 0));
}

/* It sets fallback, because a file for one machine's cores and memory is often run on another. */
static void map_thread(const DqNode *queue, DqItem *item) {
  copy_number(item, "burst-size", queue, "batch_size");
  copy_number(item, "cpu-core", queue, "cpu_core");
  dq_item_set(item, queue->line, "fallback", "true");
}

/* The queues of a port share their memory and their way of polling. */
static void map_port(const DqConfig *self, DqPart *part) {
  const DqNode *queues = dq_map_list(part->interface, "rx", "queues"),
               *first = dq_node_at(queues, 0);
  const DqNode *queue, *heads, *own_heads;
  guint64 size = 0;
  DQ_EACH_NODE (queue, queues) {
    const DqNode *region = find_regions(self, queue, &heads);
    size += MIN(dq_node_number(region, "num_bufs", 0) * dq_node_number(region, "buf_size", 0),
                1024 * DQ_GIB);
  }
  const DqNode *region = find_regions(self, first, &heads),
               *own = find_regions(self, part->node, &own_heads);
  if (g_strcmp0(dq_node_text(region, "kind"), dq_node_text(own, "kind")) != 0 ||
      dq_node_number(region, "affinity", 0) != dq_node_number(own, "affinity", 0) ||
      dq_node_number(heads, "buf_size", 0) != dq_node_number(own_heads, "buf_size", 0) ||
      dq_node_is(first, "poll_mode", "direct") != dq_node_is(part->node, "poll_mode", "direct"))
    dq_diagnostics_note(
        self->diagnostics, part->node->line,
        "The queues of %s all take the first one's kind of memory, split and poll_mode.",
        dq_node_text(part->interface, "name"));
  map_memory(self, region, part->item);
  copy_number(part->item, "header-size", heads, "buf_size");
  if (size)
    dq_item_set(part->item, dq_node_line(region, "num_bufs"), "pool-size", "%lu",
                CLAMP(size, 4 * DQ_ALLOCATOR_BLOCK, 1024 * DQ_GIB));
  if (dq_node_is(first, "poll_mode", "direct"))
    dq_item_set(part->item, dq_node_line(first, "poll_mode"), "poll", "busy");
}

static void map_source(const DqConfig *self, DqPart *part) {
  const DqNode *socket = dq_node_get(part->interface, "socket_config");
  const guint64 interval = dq_node_number(socket, "max_burst_interval_ms", 0);
  dq_map_rx_flows(self, part);
  map_port(self, part);
  if (dq_node_number(part->node, "timeout_us", 0))
    copy_number(part->item, "timeout-us", part->node, "timeout_us");
  else if (interval)
    dq_item_set(part->item, dq_node_line(socket, "max_burst_interval_ms"), "timeout-us", "%lu",
                1000 * interval);
  map_thread(part->node, part->item);
}

static void map_sink(const DqConfig *self, DqPart *part) {
  const DqNode *queue = part->node, *tx = dq_node_get(part->interface, "tx"), *heads;
  const guint64 rate = dq_node_number(queue, "pacing_mbps", 0);
  dq_map_tx_headers(self, part);
  if (rate)
    dq_item_set(part->item, dq_node_line(queue, "pacing_mbps"), "rate", "%lue6", rate);
  if (dq_node_flag(tx, "accurate_send", FALSE))
    dq_item_set(part->item, dq_node_line(tx, "accurate_send"), "sync", "true");
  if (dq_node_is(queue, "poll_mode", "direct"))
    dq_item_set(part->item, dq_node_line(queue, "poll_mode"), "poll", "busy");
  part->feeder = dq_item_new(DQ_ITEM_ELEMENT, "daqiritestsrc", queue->line);
  map_memory(self, find_regions(self, queue, &heads), part->feeder);
  map_thread(queue, part->feeder);
}

static const DqNode *find_bench(const DqConfig *self, const DqPart *part) {
  const DqNode *socket = dq_node_get(part->interface, "socket_config"), *bench;
  const gboolean serves = dq_node_is(socket, "mode", "server");
  if (socket) {
    bench = dq_node_get(self->root, serves ? "socket_bench_server" : "socket_bench_client");
    return bench ? bench
                 : dq_node_get(self->root, serves ? "rdma_bench_server" : "rdma_bench_client");
  }
  DQ_EACH_NODE (bench,
                dq_node_get(self->root, part->kind == DQ_PART_SINK ? "bench_tx" : "bench_rx"))
    if (dq_node_is(bench, "interface_name", dq_node_text(part->interface, "name")) &&
        dq_node_number(bench, "queue_id", 0) == dq_node_number(part->node, "id", 0))
      break;
  return bench;
}

static void add_parts(DqConfig *self, const DqNode *interface, DqPartKind kind) {
  static const char *const elements[] = {"daqirisrc", "daqirisink", "cudareorder"};
  static void (*const map[])(const DqConfig *, DqPart *) = {map_source, map_sink, dq_map_reorder};
  const char *side = kind == DQ_PART_SINK ? "tx" : "rx";
  const DqNode *list = dq_map_list(interface, side,
                                   kind == DQ_PART_REORDER ? "reorder_configs" : "queues"),
               *node;
  check_unique(self, list, kind == DQ_PART_REORDER ? "name" : "id");
  DQ_EACH_NODE (node, list) {
    if (self->parts->len == MOST_PARTS) {
      dq_diagnostics_error(self->diagnostics, node->line,
                           "There are too many queues and reorder_configs: the limit is %d.",
                           MOST_PARTS);
      return;
    }
    DqPart *part = g_new(DqPart, 1);
    *part = (DqPart){kind, interface, node,
                     .item = dq_item_new(DQ_ITEM_ELEMENT, elements[kind], node->line)};
    part->bench = find_bench(self, part);
    g_ptr_array_add(self->parts, part);
    if (kind != DQ_PART_REORDER)
      dq_map_link(self, part);
    map[kind](self, part);
  }
}

DqConfig *dq_config_read(const char *text, DqDiagnostics *diagnostics) {
  g_autoptr(DqConfig) self = g_new(DqConfig, 1);
  *self = (DqConfig){diagnostics, dq_tree_read(text, diagnostics),
                     .parts = g_ptr_array_new_with_free_func(free_part)};
  self->root = self->nodes ? self->nodes->pdata[0] : NULL;
  self->top = self->root ? dq_schema_check(self->root, diagnostics) : NULL;
  if (diagnostics->errors->len)
    return NULL;
  const DqNode *interfaces = dq_node_get(self->top, "interfaces"), *interface;
  check_unique(self, dq_node_get(self->top, "memory_regions"), "name");
  check_unique(self, interfaces, "name");
  DQ_EACH_NODE (interface, interfaces) {
    check_unique(self, dq_map_list(interface, "rx", "flows"), "id");
    check_unique(self, dq_map_list(interface, "rx", "flex_items"), "id");
    for (DqPartKind kind = DQ_PART_SOURCE; kind <= DQ_PART_REORDER; kind++)
      add_parts(self, interface, kind);
  }
  if (self->parts->len == 0)
    dq_diagnostics_error(diagnostics, dq_node_line(self->top, "interfaces"),
                         "No interface has a queue. Add one under rx or tx.");
  if (diagnostics->errors->len)
    return NULL;
  dq_schema_note_unused(self->top, diagnostics);
  return g_steal_pointer(&self);
}

static const char *name_of(const DqPart *part) {
  return dq_node_text(part->kind == DQ_PART_REORDER ? part->node : part->interface, "name");
}

static gboolean refuse_choice(const DqConfig *self, DqPartKind kind, const char *problem,
                              GError **error) {
  g_autoptr(GString) choices = g_string_new(NULL);
  for (guint i = 0; i < self->parts->len; i++) {
    const DqPart *part = self->parts->pdata[i];
    if (part->kind == kind && kind == DQ_PART_REORDER)
      g_string_append_printf(choices, "%sreorder=%s", choices->len ? ", or " : "Set ",
                             name_of(part));
    else if (part->kind == kind)
      g_string_append_printf(choices, "%sinterface=%s queue=%lu", choices->len ? ", or " : "Set ",
                             name_of(part), dq_node_number(part->node, "id", 0));
  }
  return dq_refuse(error, "config=%s has %s. %s.", self->diagnostics->path, problem,
                   choices->len ? choices->str : "Add one");
}

const DqPart *dq_config_find(const DqConfig *self, DqPartKind kind, const char *name,
                             const guint *queue, GError **error) {
  static const char *const kinds[] = {"receive queue", "transmit queue", "reorder_config"};
  const DqPart *found = NULL, *last = NULL;
  guint count = 0;
  gboolean is_ambiguous = FALSE;
  for (guint i = 0; i < self->parts->len; i++) {
    const DqPart *part = self->parts->pdata[i];
    if (part->kind != kind || (name && !g_str_equal(name, name_of(part))))
      continue;
    is_ambiguous |= last && (kind == DQ_PART_REORDER || last->interface != part->interface);
    found = dq_node_number(part->node, "id", 0) == (queue ? *queue : 0) ? part : found;
    last = part;
    count++;
  }
  found = count == 1 && !queue ? last : found;
  if (found && !is_ambiguous)
    return found;
  g_autofree char *number = queue ? g_strdup_printf(" %u", *queue) : g_strdup("");
  g_autofree char *problem =
      g_strdup_printf("%s %s%s%s%s", is_ambiguous ? "more than one" : "no", kinds[kind], number,
                      !name                     ? ""
                      : kind == DQ_PART_REORDER ? " named "
                                                : " on ",
                      name ? name : "");
  refuse_choice(self, kind, problem, error);
  return NULL;
}
