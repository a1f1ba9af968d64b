/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/rules.h"

#include "base/status.h"

/* Two matches, four sums, the lanes, the kept fields, and five single ones. */
G_STATIC_ASSERT(2 * DQ_MAX_TESTS + 4 * DQ_MAX_TERMS + DQ_MAX_LANE_AXES + DQ_MAX_KEPT_FIELDS + 5 <=
                DQ_MAX_FIELDS);

static gboolean parse_single_fields(DqRules *rules, const DqReorderSettings *settings,
                                    GError **error) {
  const DqProperty count = {"packet-count", settings->packet_count},
                   length = {"header-length", settings->header_length};
  rules->packet_count = rules->header_length.field = DQ_NO_FIELD;
  return (!dq_text_is_set(count.value) ||
          dq_fields_add(&rules->fields, count.value, count, &rules->packet_count, error)) &&
         (!dq_text_is_set(length.value) ||
          (dq_term_parse(&rules->fields, length.value, length, &rules->header_length, error) &&
           dq_check_range("header-length's factor", rules->header_length.factor, 1, DQ_MAX_OFFSET,
                          error)));
}

static gboolean parse_shard(DqRules *rules, const char *text, GError **error) {
  g_auto(GStrv) sides = g_strsplit(dq_text_is_set(text) ? text : "0/1", "/", 2);
  guint64 shard, shards;
  if (!sides[1] || !dq_text_to_number(sides[0], G_MAXUINT, &shard) ||
      !dq_text_to_number(sides[1], G_MAXUINT, &shards) || shard >= shards)
    return dq_refuse(error, "shard=%s is no share. Write K/N, with K from 0 to N-1.", text);
  rules->shard = shard;
  rules->shards = shards;
  return TRUE;
}

static gboolean parse_step(DqCounting *counting, const char *name, const char *text,
                           GError **error) {
  counting->step = (DqStep){1, 1};
  counting->learns_step = text && g_ascii_strcasecmp(text, "auto") == 0;
  if (!dq_text_is_set(text) || counting->learns_step)
    return TRUE;
  if (!dq_ratio_parse(text, &counting->step))
    return dq_refuse(
        error, "%s-step=%s is no step. Write a number above 0 as 16, 552.96 or 125/3, or auto.",
        name, text);
  return counting->step.divisor <= G_MAXUINT32 ||
         dq_refuse(error, "%s-step=%s is too fine. Write it as A/B, with B below 2^32.", name,
                   text);
}

/* @counting has the base and the modulus as they were given. */
static gboolean parse_counting(DqRules *rules, DqProperty setting, const char *step,
                               DqCounting *counting, GError **error) {
  const char *name = setting.name;
  const guint64 modulus = counting->modulus;
  if (!dq_sum_parse(&rules->fields, setting, &counting->sum, error) ||
      !parse_step(counting, name, step, error))
    return FALSE;
  if (!counting->sum.count && (modulus || counting->base || counting->learns_step ||
                               counting->step.advance != counting->step.divisor))
    return dq_refuse(
        error, "%s-step=%s, %s-modulus=%lu and %s-base=%lu need %s. Name the field, as %s=u32be@0.",
        name, step ? step : "1", name, modulus, name, counting->base, name, name);
  if (counting->sum.range && modulus > counting->sum.range)
    return dq_refuse(error, "%s-modulus=%lu is more than the %s field holds. Give at most %lu.",
                     name, modulus, name, (guint64)counting->sum.range);
  return modulus != 1 || dq_refuse(error, "%s-modulus=1 cannot count. Give 2 or more.", name);
}

static gboolean parse_position(DqRules *rules, const DqReorderSettings *given, GError **error) {
  DqCounting sequence = {.modulus = given->sequence_modulus, .base = given->sequence_base};
  DqCounting frame = {.modulus = given->frame_modulus, .base = given->frame_base}, offset = {0};
  if (!parse_counting(rules, (DqProperty){"sequence", given->sequence}, given->sequence_step,
                      &sequence, error) ||
      !parse_counting(rules, (DqProperty){"frame", given->frame}, given->frame_step, &frame,
                      error) ||
      !parse_counting(rules, (DqProperty){"byte-offset", given->byte_offset}, NULL, &offset, error))
    return FALSE;
  rules->by_frame = frame.sum.count > 0;
  rules->by_offset = offset.sum.count > 0;
  rules->by_bytes = rules->by_offset && !(rules->by_frame && given->payload_size);
  if (rules->by_offset && sequence.sum.count)
    return dq_refuse(error, "byte-offset=%s and sequence=%s both give the place. Keep one.",
                     given->byte_offset, given->sequence);
  /* A place within a frame does not wrap by itself: one below the base is outside. */
  *(rules->by_frame ? &rules->place : &rules->counter) = rules->by_offset ? offset : sequence;
  if (rules->by_frame)
    rules->counter = frame;
  if (!rules->counter.modulus)
    rules->counter.modulus = rules->counter.sum.range;
  return TRUE;
}

static gboolean parse_keep(DqRules *rules, const char *text, GError **error) {
  g_auto(GStrv) items = dq_text_split(text ? text : "", ",");
  if (g_strv_length(items) > DQ_MAX_KEPT_FIELDS)
    return dq_refuse(error, "keep=%s has more than %d fields. Keep fewer.", text,
                     DQ_MAX_KEPT_FIELDS);
  for (GStrv item = items; *item; item++) {
    g_auto(GStrv) sides = g_strsplit(*item, ":", 2);
    if (!sides[1] || !dq_field_name_is_valid(g_strstrip(sides[0])))
      return dq_refuse(error,
                       "keep=%s: \"%s\" is no NAME:FIELD, such as bunch:u64le@16. A name begins "
                       "with a letter, and has up to %d letters, digits, - and _.",
                       text, *item, DQ_MAX_FIELD_NAME);
    for (guint i = 0; i < rules->kept; i++)
      if (g_str_equal(rules->kept_names[i], sides[0]))
        return dq_refuse(error, "keep=%s names %s twice. Give each field a name of its own.", text,
                         sides[0]);
    if (!dq_fields_add(&rules->fields, sides[1], (DqProperty){"keep", text},
                       &rules->kept_fields[rules->kept], error))
      return FALSE;
    rules->kept_names[rules->kept++] = g_strdup(sides[0]);
  }
  return TRUE;
}

static gboolean parse_quantity(DqRules *rules, DqProperty setting, DqQuantity *quantity,
                               GError **error) {
  *quantity = (DqQuantity){.field = DQ_NO_FIELD, .factor = {1, 1}};
  if (!dq_text_is_set(setting.value))
    return TRUE;
  const char *sign = setting.value + strcspn(setting.value, "*/");
  g_autofree char *field = g_strndup(setting.value, sign - setting.value);
  if (*sign &&
      (!dq_ratio_parse(sign + 1, &quantity->factor) || (*sign == '/' && strchr(sign + 1, '/'))))
    return dq_refuse(error,
                     "%s=%s: \"%s\" is no factor. Write FIELD, FIELD*K or FIELD/K, with K above 0.",
                     setting.name, setting.value, sign + 1);
  if (*sign == '/')
    quantity->factor =
        (DqStep){.advance = quantity->factor.divisor, .divisor = quantity->factor.advance};
  return dq_fields_add(&rules->fields, field, setting, &quantity->field, error);
}

static gboolean parse_context(DqRules *rules, const DqReorderSettings *given, GError **error) {
  return dq_match_parse(&rules->fields, (DqProperty){"context-match", given->context_match},
                        &rules->context, error) &&
         parse_quantity(rules, (DqProperty){"frequency-from", given->frequency_from},
                        &rules->frequency, error) &&
         parse_quantity(rules, (DqProperty){"sample-rate-from", given->sample_rate_from},
                        &rules->rate, error);
}

/* The first @data_fields are those that every data packet must have. */
static void summarize(DqRules *rules, guint data_fields) {
  const DqCounting *counter = &rules->counter;
  for (guint i = 0; i < rules->fields.count; i++) {
    const DqField field = rules->fields.list[i];
    rules->has_sources |= !field.bytes;
    rules->first_offset =
        field.bytes ? MIN(rules->first_offset, field.offset) : rules->first_offset;
    rules->least_length = i < data_fields ? MAX(rules->least_length, field.offset + field.bytes)
                                          : rules->least_length;
  }
  rules->is_plain = rules->fields.count == 1 && counter->sum.count == 1 &&
                    counter->sum.terms[0].factor == 1 && counter->sum.terms[0].divisor == 1 &&
                    !counter->sum.constant && !counter->base && !rules->by_frame &&
                    !rules->by_offset && !rules->match.count && !rules->axes.count &&
                    !rules->clock.ticks.count && !rules->kept && !rules->context.count &&
                    rules->packet_count == DQ_NO_FIELD &&
                    rules->header_length.field == DQ_NO_FIELD && !rules->from_link;
}

gboolean dq_rules_init(DqRules *rules, const DqReorderSettings *settings, GError **error) {
  DqFields *fields = &rules->fields;
  *rules = (DqRules){.from_link = settings->offset_base == DQ_OFFSETS_LINK,
                     .payload_offset = settings->payload_offset,
                     .trailer_size = settings->trailer_size,
                     .first_offset = settings->payload_offset,
                     .least_length = settings->payload_offset + settings->trailer_size + 1};
  if (!dq_match_parse(fields, (DqProperty){"match", settings->match}, &rules->match, error) ||
      !parse_position(rules, settings, error) ||
      !dq_lane_axes_parse(&rules->axes, fields, settings->lane, settings->lanes, &rules->lanes,
                          error) ||
      !parse_single_fields(rules, settings, error) || !parse_shard(rules, settings->shard, error) ||
      !dq_sensor_clock_init(&rules->clock, fields, settings, error) ||
      !parse_keep(rules, settings->keep, error))
    return FALSE;
  const guint data_fields = fields->count;
  if (!parse_context(rules, settings, error))
    return FALSE;
  summarize(rules, data_fields);
  return dq_rules_check_combinations(rules, settings, error);
}

void dq_rules_clear(DqRules *rules) {
  dq_lane_axes_clear(&rules->axes);
  dq_sensor_clock_clear(&rules->clock);
  for (; rules->kept; rules->kept--)
    g_free(rules->kept_names[rules->kept - 1]);
}

DqWide dq_rules_frames_per_wrap(const DqRules *rules, guint64 steps) {
  const DqCounting *counter = &rules->counter;
  const DqWide turn = counter->modulus * counter->step.divisor,
               frame = (DqWide)counter->step.advance * (rules->by_frame ? 1 : steps);
  return turn % frame ? -1 : turn / frame;
}
