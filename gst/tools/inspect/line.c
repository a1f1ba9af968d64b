/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/line.h"

#include "packet/parse.h"

#include <math.h>

#define NOISE_RUN 8
#define LONGEST_TRAILER 16

enum { TUNNEL, DESTINATION_PORT, ECPRI_TYPE, SOURCE, DESTINATION, SOURCE_PORT, VLAN, TESTS };

/* NULL where the flow has no such thing. */
static char *write_test(const Flow *flow, guint test) {
  const DqTuple *tuple = &flow->tuple;
  const gboolean is_udp = tuple->kind == DQ_KIND_UDP;
  switch (test) {
  case TUNNEL: return flow->tunnel ? g_strconcat("decap=", tunnel_name(flow->tunnel), NULL) : NULL;
  case DESTINATION_PORT:
    return is_udp ? g_strdup_printf("udp-dst=%u", tuple->destination_port) : NULL;
  case ECPRI_TYPE:
    return tuple->kind == DQ_KIND_ECPRI ? g_strdup_printf("ecpri-type=%u", tuple->ecpri_type)
                                        : NULL;
  case SOURCE:
    return is_udp ? g_strconcat("ip-src=", dq_address_text(&tuple->source).text, NULL) : NULL;
  case DESTINATION:
    return is_udp ? g_strconcat("ip-dst=", dq_address_text(&tuple->destination).text, NULL) : NULL;
  case SOURCE_PORT: return is_udp ? g_strdup_printf("udp-src=%u", tuple->source_port) : NULL;
  default:
    return tuple->vlan != DQ_UNTAGGED && !flow->tunnel ? g_strdup_printf("vlan=%u", tuple->vlan)
                                                       : NULL;
  }
}

char *write_rule(const Flow *flow, const GPtrArray *flows) {
  g_autoptr(GPtrArray) alike = g_ptr_array_new();
  GString *rule = g_string_new(NULL);
  g_ptr_array_extend(alike, (GPtrArray *)flows, NULL, NULL);
  for (guint test = 0; test < TESTS; test++) {
    g_autofree char *own = write_test(flow, test);
    const guint before = alike->len;
    for (guint i = before; own && i--;) {
      g_autofree char *other = write_test(alike->pdata[i], test);
      if (g_strcmp0(own, other) != 0)
        g_ptr_array_remove_index_fast(alike, i);
    }
    if (own && (alike->len < before || test == TUNNEL))
      g_string_append_printf(rule, "%s%s", rule->len ? "," : "", own);
  }
  return g_string_free(rule, rule->len == 0);
}

static guint field_end(DqField field) {
  return field.offset < SAMPLE_HEAD ? field.offset + field.bytes : 0;
}

/* Whether the byte takes many values, and belongs to no counter. */
static gboolean is_noisy(const Order *order, guint at) {
  gboolean seen[256] = {0};
  guint values = 0;
  for (guint i = 0; i < order->counters->len; i++)
    if (counter_overlaps(&g_array_index(order->counters, Counter, i), (DqField){at, 1, 0, 8}))
      return FALSE;
  for (guint i = 0; i < order->packets.count; i++) {
    values += !seen[order->packets.at[i]->bytes[at]];
    seen[order->packets.at[i]->bytes[at]] = TRUE;
  }
  return values > 1;
}

static guint find_noise(const Order *order, guint start, guint reach) {
  for (; start < reach; start += 2) {
    guint noisy = 0;
    for (guint at = start; at < MIN(start + NOISE_RUN, reach); at++)
      noisy += is_noisy(order, at);
    if (noisy * 2 >= MIN(NOISE_RUN, reach - start) &&
        is_noisy(order, start) + is_noisy(order, start + 1) > (start % 4 != 0))
      break;
  }
  return MIN(start, reach);
}

guint measure_copy(const Order *order, guint at) {
  const DqField field = order->counter->number.field;
  gboolean is_copy = field_end(field) && at >= field_end(field) &&
                     at + field.bytes <= MIN(order->packets.reach, SAMPLE_HEAD);
  for (guint i = 0; is_copy && i < order->packets.count; i++) {
    const guint8 *bytes = order->packets.at[i]->bytes;
    is_copy = memcmp(bytes + at, bytes + field.offset, field.bytes) == 0;
  }
  return is_copy ? field.bytes : 0;
}

/* Headers are constant but for their counters, and samples are not. A header has no need to repeat
 * its counter, but test patterns often begin with it. */
guint guess_header(const Order *order) {
  static const guint8 zeros[2 * NOISE_RUN];
  const guint reach = MIN(order->packets.reach, SAMPLE_HEAD);
  guint least = MAX(field_end(order->counter->number.field),
                    MAX(field_end(order->place.number.field), field_end(order->lane.number.field)));
  if (order->has_records || least == 0 || least >= order->size)
    return 0;
  if (least % 4 && least + 2 < reach && is_noisy(order, least) && is_noisy(order, least + 1))
    return least;
  const guint width = order->counter->number.field.bytes;
  const guint noise = find_noise(order, (least + 3) / 4 * 4, reach);
  if (noise < reach &&
      (noise < least + sizeof zeros ||
       memcmp(order->packets.at[0]->bytes + noise - sizeof zeros, zeros, sizeof zeros) != 0))
    return noise >= least + width ? noise - measure_copy(order, noise - width) : noise;
  /* Samples may be constant too. Their size is likely a round one. */
  for (guint start = (least + 3) / 4 * 4; start <= noise && start < order->size; start += 4)
    least = __builtin_ctz(order->size - start) > __builtin_ctz(order->size - least) ? start : least;
  return least;
}

static void append_field(GString *line, const char *name, DqField field, Packets packets) {
  g_autofree char *text = field_text(field, packets);
  g_string_append_printf(line, " %s=%s", name, text);
}

static void append_match(GString *line, DqRange sizes, const Flow *flow) {
  if (flow->least_length >= sizes.first && flow->most_length <= sizes.last)
    return;
  g_string_append_printf(line, " match=length=%lu", sizes.first);
  if (sizes.last > sizes.first)
    g_string_append_printf(line, "-%lu", sizes.last);
}

static void append_frame(GString *line, const Order *order) {
  const Cycle *place = &order->place;
  append_field(line, "frame", order->counter->number.field, order->packets);
  if (cycle_exists(place))
    append_field(line, "sequence", place->number.field, order->packets);
  if (place->least)
    g_string_append_printf(line, " sequence-base=%lu", place->least);
  if (place->step > 1)
    g_string_append_printf(line, " sequence-step=%lu", place->step);
  g_string_append_printf(line, " packets-per-frame=%lu",
                         cycle_exists(place) ? place->slots : order->counter->most_repeats);
}

static void append_sequence(GString *line, const Counter *counter, const Order *order) {
  g_autofree char *text = counter_text(counter, order->packets);
  const double round = counter->unit ? 1e9
                                     : (counter->modulus ? (double)counter->modulus
                                                         : ldexp(1, counter->number.field.width)) /
                                           counter->step;
  const guint most = (guint)CLAMP(MIN(counter->values, round) / 4, 1, 1024);
  g_string_append_printf(line, " sequence=%s", text);
  if (counter->base)
    g_string_append_printf(line, " sequence-base=%lu", counter->base);
  if (counter->modulus)
    g_string_append_printf(line, " sequence-modulus=%lu", counter->modulus);
  if (counter->step != 1)
    g_string_append_printf(line,
                           counter->step == floor(counter->step) ? " sequence-step=%.0f"
                                                                 : " sequence-step=%.15g",
                           counter->step);
  g_string_append_printf(line, " origin=first packets-per-frame=%u",
                         1U << (g_bit_storage(most) - 1));
}

static void append_lanes(GString *line, const Cycle *lane, Packets packets) {
  append_field(line, "lane", lane->number.field, packets);
  if (lane->step == 1 && lane->slots == lane->count)
    g_string_append_printf(line, " lanes=%lu-%lu", lane->least, lane->values[lane->count - 1]);
  else
    for (guint i = 0; i < lane->count; i++)
      g_string_append_printf(line, "%s%lu", i ? "," : " lanes=", lane->values[i]);
}

/* A counter that lies further from the end may have samples behind it. */
guint guess_trailer(const Line *line, const Order *order) {
  const guint at = line->counter ? line->counter->number.field.offset : 0;
  return at >= SAMPLE_HEAD && order->packets.reach - at <= LONGEST_TRAILER
             ? order->packets.reach - at
             : 0;
}

static void append_sizes(GString *text, const Line *line, const Order *order) {
  const guint trailer = guess_trailer(line, order);
  const guint64 full = line->sizes.last - line->header - trailer;
  if (line->header)
    g_string_append_printf(text, " payload-offset=%u", line->header);
  if (trailer)
    g_string_append_printf(text, " trailer-size=%u", trailer);
  if (line->sizes.first == line->sizes.last)
    return;
  g_string_append_printf(text, " payload-size=%lu", full);
  if (line->counter == order->counter && order->last_size == line->sizes.first &&
      order->size == line->sizes.last)
    g_string_append_printf(text, " frame-size=%lu",
                           (order->place.slots - 1) * full + order->last_size - line->header);
  else
    g_string_append(text, " short-packets=keep");
}

char *write_properties(const Line *line, const Order *order, const Flow *flow) {
  GString *text = g_string_new(NULL);
  append_match(text, line->sizes, flow);
  if (!line->counter)
    g_string_append(text, " packets-per-frame=1");
  else if (line->counter == order->counter && order->numbers_frames)
    append_frame(text, order);
  else
    append_sequence(text, line->counter, order);
  if (line->has_lanes)
    append_lanes(text, &order->lane, order->packets);
  append_sizes(text, line, order);
  return g_string_free(text, FALSE);
}

char *quote_value(const char *value) {
  return g_regex_match_simple("^[A-Za-z0-9_@%+=:,./-]+\\z", value, G_REGEX_RAW, 0)
             ? g_strdup(value)
             : g_shell_quote(value);
}
