/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Flow rules in the terms of a NIC: one protocol, and values under masks.
 *
 * A pattern may match more packets than its rule does, since software applies the rules again. A
 * pattern that drops is always exact, since software never sees those packets. */
#pragma once

#include "flow/flows.h"

typedef enum { DQ_OFFLOAD_SOFTWARE, DQ_OFFLOAD_MIXED, DQ_OFFLOAD_HARDWARE } DqOffload;

typedef struct {
  guint16 value, mask;
} DqMasked;

typedef struct {
  const DqRule *rule;
  guint priority;          /* 0 is first. */
  guint16 ethertype;       /* 0: any frame. With a tunnel, of the frame inside. */
  guint16 outer_ethertype; /* With a tunnel. */
  DqMasked source_port, destination_port;
} DqPattern;

/* The tests that a NIC may or may not have, as flags. */
typedef enum {
  DQ_TESTS_BASIC = 0, /* Addresses, ports, one VLAN and one VXLAN id. */
  DQ_TESTS_RSS = 1 << 0,
  DQ_TESTS_ECPRI = 1 << 1, /* One type and id. */
  DQ_TESTS_IP_LENGTH = 1 << 2,
  DQ_TESTS_WORD = 1 << 3,
  DQ_TESTS_ALL = (1 << 4) - 1,
} DqTests;

/* An array of DqPattern. @offload says whether they do all that the rules ask. */
GArray *dq_patterns_new(const DqFlows *flows, DqTests tests, DqOffload *offload);

static inline gboolean dq_span_is_one(DqSpan span) {
  return span.first == span.last;
}
