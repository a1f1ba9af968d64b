/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/rules.h"

#include "base/status.h"

#define MAX_SUM ((unsigned __int128)1 << 92)

G_STATIC_ASSERT(DQ_MAX_TESTS + 2 * DQ_MAX_TERMS + 5 <= DQ_MAX_FIELDS);

/* @text is a part of the property @name, whose whole is @value. */
static gboolean add_field(DqRules *rules, const char *text, int *index, const char *name,
                          const char *value, GError **error) {
  DqField field;
  const char *problem = dq_field_parse(text, &field);
  if (problem)
    return dq_refuse(error, "%s=%s: \"%s\" is no field: %s.", name, value, text, problem);
  *index = (int)rules->field_count++;
  rules->fields[*index] = field;
  rules->first_offset = MIN(rules->first_offset, field.offset);
  rules->least_length = MAX(rules->least_length, field.offset + field.bytes);
  return TRUE;
}

static gboolean add_optional(DqRules *rules, const char *name, const char *value, int *index,
                             GError **error) {
  *index = DQ_NO_FIELD;
  return !dq_text_is_set(value) || add_field(rules, value, index, name, value, error);
}

static gboolean parse_match(DqRules *rules, const char *text, GError **error) {
  g_auto(GStrv) tests = dq_text_split(text ? text : "", ",");
  if (g_strv_length(tests) > DQ_MAX_TESTS)
    return dq_refuse(error, "match=%s has more than %d tests. Use wider fields.", text,
                     DQ_MAX_TESTS);
  for (GStrv test = tests; *test; test++) {
    g_auto(GStrv) sides = g_strsplit(*test, "=", 2);
    int field = DQ_NO_FIELD;
    if (!sides[1])
      return dq_refuse(error, "match=%s: \"%s\" is no test. Write FIELD=N or length=N.", text,
                       *test);
    if (!g_str_equal(g_strstrip(sides[0]), "length") &&
        !add_field(rules, sides[0], &field, "match", text, error))
      return FALSE;
    guint64 max = field == DQ_NO_FIELD ? G_MAXUINT32 : dq_field_max(rules->fields[field]);
    rules->tests[rules->test_count].field = field;
    if (!dq_text_to_number(sides[1], max, &rules->tests[rules->test_count++].value))
      return dq_refuse(error, "match=%s: %s can never be \"%s\". Give a number from 0 to %lu.",
                       text, sides[0], sides[1], max);
  }
  return TRUE;
}

/* FIELD or FIELD*K. */
static gboolean parse_term(DqRules *rules, const char *text, DqTerm *term, const char *name,
                           const char *value, GError **error) {
  g_auto(GStrv) sides = g_strsplit(text, "*", 2);
  term->factor = 1;
  return add_field(rules, sides[0] ? sides[0] : "", &term->field, name, value, error) &&
         (!sides[1] || (dq_text_to_number(sides[1], G_MAXUINT64, &term->factor) && term->factor) ||
          dq_refuse(error, "%s=%s: \"%s\" is no factor. Write a whole number from 1.", name, value,
                    sides[1]));
}

static gboolean parse_header_length(DqRules *rules, const char *text, GError **error) {
  DqTerm *term = &rules->header_length;
  term->field = DQ_NO_FIELD;
  return !dq_text_is_set(text) ||
         (parse_term(rules, text, term, "header-length", text, error) &&
          dq_check_range("header-length's factor", term->factor, 1, DQ_MAX_OFFSET, error));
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

static gboolean parse_sum(DqRules *rules, const char *name, const char *text, DqSum *sum,
                          GError **error) {
  g_auto(GStrv) terms = g_strsplit(text ? text : "", "+", -1);
  unsigned __int128 most = 0;
  if (g_strv_length(terms) > DQ_MAX_TERMS)
    return dq_refuse(error, "%s=%s has more than %d terms. Use wider fields.", name, text,
                     DQ_MAX_TERMS);
  for (GStrv term = terms; *term; term++) {
    DqTerm *new = &sum->terms[sum->count++];
    if (!parse_term(rules, *term, new, name, text, error))
      return FALSE;
    unsigned __int128 largest =
        (unsigned __int128)dq_field_max(rules->fields[new->field]) * new->factor;
    most += MIN(largest, MAX_SUM);
    if (most >= MAX_SUM)
      return dq_refuse(error, "%s=%s can pass 92 bits. Use fewer bits or smaller factors.", name,
                       text);
  }
  sum->range = sum->count == 1 ? (DqWide)most + sum->terms[0].factor : 0;
  return TRUE;
}

static gboolean read_decimal(const char *text, DqStep *step) {
  g_autofree char *digits = g_strstrip(g_strdup(text));
  char *point = strchr(digits, '.');
  step->divisor = 1;
  if (!point)
    return dq_text_to_number(digits, G_MAXUINT64, &step->advance);
  for (; point[1]; point++) {
    point[0] = point[1];
    if (!g_uint64_checked_mul(&step->divisor, step->divisor, 10))
      return FALSE;
  }
  *point = '\0';
  return g_ascii_string_to_unsigned(digits, 10, 0, G_MAXUINT64, &step->advance, NULL);
}

static gboolean parse_step(DqRules *rules, const char *text, GError **error) {
  DqStep *step = &rules->step;
  *step = (DqStep){1, 1};
  rules->learns_step = text && g_ascii_strcasecmp(text, "auto") == 0;
  if (!dq_text_is_set(text) || rules->learns_step)
    return TRUE;
  g_auto(GStrv) sides = g_strsplit(text, "/", 2);
  gboolean valid = sides[1] ? dq_text_to_number(sides[0], G_MAXUINT64, &step->advance) &&
                                  dq_text_to_number(sides[1], G_MAXUINT64, &step->divisor)
                            : read_decimal(text, step);
  if (!valid || step->advance == 0 || step->divisor == 0)
    return dq_refuse(
        error,
        "sequence-step=%s is no step. Write a number above 0 as 16, 552.96 or 125/3, or auto.",
        text);
  guint64 factor = dq_common_factor(step->advance, step->divisor);
  *step = (DqStep){step->advance / factor, step->divisor / factor};
  return step->divisor <= G_MAXUINT32 ||
         dq_refuse(error, "sequence-step=%s is too fine. Write it as A/B, with B below 2^32.",
                   text);
}

static gboolean parse_lanes(DqRules *rules, const char *text, GError **error) {
  guint64 max = dq_field_max(rules->fields[rules->lane]);
  g_auto(GStrv) items = dq_text_split(text, ",");
  rules->lanes = 0;
  for (GStrv item = items; *item; item++) {
    DqRange range;
    if (!dq_text_to_range(*item, max, &range))
      return dq_refuse(error,
                       "lanes=%s: \"%s\" is no value of the lane field. Write numbers up to %lu, "
                       "as 0-7 or 12,20,140.",
                       text, *item, max);
    if (range.last - range.first >= DQ_MAX_LANES - rules->lanes)
      return dq_refuse(error, "lanes=%s has more than %d values. List fewer.", text, DQ_MAX_LANES);
    for (guint i = 0; i < rules->lane_values->len; i++) {
      DqRange other = g_array_index(rules->lane_values, DqRange, i);
      if (range.first <= other.last && other.first <= range.last)
        return dq_refuse(error, "lanes=%s lists %lu twice. List each value once.", text,
                         MAX(range.first, other.first));
    }
    rules->lanes += range.last - range.first + 1;
    g_array_append_val(rules->lane_values, range);
  }
  return rules->lanes > 0 || dq_refuse(error, "lanes=%s lists nothing. Write 0-7.", text);
}

/* A setting that would have no effect is a mistake. */
static gboolean check_combinations(const DqRules *rules, const DqReorderSettings *given,
                                   GError **error) {
  if (rules->lane != DQ_NO_FIELD && !dq_text_is_set(given->lanes))
    return dq_refuse(error, "lane=%s needs lanes. List its values, as lanes=0-7.", given->lane);
  if (rules->lane == DQ_NO_FIELD && dq_text_is_set(given->lanes))
    return dq_refuse(error, "lanes=%s needs lane. Name the field, as lane=u16be@4.", given->lanes);
  if (rules->byte_offset != DQ_NO_FIELD && rules->frame == DQ_NO_FIELD)
    return dq_refuse(error, "byte-offset=%s needs frame. Name the field that numbers frames.",
                     given->byte_offset);
  if (rules->byte_offset != DQ_NO_FIELD && rules->sequence.count)
    return dq_refuse(error, "byte-offset=%s and sequence=%s both give the place. Keep one.",
                     given->byte_offset, given->sequence);
  if (!rules->sequence.count && (given->sequence_modulus || given->sequence_base ||
                                 rules->learns_step || rules->step.advance != rules->step.divisor))
    return dq_refuse(error,
                     "sequence-step=%s, sequence-modulus=%lu and sequence-base=%lu need sequence. "
                     "Name the field, as sequence=u32be@0.",
                     given->sequence_step ? given->sequence_step : "1", given->sequence_modulus,
                     given->sequence_base);
  if (rules->time.count && (!rules->sequence.count || rules->frame != DQ_NO_FIELD))
    return dq_refuse(error,
                     "time=%s is checked against the counter of a continuous stream. Set sequence "
                     "and no frame, or leave time out.",
                     given->time);
  if (rules->packet_count != DQ_NO_FIELD && !dq_rules_have_counter(rules))
    return dq_refuse(error,
                     "packet-count=%s is for packets that sequence or frame places. Set "
                     "sequence=%s in its place.",
                     given->packet_count, given->packet_count);
  return TRUE;
}

static gboolean choose_modulus(DqRules *rules, guint64 given, GError **error) {
  rules->modulus = rules->sequence.range;
  if (given && rules->modulus && given > rules->modulus)
    return dq_refuse(
        error, "sequence-modulus=%lu is more than the sequence field holds. Give at most %lu.",
        given, (guint64)rules->modulus);
  /* A place within a frame does not wrap by itself: one below the base is outside. */
  if (given || rules->frame != DQ_NO_FIELD)
    rules->modulus = given;
  return given != 1 || dq_refuse(error, "sequence-modulus=1 cannot count. Give 2 or more.");
}

gboolean dq_rules_init(DqRules *rules, const DqReorderSettings *settings, GError **error) {
  *rules = (DqRules){.base = settings->sequence_base,
                     .lane_values = g_array_new(FALSE, FALSE, sizeof(DqRange)),
                     .lanes = 1,
                     .from_link = settings->offset_base == DQ_OFFSETS_LINK,
                     .payload_offset = settings->payload_offset,
                     .trailer_size = settings->trailer_size,
                     .first_offset = settings->payload_offset,
                     .least_length = settings->payload_offset + settings->trailer_size + 1};
  return parse_match(rules, settings->match, error) &&
         parse_sum(rules, "sequence", settings->sequence, &rules->sequence, error) &&
         parse_sum(rules, "time", settings->time, &rules->time, error) &&
         parse_step(rules, settings->sequence_step, error) &&
         add_optional(rules, "frame", settings->frame, &rules->frame, error) &&
         add_optional(rules, "byte-offset", settings->byte_offset, &rules->byte_offset, error) &&
         add_optional(rules, "lane", settings->lane, &rules->lane, error) &&
         add_optional(rules, "packet-count", settings->packet_count, &rules->packet_count, error) &&
         parse_header_length(rules, settings->header_length, error) &&
         parse_shard(rules, settings->shard, error) && check_combinations(rules, settings, error) &&
         choose_modulus(rules, settings->sequence_modulus, error) &&
         (rules->lane == DQ_NO_FIELD || parse_lanes(rules, settings->lanes, error));
}

void dq_rules_clear(DqRules *rules) {
  g_clear_pointer(&rules->lane_values, g_array_unref);
}

guint64 dq_rules_lane_value(const DqRules *rules, guint lane) {
  for (guint i = 0; i < rules->lane_values->len; i++) {
    const DqRange range = g_array_index(rules->lane_values, DqRange, i);
    if (lane <= range.last - range.first)
      return range.first + lane;
    lane -= range.last - range.first + 1;
  }
  return 0;
}

DqWide dq_rules_frames_per_wrap(const DqRules *rules, guint places) {
  if (rules->frame != DQ_NO_FIELD)
    return (DqWide)1 << rules->fields[rules->frame].width;
  const DqWide turn = rules->modulus * rules->step.divisor,
               frame = (DqWide)rules->step.advance * places;
  return turn % frame ? -1 : turn / frame;
}
