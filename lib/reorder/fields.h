/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The fields that the settings name, and the sums and tests that are written with them. */
#pragma once

#include "base/text.h"
#include "packet/field.h"
#include "reorder/counting.h"

#define DQ_MAX_TESTS 8
#define DQ_MAX_TERMS 4
#define DQ_NO_FIELD (-1)

/* Where a field's value comes from. */
typedef enum {
  DQ_FROM_PACKET,
  DQ_FROM_PAD,
  DQ_FROM_FLOW,
  DQ_FROM_UDP_SRC,
  DQ_FROM_UDP_DST,
  DQ_FROM_IP_SRC,
} DqFieldSource;

/* Each field is listed once, however many settings name it. One that is not read from the packet
 * has 0 bytes. */
typedef struct {
  DqField list[DQ_MAX_FIELDS];
  guint8 sources[DQ_MAX_FIELDS];
  guint count;
} DqFields;

/* A property, as messages quote it. */
typedef struct {
  const char *name, *value;
} DqProperty;

typedef struct {
  int field;
  guint64 factor;
  guint64 divisor; /* Only in a sum. The field is divided and rounded down before the factor. */
} DqTerm;

/* FIELD/D*K+FIELD...+N-M */
typedef struct {
  DqTerm terms[DQ_MAX_TERMS];
  guint count;
  DqWide constant;
  DqWide range; /* At which a single term wraps. 0 for several. */
} DqSum;

typedef struct {
  struct {
    int field; /* DQ_NO_FIELD: the payload's length. */
    DqRange range;
  } tests[DQ_MAX_TESTS];
  guint count;
} DqMatch;

/* In these, @text is a part of @setting. Each adds the fields that it names to @fields. */
gboolean dq_fields_add(DqFields *fields, const char *text, DqProperty setting, int *index,
                       GError **error);
gboolean dq_term_parse(DqFields *fields, const char *text, DqProperty setting, DqTerm *term,
                       GError **error);
/* These two leave the result empty for a setting that is not set. */
gboolean dq_sum_parse(DqFields *fields, DqProperty setting, DqSum *sum, GError **error);
gboolean dq_match_parse(DqFields *fields, DqProperty setting, DqMatch *match, GError **error);

gboolean dq_sum_equal(const DqSum *one, const DqSum *other);
/* Whether the two have a bit in common. */
gboolean dq_fields_overlap(const DqFields *fields, int one, int other);

/* `N` or `FIRST-LAST`, as values of a field. Those of ip-src may be addresses. */
gboolean dq_fields_parse_range(const DqFields *fields, int index, const char *text, DqRange *range);
void dq_fields_print_value(const DqFields *fields, int index, guint64 value, GString *text);
/* The value of ip-src for the 16 bytes of an address, in which IPv4 is mapped to IPv6. */
guint64 dq_address_value(const guint8 *bytes);

/* An exact number above 0, in its lowest terms: 16, 552.96, 1e-9 or 125/3. */
gboolean dq_ratio_parse(const char *text, DqStep *ratio);
