/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The fields that are not read from a packet's bytes: its pad, its flow, its ports and its address.
 */
#pragma once

#include "reorder/placement.h"
#include "reorder/senders.h"

/* Refuses addresses and ports if @burst does not have any. */
gboolean dq_sources_check(const DqRules *rules, const DqBurst *burst, GError **error);

/* Fills their @columns for the current packets of @senders. A packet without a UDP header gets
 * values that no list or test can have. */
void dq_sources_read(const DqRules *rules, DqSenders *senders, DqColumns columns);
