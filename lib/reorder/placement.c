/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/placement.h"

#include "reorder/fingerprint.h"

/* Headers are prefetched this many packets ahead. */
#define AHEAD 32

gboolean dq_placement_check(const DqRules *rules, const DqBurst *burst, GError **error) {
  for (guint i = 0; rules->from_link && !burst->has_headers && i < burst->count; i++)
    if (rules->first_offset < burst->packets[i].header_length)
      return dq_refuse(error,
                       "With offset-base=link, offset %u lies in the %u bytes of headers that this "
                       "source does not deliver. Use larger offsets, or offset-base=payload.",
                       rules->first_offset, burst->packets[i].header_length);
  return TRUE;
}

gboolean dq_placement_is_on_host(const DqRules *rules, const DqBurst *burst) {
  return rules->fields.count == 0 || dq_placement_has_heads(burst);
}

static inline void prefetch_ends(const DqPacket *packet, guint32 header) {
  __builtin_prefetch(packet->data, 0, 2);
  __builtin_prefetch(packet->data + MAX(header + 15, 31), 0, 2);
  __builtin_prefetch(packet->data + packet->length - 8, 0, 2);
}

static void read_fingerprints(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                              DqColumns columns) {
  const guint32 offset = rules->payload_offset, trailer = rules->trailer_size;
  const guint32 least = dq_fingerprint_long((DqMargins){.header = offset, .trailer = trailer});
  const gboolean from_link = rules->from_link;
  guint64 *restrict fingerprint = columns.values + rules->fields.count;
  for (guint i = 1; first == 0 && count > 1 && !burst->heads && i < MIN(AHEAD, burst->count); i++)
    prefetch_ends(&burst->packets[i], offset - (from_link ? burst->packets[i].header_length : 0));
  for (guint i = first; i < first + count; i++, fingerprint += columns.width) {
    const DqPacket *packet = &burst->packets[i];
    const guint link = from_link ? packet->header_length : 0;
    if (i + AHEAD < burst->count && !burst->heads)
      prefetch_ends(packet + AHEAD, offset - link);
    const guint8 *payload = burst->heads ? burst->heads[i] : packet->data;
    const DqMargins margins = {.header = offset - link, .trailer = trailer};
    *fingerprint = G_LIKELY(packet->length >= least && link <= offset)
                       ? dq_fingerprint_of_long(payload, packet->length, margins)
                       : dq_fingerprint(payload, packet->length, margins);
  }
}

static inline guint64 read_field(DqField field, DqFieldView view) {
  guint64 word;
  if (G_UNLIKELY(field.offset + sizeof word > view.end))
    return dq_field_read(field, view);
  memcpy(&word, view.base + field.offset, sizeof word);
  word = field.big_endian ? GUINT64_FROM_BE(word) >> (64 - 8 * field.bytes) : word;
  return word >> field.low & dq_field_max(field);
}

static inline DqFieldView view_on_host(const DqRules *rules, const DqBurst *burst, guint index) {
  DqFieldView view = dq_placement_view(rules, burst, &burst->packets[index]);
  if (burst->heads)
    view.base += burst->heads[index] - burst->packets[index].data;
  return view;
}

static void read_fields_of_one(const DqRules *rules, DqFieldView view, guint64 *restrict values) {
  for (guint f = 0; f < rules->fields.count; f++)
    if (rules->fields.list[f].bytes)
      values[f] = read_field(rules->fields.list[f], view);
}

/* A field at a time, so that the cache misses of many packets overlap. */
void dq_placement_read(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                       DqColumns columns) {
  const guint near = rules->from_link ? 0 : rules->first_offset;
  const gboolean has_counter = dq_rules_have_counter(rules);
  if (has_counter)
    read_fingerprints(rules, burst, first, count, columns);
  if (count == 1) {
    read_fields_of_one(rules, view_on_host(rules, burst, first), columns.values);
    return;
  }
  for (guint f = 0; f < rules->fields.count; f++) {
    const DqField field = rules->fields.list[f];
    guint64 *values = columns.values + f;
    for (guint i = 0; field.bytes && i < count; i++) {
      if (f == 0 && !has_counter && first + i + AHEAD < burst->count && !burst->heads)
        __builtin_prefetch(burst->packets[first + i + AHEAD].data + near);
      values[i * columns.width] = read_field(field, view_on_host(rules, burst, first + i));
    }
  }
}

static inline gboolean find_lane(const DqLaneAxes *axes, DqColumns row, guint16 *lane) {
  guint number = 0;
  for (const DqLaneAxis *axis = axes->axes; axis < axes->axes + axes->count; axis++) {
    const int index = dq_lane_axis_find(axis, dq_columns_get(row, axis->field));
    if (index < 0)
      return FALSE;
    number = number * axis->length + index;
  }
  *lane = number;
  return TRUE;
}

static inline DqWide read_counting(const DqCounting *counting, DqColumns row) {
  return dq_wrap(dq_placement_sum(&counting->sum, row) - counting->base, counting->modulus);
}

/* A place whose step is learned is left as it came, for the startup to round. */
static inline void read_position(const DqRules *rules, DqColumns row, DqArrival *arrival) {
  arrival->counter = read_counting(&rules->counter, row);
  arrival->packet_count =
      rules->packet_count == DQ_NO_FIELD ? 0 : dq_columns_get(row, rules->packet_count);
  if (!rules->by_frame) {
    arrival->timestamp = (guint64)dq_placement_sum(&rules->clock.ticks, row);
    return;
  }
  DqWide place = read_counting(&rules->place, row);
  place = rules->place.learns_step ? place : dq_step_round(rules->place.step, place);
  arrival->place = place < 0 || place > G_MAXUINT64 ? G_MAXUINT64 : (guint64)place;
}

static inline const DqHeaderValues *read_values(const DqRules *rules, DqColumns row,
                                                DqHeaderValues *values) {
  if (!dq_rules_have_values(rules) || !values)
    return NULL;
  values->clock = dq_placement_clock(&rules->clock, row);
  for (guint i = 0; i < rules->kept; i++)
    values->kept[i] = dq_columns_get(row, rules->kept_fields[i]);
  return values;
}

static inline guint64 read_header_length(const DqRules *rules, DqColumns row) {
  const DqTerm term = rules->header_length;
  return term.field == DQ_NO_FIELD
             ? 0
             : MIN(dq_columns_get(row, term.field), G_MAXUINT32) * term.factor;
}

/* FALSE if that leaves no samples. */
static inline gboolean skip_header(const DqRules *rules, DqColumns row, DqArrival *arrival) {
  const guint64 length = read_header_length(rules, row);
  if (length >= arrival->size)
    return FALSE;
  arrival->data += length;
  arrival->size -= length;
  return TRUE;
}

/* All but the lane and the header's length. */
static inline void read_arrival(const DqRules *rules, const DqPacket *packet, DqFieldView view,
                                DqColumns row, DqArrival *arrival, DqHeaderValues *values) {
  read_position(rules, row, arrival);
  arrival->data = view.base + rules->payload_offset;
  arrival->size = view.end - rules->payload_offset - rules->trailer_size;
  arrival->time = packet->time;
  arrival->values = read_values(rules, row, values);
  arrival->fingerprint = row.values[rules->fields.count];
  arrival->sender = packet->sender;
}

gboolean dq_placement_decode_one(const DqRules *rules, const DqBurst *burst, guint index,
                                 DqColumns row, DqArrival *arrival, DqHeaderValues *values) {
  const DqPacket *packet = &burst->packets[index];
  if (!arrival)
    return read_values(rules, row, values) != NULL;
  const DqFieldView view = dq_placement_view(rules, burst, packet);
  read_arrival(rules, packet, view, row, arrival, values);
  return !dq_placement_fails(rules, &rules->match, row, view, packet->length) &&
         find_lane(&rules->axes, row, &arrival->lane) && skip_header(rules, row, arrival);
}

/* For plain rules, whose rows have the counter and the fingerprint. It stops at the first packet
 * that needs the general code. */
static guint decode_plain(const DqRules *rules, const DqPacket *packets, guint count,
                          DqColumns columns, DqArrival *arrivals) {
  const guint least = rules->least_length, offset = rules->payload_offset;
  const guint overhead = offset + rules->trailer_size;
  const guint64 largest = rules->counter.modulus - 1;
  gsize i = 0;
  for (; i < count && packets[i].length >= least && columns.values[2 * i] <= largest; i++)
    arrivals[i] = (DqArrival){.counter = columns.values[2 * i],
                              .data = packets[i].data + offset,
                              .time = packets[i].time,
                              .size = packets[i].length - overhead,
                              .fingerprint = columns.values[2 * i + 1],
                              .sender = packets[i].sender};
  return i;
}

DqDecoded dq_placement_decode(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                              DqColumns columns, DqArrival *arrivals, DqHeaderValues *values,
                              DqReport *report) {
  const guint plain =
      rules->is_plain ? decode_plain(rules, burst->packets + first, count, columns, arrivals) : 0;
  DqArrival *arrival = arrivals + plain;
  DqDecoded decoded = {.end = plain};
  for (guint i = plain; i < count; i++) {
    const DqPacket *packet = &burst->packets[first + i];
    DqFieldView view = dq_placement_view(rules, burst, packet);
    const DqColumns row = dq_columns_from(columns, i);
    gboolean wanted = !dq_placement_fails(rules, &rules->match, row, view, packet->length);
    if (G_UNLIKELY(wanted && view.end < rules->least_length)) {
      dq_report_loss(report, DQ_REORDER_MALFORMED, 1,
                     "A packet of %u bytes is malformed: the fields, payload-offset and "
                     "trailer-size need %u. Correct them, or leave such packets out with match.",
                     view.end, rules->least_length);
    } else if (!wanted || !find_lane(&rules->axes, row, &arrival->lane)) {
      dq_report_add(report, DQ_REORDER_FILTERED, 1);
    } else {
      read_arrival(rules, packet, view, row, arrival, &values[i]);
      if (G_UNLIKELY(i != decoded.end) && decoded.end)
        decoded.longest_gap = MAX(decoded.longest_gap, i - decoded.end);
      decoded.first = decoded.end ? decoded.first : i;
      decoded.end = i + 1;
      if (G_LIKELY(skip_header(rules, row, arrival)))
        arrival++;
      else
        dq_report_loss(report, DQ_REORDER_MALFORMED, 1,
                       "A packet is malformed: header-length gives %lu bytes, and it has %u. Check "
                       "that, or leave such packets out with match.",
                       read_header_length(rules, row), arrival->size);
    }
  }
  decoded.count = arrival - arrivals;
  return decoded;
}
