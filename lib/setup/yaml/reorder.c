/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From a reorder_config to cudareorder's properties. */
#include "setup/yaml/mapping.h"

#include "base/text.h"

/* DAQIRI counts bits from the frame's first, which is the most significant of its byte. */
static void map_sequence(DqItem *item, const DqNode *bits) {
  const guint64 offset = dq_node_number(bits, "bit_offset", 0),
                width = dq_node_number(bits, "bit_width", 0);
  const guint64 end = offset % 8 + width, word = end > 32 ? 48 : (end + 7) / 8 * 8;
  g_autofree char *part = width == word
                              ? g_strdup("")
                              : g_strdup_printf(".%lu-%lu", word - end, word - end + width - 1);
  dq_item_set(item, bits->line, "sequence", "u%lu%s@%lu%s", word, word > 8 ? "be" : "", offset / 8,
              part);
}

static void map_method(const DqConfig *config, DqItem *item, const DqNode *method) {
  const DqNode *counted = dq_node_get(method, "seq_packets_per_batch"),
               *numbered = dq_node_get(method, "seq_batch_number");
  const DqNode *sequence = dq_node_get(counted ? counted : numbered, "sequence_number"),
               *batch = dq_node_get(numbered, "batch_number");
  const guint64 width = dq_node_number(sequence, "bit_width", 0),
                batch_width = dq_node_number(batch, "bit_width", 0);
  if (!counted == !numbered) {
    dq_diagnostics_error(config->diagnostics, method->line,
                         "method needs one of seq_packets_per_batch and seq_batch_number.");
    return;
  }
  if (batch_width > width)
    dq_diagnostics_error(
        config->diagnostics, dq_node_line(batch, "bit_width"),
        "The bit_width of batch_number is more than that of sequence_number. Correct one.");
  else if (dq_node_get(batch, "bit_offset"))
    dq_diagnostics_note(
        config->diagnostics, dq_node_line(batch, "bit_offset"),
        "The bit_offset of batch_number has no effect here: a frame's index follows "
        "from sequence_number.");
  map_sequence(item, sequence);
  dq_item_set(
      item,
      counted ? dq_node_line(counted, "packets_per_batch") : dq_node_line(numbered, "batch_number"),
      "packets-per-frame", "%lu",
      dq_node_number(counted, "packets_per_batch", 1UL << (width - MIN(batch_width, width))));
}

static const DqNode *get_either(const DqNode *map, const char *key, const char *other) {
  return dq_node_get(map, dq_node_get(map, key) ? key : other);
}

static void map_types(const DqConfig *config, DqItem *item, const DqNode *types) {
  const DqNode *input = get_either(types, "input_type", "input"),
               *output = get_either(types, "output_type", "output");
  const DqNode *order = get_either(types, "endianness", "input_endianness");
  if (!input || !output) {
    dq_diagnostics_error(config->diagnostics, types->line,
                         "data_types needs input_type and output_type.");
    return;
  }
  const char *bits = input->text + strlen("int"), kind = g_ascii_tolower(output->text[0]);
  const gboolean is_big = order && g_ascii_strcasecmp(order->text, "network") == 0;
  dq_item_set(item, input->line, "input-format", "s%s%s", bits,
              !bits[1] ? ""
              : is_big ? "be"
                       : "le");
  dq_item_set(item, output->line, "output-format", "%s%s",
              kind == 'i'   ? "s"
              : kind == 'b' ? "bf"
                            : "f",
              strpbrk(output->text, G_CSET_DIGITS));
}

void dq_map_reorder(const DqConfig *config, DqPart *part) {
  const DqNode *node = part->node, *flows = dq_map_list(part->interface, "rx", "flows"), *id;
  const DqNode *region = dq_map_region(config, dq_node_get(node, "memory_region"));
  DqItem *item = part->item;
  guint64 number;
  DQ_EACH_NODE (id, dq_node_get(node, "flow_ids"))
    if (dq_text_to_number(id->text, G_MAXUINT16, &number) &&
        !dq_node_find_number(flows, "id", number))
      dq_diagnostics_error(config->diagnostics, id->line,
                           "There is no flow %s. Give the id of one of flows.", id->text);
  dq_item_set(item, node->line, "offset-base", "link");
  dq_item_set(item, dq_node_line(node, "payload_byte_offset"), "payload-offset", "%lu",
              dq_node_number(node, "payload_byte_offset", 0));
  map_method(config, item, dq_node_get(node, "method"));
  if (dq_node_get(node, "data_types"))
    map_types(config, item, dq_node_get(node, "data_types"));
  if (dq_node_is(node, "missing_action", "drop"))
    dq_item_set(item, dq_node_line(node, "missing_action"), "incomplete", "drop");
  if (dq_node_is(node, "reorder_type", "cpu"))
    dq_item_set(item, dq_node_line(node, "reorder_type"), "backend", "cpu");
  else if (dq_node_is(region, "kind", "device") && dq_node_number(region, "affinity", 0))
    dq_item_set(item, dq_node_line(region, "affinity"), "gpu", "%lu",
                dq_node_number(region, "affinity", 0));
  if (region)
    dq_diagnostics_note(config->diagnostics, dq_node_line(node, "memory_region"),
                        "memory_region only picks the GPU here: cudareorder allocates its frames.");
}
