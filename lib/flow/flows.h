/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The rules of a port, and what they decide in software. Every packet passes through them, whatever
 * the NIC has done before, so the result never depends on the NIC. */
#pragma once

#include "flow/rule.h"

#include <glib.h>

/* It is read-only, and allocated as an atomic GRcBox. */
typedef struct {
  guint64 queues; /* Bit q is set if somebody reads queue q. */
  gboolean drop_all;
  gboolean trivial; /* The user gave no rule, and there is one queue. */
  gboolean has_tunnels, has_raw;
  guint64 word_reach; /* How many bytes at the start of a payload the rules look at. */
  guint count;
  DqRule rules[];
} DqFlows;

/* @given is how many of @rules are the user's. */
DqFlows *dq_flows_new(const GArray *rules, guint given, guint64 queues, gboolean drop_all);

/* A packet, as rules see it. Without a tunnel, @inner is @outer. */
typedef struct {
  const DqTuple *outer, *inner;
  DqTunnel tunnel;
  const guint8 *payload; /* If it cannot be read, it is NULL and passes every test of a field. */
} DqFlowSubject;

/* Whether a rule looks into this tunnel. If so, only such rules see the packet. */
gboolean dq_flows_open(const DqFlows *flows, const DqTuple *outer, const DqTunnel *tunnel);

/* Returns the first rule that matches, or NULL. @raw chooses between the rules that take whole
 * frames and those that take payloads. Rules that drop count in both cases. */
const DqRule *dq_flows_match(const DqFlows *flows, const DqFlowSubject *subject, gboolean raw);

/* Picks one of the rule's queues by the Toeplitz hash of the addresses and ports, as RSS does. */
guint dq_rule_queue(const DqRule *rule, const DqTuple *tuple);
#define DQ_RSS_KEY_SIZE 40
extern const guint8 dq_rss_key[DQ_RSS_KEY_SIZE];
