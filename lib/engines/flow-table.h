/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The rules that the queues of a port have given, and the one table that they add up to. */
#pragma once

#include "flow/flows.h"
#include "net/settings.h"

/* The flow id of packets that no rule wanted, with isolate=false. */
#define DQ_UNMATCHED_FLOW G_MAXUINT16

typedef struct {
  GArray *rules[DQ_MAX_QUEUES]; /* Of DqRule; NULL for a queue that nobody reads. */
  guint64 takes_all;            /* Bit q: the queue gave no rules at the start. */
  guint64 takes_rest;           /* Or it has isolate=false. */
  gboolean drop_all;
} DqFlowTable;

gboolean dq_flow_table_join(DqFlowTable *table, const DqRxSettings *settings, GError **error);
void dq_flow_table_leave(DqFlowTable *table, guint queue);

/* One rule, before the queue's others. */
gboolean dq_flow_table_add(DqFlowTable *table, guint queue, const char *text, guint *id,
                           GError **error);
/* All of the queue's rules with that id. */
gboolean dq_flow_table_remove(DqFlowTable *table, guint queue, guint id, GError **error);

DqFlows *dq_flow_table_compile(const DqFlowTable *table);
