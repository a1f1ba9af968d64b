/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/fields.h"

#include <arpa/inet.h>

#define MAX_SUM ((unsigned __int128)1 << 92)

static const struct {
  const char *name;
  guint8 width;
} sources[] = {
    [DQ_FROM_PAD] = {"pad", 16},         [DQ_FROM_FLOW] = {"flow", 16},
    [DQ_FROM_UDP_SRC] = {"udp-src", 16}, [DQ_FROM_UDP_DST] = {"udp-dst", 16},
    [DQ_FROM_IP_SRC] = {"ip-src", 63},
};

static DqFieldSource find_source(const char *text) {
  g_autofree char *name = g_strstrip(g_ascii_strdown(text, -1));
  for (guint i = DQ_FROM_PAD; i < G_N_ELEMENTS(sources); i++)
    if (g_str_equal(name, sources[i].name))
      return i;
  return DQ_FROM_PACKET;
}

gboolean dq_fields_add(DqFields *self, const char *text, DqProperty setting, int *index,
                       GError **error) {
  const DqFieldSource source = find_source(text);
  DqField field = {.width = sources[source].width};
  const char *problem = source ? NULL : dq_field_parse(text, &field);
  if (problem)
    return dq_refuse(error, "%s=%s: \"%s\" is no field: %s.", setting.name, setting.value, text,
                     problem);
  for (*index = 0; *index < (int)self->count; ++*index)
    if (self->sources[*index] == source && memcmp(&self->list[*index], &field, sizeof field) == 0)
      return TRUE;
  g_assert(self->count < DQ_MAX_FIELDS);
  self->sources[self->count] = source;
  self->list[self->count++] = field;
  return TRUE;
}

/* Multiplies @product by each of @factors, which are at least @least. */
static gboolean multiply(char *const *factors, guint64 least, guint64 *product, DqProperty setting,
                         GError **error) {
  *product = 1;
  for (guint i = 0; factors[i]; i++) {
    guint64 factor;
    if (!dq_text_to_number(factors[i], G_MAXUINT64, &factor) || factor < least ||
        !g_uint64_checked_mul(product, *product, factor))
      return dq_refuse(error,
                       "%s=%s: \"%s\" is no factor. Write a whole number from 1, and keep the "
                       "product within 64 bits.",
                       setting.name, setting.value, factors[i]);
  }
  return TRUE;
}

gboolean dq_term_parse(DqFields *self, const char *text, DqProperty setting, DqTerm *term,
                       GError **error) {
  g_auto(GStrv) parts = g_strsplit(text, "*", -1);
  return dq_fields_add(self, parts[0] ? parts[0] : "", setting, &term->field, error) &&
         multiply(parts + 1, 1, &term->factor, setting, error);
}

/* Cuts /D out of FIELD/D*K. */
static gboolean take_divisor(char *text, DqProperty setting, guint64 *divisor, GError **error) {
  char *slash = text + strcspn(text, "/*");
  *divisor = 1;
  if (*slash != '/')
    return TRUE;
  const char *rest = slash + strcspn(slash, "*");
  g_autofree char *number = g_strndup(slash + 1, rest - slash - 1);
  memmove(slash, rest, strlen(rest) + 1);
  return (dq_text_to_number(number, G_MAXUINT64, divisor) && *divisor > 0) ||
         dq_refuse(error,
                   "%s=%s: \"%s\" is no divisor. Write FIELD/D*K, with a whole number D from 1.",
                   setting.name, setting.value, number);
}

/* Cuts -N off the end of a sum, and gives N or 0. A minus within a name or a range of bits stays.
 */
static guint64 take_subtrahend(char *text) {
  char *minus = strrchr(text, '-');
  guint64 number;
  if (!minus || minus == text || !dq_text_to_number(minus + 1, G_MAXUINT64, &number))
    return 0;
  const char *before = minus - 1;
  while (before > text && (g_ascii_isalnum(*before) || g_ascii_isspace(*before)))
    before--;
  if (*before == '.')
    return 0;
  *minus = '\0';
  return number;
}

/* Adds to @most the largest value that the term can have. */
static gboolean add_term(DqFields *self, char *text, DqProperty setting, DqSum *sum,
                         unsigned __int128 *most, GError **error) {
  if (g_ascii_isdigit(*g_strstrip(text))) {
    g_auto(GStrv) factors = g_strsplit(text, "*", -1);
    guint64 constant;
    if (!multiply(factors, 0, &constant, setting, error))
      return FALSE;
    sum->constant += constant;
    *most += constant;
    return TRUE;
  }
  if (sum->count == DQ_MAX_TERMS)
    return dq_refuse(error, "%s=%s has more than %d terms. Use wider fields.", setting.name,
                     setting.value, DQ_MAX_TERMS);
  DqTerm *term = &sum->terms[sum->count++];
  if (!take_divisor(text, setting, &term->divisor, error) ||
      !dq_term_parse(self, text, setting, term, error))
    return FALSE;
  const guint64 largest = dq_field_max(self->list[term->field]) / term->divisor;
  *most += MIN((unsigned __int128)largest * term->factor, MAX_SUM);
  return TRUE;
}

gboolean dq_sum_parse(DqFields *self, DqProperty setting, DqSum *sum, GError **error) {
  g_autofree char *text = g_strdup(setting.value ? setting.value : "");
  const guint64 subtrahend = take_subtrahend(text);
  g_auto(GStrv) terms = g_strsplit(text, "+", -1);
  unsigned __int128 most = 0;
  for (GStrv term = terms; *term; term++) {
    if (!add_term(self, *term, setting, sum, &most, error))
      return FALSE;
    if (most >= MAX_SUM)
      return dq_refuse(error, "%s=%s can pass 92 bits. Use fewer bits or smaller factors.",
                       setting.name, setting.value);
  }
  if (*terms && !sum->count)
    return dq_refuse(error, "%s=%s is no field. Write uBITS[be|le]@BYTE, such as u16be@2.",
                     setting.name, setting.value);
  sum->range = sum->count == 1 ? (DqWide)most - sum->constant + sum->terms[0].factor : 0;
  sum->constant -= subtrahend;
  return TRUE;
}

gboolean dq_sum_equal(const DqSum *one, const DqSum *other) {
  gboolean is_equal = one->count == other->count && one->constant == other->constant;
  for (guint i = 0; is_equal && i < one->count; i++)
    is_equal = one->terms[i].field == other->terms[i].field &&
               one->terms[i].factor == other->terms[i].factor &&
               one->terms[i].divisor == other->terms[i].divisor;
  return is_equal;
}

gboolean dq_match_parse(DqFields *self, DqProperty setting, DqMatch *match, GError **error) {
  g_auto(GStrv) tests = dq_text_split(setting.value ? setting.value : "", ",");
  if (g_strv_length(tests) > DQ_MAX_TESTS)
    return dq_refuse(error, "%s=%s has more than %d tests. Use wider fields.", setting.name,
                     setting.value, DQ_MAX_TESTS);
  for (GStrv test = tests; *test; test++) {
    g_auto(GStrv) sides = g_strsplit(*test, "=", 2);
    int field = DQ_NO_FIELD;
    if (!sides[1])
      return dq_refuse(error, "%s=%s: \"%s\" is no test. Write FIELD=N, FIELD=A-B or length=N.",
                       setting.name, setting.value, *test);
    if (!g_str_equal(g_strstrip(sides[0]), "length") &&
        !dq_fields_add(self, sides[0], setting, &field, error))
      return FALSE;
    DqRange *range = &match->tests[match->count].range;
    match->tests[match->count++].field = field;
    if (field == DQ_NO_FIELD ? !dq_text_to_range(sides[1], G_MAXUINT32, range)
                             : !dq_fields_parse_range(self, field, sides[1], range))
      return dq_refuse(
          error,
          "%s=%s: %s can never be \"%s\". Give a number from 0 to %lu, or a range such as 1-3.",
          setting.name, setting.value, sides[0], sides[1],
          field == DQ_NO_FIELD ? G_MAXUINT32 : dq_field_max(self->list[field]));
  }
  return TRUE;
}

/* The bits that @field has of the packet's byte at @offset. */
static guint bits_at(DqField field, guint32 offset) {
  if (offset < field.offset || offset >= field.offset + field.bytes)
    return 0;
  const guint byte =
      field.big_endian ? field.offset + field.bytes - 1 - offset : offset - field.offset;
  return dq_field_max(field) << field.low >> 8 * byte & 0xFF;
}

gboolean dq_fields_overlap(const DqFields *self, int one, int other) {
  const DqField field = self->list[one];
  for (guint32 offset = field.offset; offset < field.offset + field.bytes; offset++)
    if (bits_at(field, offset) & bits_at(self->list[other], offset))
      return TRUE;
  return one == other;
}

/* The last 32 bits of an address count as they are, so that ranges work. An IPv6 address has a hash
 * of the rest above them. */
guint64 dq_address_value(const guint8 *bytes) {
  guint32 words[4];
  memcpy(words, bytes, sizeof words);
  guint64 hash = 0;
  for (guint i = 0; i < 3; i++)
    hash = (hash ^ hash >> 32 ^ words[i]) * 0x9E3779B97F4A7C15;
  const gboolean is_ipv4 = !words[0] && !words[1] && words[2] == GUINT32_TO_BE(0xFFFF);
  return (is_ipv4 ? 0 : (hash >> 33 | 1) << 32) | GUINT32_FROM_BE(words[3]);
}

static gboolean parse_address(char *text, guint64 *value) {
  guint8 bytes[16] = {[10] = 0xFF, [11] = 0xFF};
  if (inet_pton(AF_INET, g_strstrip(text), bytes + 12) != 1 &&
      inet_pton(AF_INET6, text, bytes) != 1)
    return dq_text_to_number(text, G_MAXUINT32, value);
  *value = dq_address_value(bytes);
  return TRUE;
}

gboolean dq_fields_parse_range(const DqFields *self, int index, const char *text, DqRange *range) {
  if (self->sources[index] != DQ_FROM_IP_SRC)
    return dq_text_to_range(text, dq_field_max(self->list[index]), range);
  g_auto(GStrv) ends = g_strsplit(text, "-", 2);
  return ends[0] && parse_address(ends[0], &range->first) &&
         parse_address(ends[ends[1] != NULL], &range->last) && range->first <= range->last &&
         range->first >> 32 == range->last >> 32;
}

void dq_fields_print_value(const DqFields *self, int index, guint64 value, GString *text) {
  if (self->sources[index] != DQ_FROM_IP_SRC)
    g_string_append_printf(text, "%lu", value);
  else if (value >> 32)
    g_string_append_printf(text, "...:%lx:%lx", value >> 16 & 0xFFFF, value & 0xFFFF);
  else
    g_string_append_printf(text, "%lu.%lu.%lu.%lu", value >> 24, value >> 16 & 0xFF,
                           value >> 8 & 0xFF, value & 0xFF);
}

static gboolean parse_decimal(const char *text, DqStep *ratio) {
  g_auto(GStrv) parts = g_regex_split_simple(
      "^\\s*(\\d*)(?:\\.(\\d*))?(?:[eE]([-+]?\\d\\d?))?\\s*$", text, G_REGEX_RAW, 0);
  const guint count = g_strv_length(parts);
  ratio->divisor = 1;
  if (count < 3)
    return dq_text_to_number(text, G_MAXUINT64, &ratio->advance);
  g_autofree char *digits = g_strconcat(parts[1], parts[2], NULL);
  gint64 exponent =
      (count > 3 ? g_ascii_strtoll(parts[3], NULL, 10) : 0) - (gint64)strlen(parts[2]);
  guint64 *scaled = exponent < 0 ? &ratio->divisor : &ratio->advance;
  gboolean fits = g_ascii_string_to_unsigned(digits, 10, 0, G_MAXUINT64, &ratio->advance, NULL);
  for (exponent = ABS(exponent); fits && exponent > 0; exponent--)
    fits = g_uint64_checked_mul(scaled, *scaled, 10);
  return fits;
}

gboolean dq_ratio_parse(const char *text, DqStep *ratio) {
  g_auto(GStrv) sides = g_strsplit(text, "/", 2);
  DqStep above, below = {1, 1};
  if (!sides[0] || !parse_decimal(sides[0], &above) ||
      (sides[1] && !parse_decimal(sides[1], &below)) ||
      !g_uint64_checked_mul(&ratio->advance, above.advance, below.divisor) ||
      !g_uint64_checked_mul(&ratio->divisor, above.divisor, below.advance) || !ratio->advance ||
      !ratio->divisor)
    return FALSE;
  const guint64 factor = dq_common_factor(ratio->advance, ratio->divisor);
  *ratio = (DqStep){.advance = ratio->advance / factor, .divisor = ratio->divisor / factor};
  return TRUE;
}
