/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties that record one flow. Both are to free. */
#pragma once

#include "tools/inspect/order.h"

/* A rule for `flows` that takes @flow and no other of @flows, or NULL if none is needed. */
char *write_rule(const Flow *flow, const GPtrArray *flows);
/* Those of cudareorder, each after a space. */
char *write_properties(const Order *order, const Flow *flow);
