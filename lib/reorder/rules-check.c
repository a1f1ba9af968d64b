/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Settings that are each right by themselves, and do not go together. */
#include "reorder/rules.h"

/* A field that says where a packet goes. */
typedef struct {
  DqProperty setting;
  int field;
  gboolean is_partial; /* A step or a modulus leaves some of its bits to another setting. */
} Use;

static guint list_terms(Use *uses, const DqCounting *counting, DqProperty setting,
                        guint64 modulus) {
  const gboolean is_partial =
      modulus || counting->learns_step || counting->step.advance > counting->step.divisor;
  for (guint i = 0; i < counting->sum.count; i++)
    uses[i] =
        (Use){.setting = setting, .field = counting->sum.terms[i].field, .is_partial = is_partial};
  return counting->sum.count;
}

/* If two such fields share a bit, some slots can never be filled. */
static gboolean check_overlaps(const DqRules *rules, const DqReorderSettings *given,
                               GError **error) {
  const DqProperty place = rules->by_offset ? (DqProperty){"byte-offset", given->byte_offset}
                                            : (DqProperty){"sequence", given->sequence};
  Use uses[2 * DQ_MAX_TERMS + DQ_MAX_LANE_AXES];
  guint count = list_terms(uses, rules->by_frame ? &rules->place : &rules->counter, place,
                           given->sequence_modulus);
  if (rules->by_frame)
    count += list_terms(uses + count, &rules->counter, (DqProperty){"frame", given->frame},
                        given->frame_modulus);
  for (guint i = 0; i < rules->axes.count; i++)
    uses[count++] = (Use){.setting = {"lane", given->lane}, .field = rules->axes.axes[i].field};
  for (const Use *one = uses; one < uses + count; one++)
    for (const Use *other = one + 1; other < uses + count; other++) {
      if (!dq_fields_overlap(&rules->fields, one->field, other->field))
        continue;
      if (one->setting.name == other->setting.name)
        return dq_refuse(error, "%s=%s has two fields that overlap. Check their bytes and bits.",
                         one->setting.name, one->setting.value);
      if (!one->is_partial && !other->is_partial)
        return dq_refuse(error,
                         "%s=%s and %s=%s overlap, so one bit would say two things. Check their "
                         "bytes, or pick bits with .LOW-HIGH.",
                         one->setting.name, one->setting.value, other->setting.name,
                         other->setting.value);
    }
  return TRUE;
}

static gboolean check_context(const DqRules *rules, const DqReorderSettings *given,
                              GError **error) {
  const gboolean has_values =
      rules->frequency.field != DQ_NO_FIELD || rules->rate.field != DQ_NO_FIELD;
  if (has_values && !rules->context.count)
    return dq_refuse(error, "frequency-from and sample-rate-from need context-match. Give the "
                            "tests that their packets pass, as context-match=u8@0.4-7=4.");
  return has_values || !rules->context.count ||
         dq_refuse(error,
                   "context-match=%s needs frequency-from or sample-rate-from. Name a field of "
                   "those packets.",
                   given->context_match);
}

gboolean dq_rules_check_combinations(const DqRules *rules, const DqReorderSettings *given,
                                     GError **error) {
  if (rules->clock.ticks.count && !rules->clock.tick.advance && !dq_rules_check_time(rules))
    return dq_refuse(
        error,
        "time=%s needs time-unit to give frames their time. Without that it is only checked "
        "against another counter of a continuous stream. Set time-unit, or leave time out.",
        given->time);
  if (rules->packet_count != DQ_NO_FIELD && !dq_rules_have_counter(rules))
    return dq_refuse(error,
                     "packet-count=%s is for packets that sequence or frame places. Set "
                     "sequence=%s in its place.",
                     given->packet_count, given->packet_count);
  if (given->first_size && rules->by_bytes)
    return dq_refuse(error,
                     "first-size=%u needs frame and a payload-size. With byte-offset alone, "
                     "packets may have any length, so leave it out.",
                     given->first_size);
  if (given->first_size && given->short_packets == DQ_SHORT_KEEP)
    return dq_refuse(error,
                     "first-size=%u and short-packets=keep do not combine. Use byte-offset without "
                     "payload-size for packets of any length.",
                     given->first_size);
  return check_context(rules, given, error) && check_overlaps(rules, given, error);
}

static gboolean check_pads(const DqLaneAxis *axis, const DqReorderSettings *given,
                           const guint *numbers, guint count, GError **error) {
  for (guint i = 0; i < count; i++)
    if (dq_lane_axis_find(axis, numbers[i]) < 0)
      return dq_refuse(error,
                       "lanes=%s does not list input %u, so all its packets would be left out. "
                       "List it, or do not link sink_%u.",
                       given->lanes, numbers[i], numbers[i]);
  return axis->length == count ||
         dq_refuse(error,
                   "lanes=%s lists %u pads, and %u of them %s linked, so every frame would have "
                   "holes. Link the others, or list fewer.",
                   given->lanes, axis->length, count, count == 1 ? "is" : "are");
}

gboolean dq_rules_check_inputs(const DqRules *rules, const DqReorderSettings *given,
                               const guint *numbers, guint count, GError **error) {
  for (guint i = 0; count && i < rules->axes.count; i++)
    if (rules->fields.sources[rules->axes.axes[i].field] == DQ_FROM_PAD)
      return check_pads(&rules->axes.axes[i], given, numbers, count, error);
  const gboolean has_places = (rules->by_frame ? rules->place : rules->counter).sum.count ||
                              (rules->by_frame && given->packets_per_frame == 1);
  return count < 2 || has_places || rules->axes.count ||
         dq_refuse(error,
                   "%u inputs cannot make one frame, because no setting says where their packets "
                   "go. Set sequence or byte-offset, or lane=pad.",
                   count);
}
