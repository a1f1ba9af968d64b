/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Flow rules: which packets a source keeps. The rules are plain data, for a NIC to take too. */
#pragma once

#include "base/text.h"
#include "packet/parse.h"

#define DQ_MAX_FLOWS 1024

typedef struct {
  DqAddress address;
  guint bits; /* Of 128. 0 matches every address. */
} DqPrefix;

typedef struct {
  guint16 id;
  gboolean needs_udp;
  DqPrefix source, destination;
  DqRange source_port, destination_port, ip_length, length;
} DqFlow;

typedef struct {
  guint count;
  DqFlow rules[];
} DqFlows;

/* Reads the `flows` property, which may be NULL. Free the result with g_free(). */
DqFlows *dq_flows_parse(const char *text, GError **error);

/* The id of the first rule that matches, or -1. Without rules everything matches, as flow 0. */
int dq_flows_match(const DqFlows *flows, const DqTuple *tuple);
