/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The rules of a port, and what they decide in software. Every packet passes through them, whatever
 * the NIC has done before, so the result never depends on the NIC. */
#pragma once

#include "flow/rule.h"

#include <glib.h>

/* Read-only, and an atomic GRcBox. */
typedef struct {
  guint64 queues; /* Bit q is set if somebody reads queue q. */
  gboolean drop_all;
  gboolean trivial; /* The user gave no rule, and there is one queue. */
  gboolean has_tunnels, has_raw;
  guint64 word_reach; /* The payload bytes that rules look at. */
  guint count;
  DqRule rules[];
} DqFlows;

/* @given is how many of @rules are the user's. */
DqFlows *dq_flows_new(const GArray *rules, guint given, guint64 queues, gboolean drop_all);

/* A packet, as rules see it. Without a tunnel, @inner is @outer. */
typedef struct {
  const DqTuple *outer, *inner;
  DqTunnel tunnel;
  const guint8 *payload; /* NULL: it cannot be read, and passes any test on a word. */
} DqFlowSubject;

/* Whether a rule looks into this tunnel. If so, only such rules see the packet. */
gboolean dq_flows_open(const DqFlows *flows, const DqTuple *outer, const DqTunnel *tunnel);

/* The first rule that matches, among those for whole frames or those for payloads. */
const DqRule *dq_flows_match(const DqFlows *flows, const DqFlowSubject *subject, gboolean raw);

/* The Toeplitz hash of addresses and ports picks among several queues. */
guint dq_rule_queue(const DqRule *rule, const DqTuple *tuple);
#define DQ_RSS_KEY_SIZE 40
extern const guint8 dq_rss_key[DQ_RSS_KEY_SIZE];
