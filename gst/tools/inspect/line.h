/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties that record one flow. All text is to free. */
#pragma once

#include "tools/inspect/order.h"

typedef struct {
  DqRange sizes;          /* Of the packets that it takes. */
  const Counter *counter; /* One of the Order's, or NULL for the order of arrival. */
  gboolean has_lanes;
  guint header;
} Line;

/* A rule for `flows` that takes @flow and no other of @flows, or NULL if none is needed. */
char *write_rule(const Flow *flow, const GPtrArray *flows);
/* Those of cudareorder, each after a space. */
char *write_properties(const Line *line, const Order *order, const Flow *flow);

/* The bytes before the samples, for an @order that has a counter. */
guint guess_header(const Order *order);
/* The size of the counter if every packet has a copy of it at the offset @at, or else 0. */
guint measure_copy(const Order *order, guint at);
/* The bytes after the samples. */
guint guess_trailer(const Line *line, const Order *order);

/* @value, quoted so that it suits both a shell and a pipeline file. */
char *quote_value(const char *value);
