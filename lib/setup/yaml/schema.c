/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The keys of DAQIRI's configuration, and the values that each can have. */
#include "setup/yaml/mapping.h"

#include "base/text.h"
#include "data/burst.h"
#include "flow/rule.h"
#include "packet/field.h"
#include "packet/parse.h"

#include <netinet/ether.h>

#define MOST_ENTRIES 1024

typedef enum { TEXT, NUMBER, CORE, FLAG, CHOICE, PORTS, ADDRESS, MAC, MAP, REFUSED } Type;
enum { NEEDED = 1, LIST = 2 };

typedef struct Key {
  const char *name;
  Type type;
  guint flags;
  guint64 least, most;
  const char *choices; /* Separated by ", ". */
  const struct Key *keys;
  const char *why; /* It has no effect; or what to do about one that is REFUSED. */
} Key;

#define RANGE(from, to) .least = (from), .most = (to)
#define ANY_COUNT RANGE(0, G_MAXUINT32)
#define PORT RANGE(0, G_MAXUINT16)
#define INPUTS "int4, int8, int16, int32"
#define OUTPUTS "fp16, bf16, fp32, fp64, int32"
#define POOLS "bursts are allocated as they are needed"
#define MESSAGES "messages go to the bus, and GST_DEBUG gives more"

static const Key region[] = {
    {"name", TEXT, NEEDED},
    {"kind", CHOICE, NEEDED, .choices = "huge, device, host_pinned, host"},
    {"affinity", NUMBER, RANGE(0, 1023)},
    {"access", TEXT, LIST, .why = "each engine gives its peer only the rights that it needs"},
    {"num_bufs", NUMBER, NEEDED, RANGE(1, G_MAXUINT32)},
    {"buf_size", NUMBER, NEEDED, RANGE(1, G_MAXUINT32)},
    {"owned", FLAG, .why = "the elements allocate all memory"},
    {0},
};

static const Key socket_config[] = {
    {"mode", CHOICE, NEEDED, .choices = "client, server"},
    {"local_addr", TEXT},
    {"remote_addr", TEXT},
    {"local_ip", TEXT},
    {"local_port", NUMBER, PORT},
    {"remote_ip", TEXT},
    {"remote_port", NUMBER, PORT},
    {"max_payload_size", NUMBER, ANY_COUNT, .why = "packets of every size arrive whole"},
    {"retry_connect_s", NUMBER, ANY_COUNT, .why = "a client tries again every 100 ms"},
    {"max_burst_interval_ms", NUMBER, RANGE(0, G_MAXUINT32 / 1000)},
    {"min_ipg_ns", NUMBER, ANY_COUNT, .why = "pace with pacing_mbps"},
    {0},
};

#define QUEUE_KEYS                                                                                 \
  {"name", TEXT}, {"id", NUMBER, NEEDED, RANGE(0, DQ_MAX_QUEUES - 1)}, {"cpu_core", CORE},         \
      {"batch_size", NUMBER, RANGE(1, DQ_MAX_BURST)},                                              \
      {"poll_mode", CHOICE, .choices = "indirect, direct"}, {                                      \
    "memory_regions", TEXT, LIST                                                                   \
  }

static const Key rx_queue[] = {QUEUE_KEYS, {"timeout_us", NUMBER, ANY_COUNT}, {0}};
static const Key tx_queue[] = {
    QUEUE_KEYS,
    {"timeout_us", NUMBER, ANY_COUNT, .why = "a sink sends each buffer at once"},
    {"offloads", CHOICE, LIST, .choices = "tx_eth_src"},
    {"pacing_mbps", NUMBER, RANGE(0, 1000000000)},
    {0},
};

static const Key ecpri[] = {
    {"msg_type", NUMBER, RANGE(0, 255)}, {"pc_id", NUMBER, PORT}, {"rtc_id", NUMBER, PORT}, {0}};

static const Key match[] = {
    {"udp_src", PORTS},
    {"udp_dst", PORTS},
    {"ipv4_src", ADDRESS},
    {"ipv4_dst", ADDRESS},
    {"ipv4_len", NUMBER, PORT},
    {"flex_item_id", NUMBER, ANY_COUNT},
    {"val", NUMBER, ANY_COUNT},
    {"mask", NUMBER, ANY_COUNT},
    {"ecpri", MAP, .keys = ecpri},
    {0},
};

#define TUNNELS "vxlan, gre, nvgre"
#define VLAN_KEYS                                                                                  \
  {"vlan_id", NUMBER, RANGE(0, 4095)}, {"pcp", NUMBER, RANGE(0, 7)}, {"dei", NUMBER, RANGE(0, 1)}, \
  {                                                                                                \
    "ethertype", NUMBER, PORT                                                                      \
  }
#define TUNNEL_KEYS                                                                                \
  {"outer_eth_src", MAC}, {"outer_eth_dst", MAC}, {"outer_ipv4_src", ADDRESS},                     \
      {"outer_ipv4_dst", ADDRESS}, {"outer_udp_src", NUMBER, PORT},                                \
      {"outer_udp_dst", NUMBER, PORT}, {"vni", NUMBER, RANGE(0, 0xFFFFFF)},                        \
      {"tni", NUMBER, RANGE(0, 0xFFFFFF)}, {"outer_ipv4_ttl", NUMBER, RANGE(0, 255)},              \
      {"outer_ipv4_tos", NUMBER, RANGE(0, 255), .why = "it is sent as 0, and not matched"},        \
      {"gre_protocol", NUMBER, PORT, .why = "it follows from the packet inside"}, {                \
    "flow_id", NUMBER, RANGE(0, 255), .why = "it is sent as 0, and not matched"                    \
  }

static const Key vlan[] = {VLAN_KEYS, {0}};
static const Key tunnel[] = {{"type", CHOICE, NEEDED, .choices = TUNNELS}, TUNNEL_KEYS, {0}};
static const Key action[] = {
    {"type", CHOICE, NEEDED, .choices = "queue, vlan_pop, vlan_push, tunnel_decap, tunnel_encap"},
    {"id", NUMBER, RANGE(0, DQ_MAX_QUEUES - 1)},
    {"ids", NUMBER, LIST, RANGE(0, DQ_MAX_QUEUES - 1)},
    {"vlan", MAP, .keys = vlan},
    {"tunnel", MAP, .keys = tunnel},
    {"tunnel_type", CHOICE, .choices = TUNNELS},
    VLAN_KEYS,
    TUNNEL_KEYS,
    {0},
};

static const Key flow[] = {
    {"name", TEXT},
    {"id", NUMBER, NEEDED, PORT},
    {"match", MAP, .keys = match},
    {"action", MAP, .keys = action},
    {"actions", MAP, LIST, .keys = action},
    {0},
};

static const Key flex_item[] = {
    {"name", TEXT},
    {"id", NUMBER, NEEDED, ANY_COUNT},
    {"offset", NUMBER, NEEDED, PORT},
    {"udp_dst_port", NUMBER, PORT},
    {0},
};

static const Key data_types[] = {
    {"input_type", CHOICE, .choices = INPUTS},
    {"input", CHOICE, .choices = INPUTS},
    {"output_type", CHOICE, .choices = OUTPUTS},
    {"output", CHOICE, .choices = OUTPUTS},
    {"endianness", CHOICE, .choices = "host, network"},
    {"input_endianness", CHOICE, .choices = "host, network"},
    {0},
};

static const Key bits[] = {{"bit_offset", NUMBER, NEEDED, RANGE(0, 8UL * DQ_MAX_OFFSET)},
                           {"bit_width", NUMBER, NEEDED, RANGE(1, 32)},
                           {0}};
static const Key by_count[] = {{"sequence_number", MAP, NEEDED, .keys = bits},
                               {"packets_per_batch", NUMBER, NEEDED, RANGE(1, 1 << 28)},
                               {0}};
static const Key by_number[] = {{"sequence_number", MAP, NEEDED, .keys = bits},
                                {"batch_number", MAP, NEEDED, .keys = bits},
                                {0}};
static const Key method[] = {{"seq_packets_per_batch", MAP, .keys = by_count},
                             {"seq_batch_number", MAP, .keys = by_number},
                             {0}};

static const Key reorder[] = {
    {"name", TEXT, NEEDED},
    {"reorder_type", CHOICE, .choices = "gpu, cpu"},
    {"memory_region", TEXT},
    {"payload_byte_offset", NUMBER, NEEDED, RANGE(0, DQ_MAX_OFFSET)},
    {"flow_ids", NUMBER, LIST, PORT},
    {"data_types", MAP, .keys = data_types},
    {"method", MAP, NEEDED, .keys = method},
    {"missing_action", CHOICE, .choices = "drop, passthrough"},
    {"reorder_engine", TEXT, .why = "cudareorder does the work on every NIC"},
    {"cyclic_sequence", FLAG, .why = "a counter may always wrap at its width"},
    {0},
};

static const Key rx[] = {
    {"flow_isolation", FLAG},
    {"hardware_timestamps", FLAG, .why = "a NIC's timestamps are used wherever it gives them"},
    {"dynamic_flow_capacity", NUMBER, ANY_COUNT,
     .why = "add-flow works on every port, up to 1,024 rules"},
    {"queues", MAP, LIST, .keys = rx_queue},
    {"flows", MAP, LIST, .keys = flow},
    {"flex_items", MAP, LIST, .keys = flex_item},
    {"reorder_configs", MAP, LIST, .keys = reorder},
    {0},
};

static const Key tx[] = {{"accurate_send", FLAG},
                         {"queues", MAP, LIST, .keys = tx_queue},
                         {"flows", MAP, LIST, .keys = flow},
                         {0}};

static const Key roce_config[] = {{"transport_mode", CHOICE, .choices = "RC, UC"}, {0}};

#define OLD_KEYS                                                                                   \
  {"manager", REFUSED, .why = "Write stream_type and engine"},                                     \
      {"protocol", REFUSED, .why = "Write it in local_addr, as udp://HOST:PORT"}, {                \
    "rdma_config", REFUSED, .why = "Write socket_config and roce_config"                           \
  }

static const Key interface[] = {
    {"name", TEXT, NEEDED},
    {"address", TEXT},
    {"socket_config", MAP, .keys = socket_config},
    {"roce_config", MAP, .keys = roce_config},
    {"rx", MAP, .keys = rx},
    {"tx", MAP, .keys = tx},
    OLD_KEYS,
    {0},
};

static const Key top[] = {
    {"version", NUMBER, RANGE(1, 1)},
    {"stream_type", CHOICE, .choices = "raw, socket"},
    {"engine", CHOICE, .choices = "dpdk, ibverbs, socket, default"},
    {"master_core", CORE, .why = "there is no master thread"},
    {"loopback", CHOICE, .choices = "sw, "},
    {"log_level", CHOICE, .choices = "trace, debug, info, warn, error, critical, off",
     .why = MESSAGES},
    {"debug", FLAG, .why = MESSAGES},
    {"tx_meta_buffers", NUMBER, ANY_COUNT, .why = POOLS},
    {"rx_meta_buffers", NUMBER, ANY_COUNT, .why = POOLS},
    {"memory_regions", MAP, LIST, .keys = region},
    {"interfaces", MAP, LIST | NEEDED, .keys = interface},
    OLD_KEYS,
    {0},
};

static gboolean is_choice(const char *text, const char *choices) {
  g_auto(GStrv) words = g_strsplit(choices, ", ", -1);
  for (GStrv word = words; *word; word++)
    if (g_ascii_strcasecmp(text, *word) == 0)
      return TRUE;
  return FALSE;
}

/* Says what the value should be, as text to free. NULL if the value is right. */
static char *find_fault(const Key *key, const char *text) {
  guint64 number;
  DqRange range;
  DqAddress address;
  switch (key->type) {
  case NUMBER:
    return dq_text_to_number(text, key->most, &number) && number >= key->least ? NULL
           : key->least == key->most
               ? g_strdup_printf("%lu", key->most)
               : g_strdup_printf("a number from %lu to %lu", key->least, key->most);
  case CORE:
    return g_str_equal(text, "-1") || dq_text_to_number(text, G_MAXUINT16, &number)
               ? NULL
               : g_strdup("a core's number, or -1 for any");
  case FLAG: return dq_text_to_flag(text) >= 0 ? NULL : g_strdup("true or false");
  case CHOICE:
    return is_choice(text, key->choices)
               ? NULL
               : g_strconcat("one of: ", key->choices,
                             g_str_has_suffix(key->choices, " ") ? "\"\"" : "", NULL);
  case PORTS:
    return dq_text_to_range(text, G_MAXUINT16, &range)
               ? NULL
               : g_strdup("a port up to 65535, or a range such as 4096-4099");
  case ADDRESS:
    return dq_address_parse(text, &address) ? NULL : g_strdup("an address such as 192.0.2.7");
  case MAC:
    return strlen(text) <= 17 && ether_aton_r(text, &(struct ether_addr){0})
               ? NULL
               : g_strdup("a MAC address such as 02:00:00:00:00:01");
  default: return NULL;
  }
}

static void check_map(const DqNode *map, const char *name, const Key *keys, gboolean is_root,
                      DqDiagnostics *diagnostics);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tables above. */
static void check_value(const Key *key, const DqNode *node, DqDiagnostics *diagnostics) {
  if (node->text && node->text[0] == '<' && g_str_has_suffix(node->text, ">")) {
    dq_diagnostics_error(diagnostics, node->line, "%s is still the placeholder %s. Fill it in.",
                         key->name, node->text);
  } else if (key->type == MAP && node->kind == DQ_NODE_MAP) {
    check_map(node, key->name, key->keys, FALSE, diagnostics);
  } else if (key->type == MAP || node->kind != DQ_NODE_TEXT || !node->text) {
    dq_diagnostics_error(diagnostics, node->line, "%s must have %s. Check the indentation.",
                         key->name, key->type == MAP ? "keys of its own" : "one value");
  } else {
    g_autofree char *fault = find_fault(key, node->text);
    if (fault)
      dq_diagnostics_error(diagnostics, node->line, "%s cannot be \"%s\". Give %s.", key->name,
                           node->text, fault);
  }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void check_entry(const Key *key, guint line, const DqNode *value,
                        DqDiagnostics *diagnostics) {
  const DqNode *node;
  if (key->type == REFUSED) {
    dq_diagnostics_error(diagnostics, line,
                         "%s is of an older format, which DAQIRI refuses too. %s.", key->name,
                         key->why);
    return;
  }
  if (key->why)
    dq_diagnostics_note(diagnostics, line, "%s has no effect here: %s.", key->name, key->why);
  if (value->values->len > MOST_ENTRIES)
    dq_diagnostics_error(diagnostics, line, "%s has too many entries: the limit is %d.", key->name,
                         MOST_ENTRIES);
  else if (value->kind == DQ_NODE_EMPTY && key->type != MAP && !(key->flags & LIST) &&
           !(key->choices && is_choice("", key->choices)))
    dq_diagnostics_error(diagnostics, line, "%s has no value. Give one, or leave the key out.",
                         key->name);
  else if (value->kind != DQ_NODE_EMPTY && !(key->flags & LIST))
    check_value(key, value, diagnostics);
  else if (value->kind != DQ_NODE_EMPTY)
    DQ_EACH_NODE (node, value)
      check_value(key, node, diagnostics);
}

static gboolean is_of_a_benchmark(const char *name) {
  return g_regex_match_simple("^(socket_|rdma_)?bench_", name, G_REGEX_RAW, 0);
}

static void refuse_key(const DqNode *key, const char *name, const Key *keys,
                       DqDiagnostics *diagnostics) {
  g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(32, NULL, TRUE);
  for (; keys->name; keys++)
    if (keys->type != REFUSED)
      g_ptr_array_add(names, (gpointer)keys->name);
  g_autofree char *hint = dq_suggest(key->text ? key->text : "", (const char *const *)names->pdata);
  g_autofree char *all = g_strjoinv(", ", (GStrv)names->pdata);
  dq_diagnostics_error(diagnostics, key->line, "Unknown key \"%s\" in %s.%s%s%s",
                       key->text ? key->text : "", name, *hint ? hint : " Its keys are ",
                       *hint ? "" : all, *hint ? "" : ".");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void check_map(const DqNode *map, const char *name, const Key *keys, gboolean is_root,
                      DqDiagnostics *diagnostics) {
  guint64 seen = 0;
  for (guint i = 0; i < MIN(map->keys->len, MOST_ENTRIES); i++) {
    const DqNode *given = map->keys->pdata[i];
    const Key *key = keys;
    while (key->name && g_strcmp0(key->name, given->text) != 0)
      key++;
    if (key->name && seen >> (key - keys) & 1)
      dq_diagnostics_error(diagnostics, given->line, "%s is given twice in %s. Keep one.",
                           key->name, name);
    else if (key->name)
      check_entry(key, given->line, map->values->pdata[i], diagnostics);
    else if (!is_root || !given->text || !is_of_a_benchmark(given->text))
      refuse_key(given, name, keys, diagnostics);
    seen |= 1UL << (key - keys);
  }
  for (const Key *key = keys; key->name; key++)
    if (key->flags & NEEDED && !dq_node_peek(map, key->name))
      dq_diagnostics_error(diagnostics, map->line, "%s lacks %s. Add it.", name, key->name);
}

static void check_neighbours(const DqNode *map, const char *own, DqDiagnostics *diagnostics) {
  guint count = 0;
  for (guint i = 0; i < map->keys->len; i++) {
    const DqNode *key = map->keys->pdata[i];
    if (g_strcmp0(key->text, own) == 0 && count++)
      dq_diagnostics_error(diagnostics, key->line, "%s is given twice. Keep one.", own);
    else if (key->text && !g_str_equal(key->text, own) && !is_of_a_benchmark(key->text))
      dq_diagnostics_note(diagnostics, key->line, "%s lies outside daqiri.cfg, and is not read.",
                          key->text);
  }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void note_unused(const DqNode *map, const Key *keys, DqDiagnostics *diagnostics) {
  for (const Key *key = keys; key->name; key++) {
    const DqNode *value = dq_node_peek(map, key->name), *node;
    if (!dq_node_at(value, 0) || key->why || g_str_equal(key->name, "name") ||
        g_str_equal(key->name, "version"))
      continue;
    const DqNode *given = map->keys->pdata[dq_node_find_key(map, key->name)];
    if (!given->is_used)
      dq_diagnostics_note(
          diagnostics, given->line,
          "%s has no effect on line %u: it does not apply there, or another key takes its place.",
          key->name, given->line);
    else if (key->type == MAP)
      DQ_EACH_NODE (node, value)
        note_unused(node, key->keys, diagnostics);
  }
}

void dq_schema_note_unused(const DqNode *config, DqDiagnostics *diagnostics) {
  note_unused(config, top, diagnostics);
}

const DqNode *dq_schema_check(const DqNode *root, DqDiagnostics *diagnostics) {
  const DqNode *outer = dq_node_get(root, "daqiri"),
               *config = outer ? dq_node_get(outer, "cfg") : root;
  if (!config || config->kind != DQ_NODE_MAP) {
    dq_diagnostics_error(
        diagnostics, dq_node_line(root, "daqiri"),
        "This is no DAQIRI configuration. That is a map under daqiri: and cfg:, or "
        "the whole document.");
    return NULL;
  }
  if (outer) {
    check_neighbours(root, "daqiri", diagnostics);
    check_neighbours(outer, "cfg", diagnostics);
  }
  check_map(config, "the configuration", top, config == root, diagnostics);
  return config;
}
