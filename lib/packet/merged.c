/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packet/merged.h"

#include "packet/checksum.h"

/* A counter that repeats at a shorter distance is a ramp of samples, or records in one datagram. */
#define LEAST_SEGMENT 32
#define MOST_SEGMENT 9000
#define HEADER_BYTES 16
#define ENOUGH_EVIDENCE 6
/* The limit for one flow. It starts again when much longer packets come, which may be merged. */
#define MOST_SEARCHES 16

static guint16 read_counter(const guint8 *datagram, const DqRepetition *how) {
  const guint8 *at = datagram + how->offset;
  return how->is_big_endian ? at[0] << 8 | at[1] : at[1] << 8 | at[0];
}

static guint count_segments(guint length, guint size) {
  return (length + size - 1) / size;
}

static gboolean continues(const DqMergeDetector *self, const guint8 *payload,
                          const DqRepetition *how) {
  if (how->offset + 2 > self->last_length)
    return FALSE;
  const guint advance = count_segments(self->last_length, how->size) * how->step;
  return (guint16)(read_counter(self->last_head, how) + advance) == read_counter(payload, how);
}

/* Records within one datagram can count too, but only the first has the datagram's header before
 * it. So most of the bytes that begin every packet must also begin the second datagram. */
static gboolean repeats_header(const DqMergeDetector *self, const guint8 *payload, guint length,
                               const DqRepetition *how) {
  guint constant = 0, repeated = 0;
  for (guint at = 0; at < MIN(HEADER_BYTES, MIN(self->last_length, length - how->size)); at++) {
    const gboolean is_constant = payload[at] && payload[at] == self->last_head[at];
    constant += is_constant;
    repeated += is_constant && payload[how->size + at] == payload[at];
  }
  return constant < 2 || 2 * repeated >= constant;
}

/* Counts the steps of the counter that confirm @how. Any two numbers differ by some step, so the
 * first step counts only if the counter also goes on from the packet before. */
static guint count_steps(const DqMergeDetector *self, const guint8 *payload, guint length,
                         const DqRepetition *how) {
  guint steps = 0;
  for (guint at = how->size; at + how->offset + 2 <= length; at += how->size, steps++)
    if ((guint16)(read_counter(payload + at - how->size, how) + how->step) !=
        read_counter(payload + at, how))
      return 0;
  /* A counter may also begin anew in each packet. Ramps of samples do too, but by larger steps. */
  const gboolean counts_within = how->step == 1 && length % how->size == 0;
  const guint confirming = !steps                          ? 0
                           : continues(self, payload, how) ? steps
                           : counts_within                 ? steps - 1
                                                           : 0;
  return confirming && repeats_header(self, payload, length, how) ? confirming : 0;
}

/* Finds the @best repetition, and returns its steps. In a tie, a size that divides @length wins. */
static guint search(const DqMergeDetector *self, const guint8 *payload, guint length,
                    DqRepetition *best) {
  guint best_score = 1;
  for (guint field = 0; field < 2 * (DQ_MERGED_REACH - 1); field++) {
    DqRepetition how = {.offset = field / 2, .is_big_endian = field % 2};
    for (how.size = how.offset + 2; how.size <= MOST_SEGMENT && how.size + how.offset + 2 <= length;
         how.size++) {
      how.step = read_counter(payload + how.size, &how) - read_counter(payload, &how);
      const guint steps = how.step ? count_steps(self, payload, length, &how) : 0;
      const guint score = steps ? 2 * steps + (length % how.size == 0) : 0;
      if (score > best_score) {
        best_score = score;
        *best = how;
      }
    }
  }
  return best_score / 2;
}

static void gather_evidence(DqMergeDetector *self, const guint8 *payload, guint length,
                            guint *budget) {
  const guint steps = self->evidence ? count_steps(self, payload, length, &self->candidate) : 0;
  if (steps) {
    self->evidence += steps;
    return;
  }
  /* A packet with only one datagram is no evidence that the others were not merged. */
  if (self->evidence && length <= self->candidate.size)
    return;
  self->evidence = 0;
  if (g_bit_storage(length) > g_bit_storage(self->longest))
    self->searches = 0;
  self->longest = MAX(self->longest, length);
  if (self->searches == MOST_SEARCHES || !*budget)
    return;
  self->searches++;
  --*budget;
  const guint found = search(self, payload, length, &self->candidate);
  self->evidence = self->candidate.size >= LEAST_SEGMENT ? found : 0;
}

guint dq_merge_detector_add(DqMergeDetector *self, const guint8 *payload, guint length,
                            guint *budget) {
  if (self->segment_size)
    return self->segment_size;
  if (length >= 2 * LEAST_SEGMENT)
    gather_evidence(self, payload, length, budget);
  memcpy(self->last_head, payload, MIN(length, sizeof self->last_head));
  self->last_length = length;
  self->segment_size = self->evidence >= ENOUGH_EVIDENCE ? self->candidate.size : 0;
  return self->segment_size;
}

void dq_merged_write_segment(GByteArray *segment, const guint8 *frame, const DqParsed *parsed,
                             guint offset, guint size) {
  const guint length = MIN(size, parsed->tuple.length - offset);
  g_byte_array_set_size(segment, parsed->payload + length);
  memcpy(mempcpy(segment->data, frame, parsed->payload), frame + parsed->payload + offset, length);
  guint8 *ip = segment->data + parsed->network;
  guint8 *udp = segment->data + parsed->payload - DQ_UDP_HEADER;
  dq_ip_set_length(ip, segment->len - parsed->network);
  dq_write_be16(udp + 4, DQ_UDP_HEADER + length);
  dq_write_be16(udp + 6, 0);
  guint16 checksum = dq_checksum_udp(ip, udp, DQ_UDP_HEADER + length);
  checksum = checksum ? checksum : 0xFFFF;
  memcpy(udp + 6, &checksum, sizeof checksum);
}
