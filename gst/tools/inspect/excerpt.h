/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The first packets of each flow, kept whole, so that suggestions can be tried on them. */
#pragma once

#include "data/burst.h"
#include "setup/description/recognize.h"

typedef struct Flow Flow;
typedef struct Excerpt Excerpt;

/* It borrows @report. */
Excerpt *excerpt_new(DqReport *report);
void excerpt_free(Excerpt *excerpt);

/* Keeps packet @index of @burst if there is room for it. */
void excerpt_add(Excerpt *excerpt, Flow *flow, const DqBurst *burst, guint index);

/* In both, @flows are the Flows whose packets are wanted. The first gives their datagrams as
 * DqSeenPackets, which point into @excerpt. The second gives a file from memory_file_new() that
 * holds them as a pcap, or -1. */
GArray *excerpt_list(const Excerpt *excerpt, const GPtrArray *flows);
int excerpt_write(const Excerpt *excerpt, const GPtrArray *flows, GError **error);

/* The descriptor of a file in memory that begins with these bytes, or -1. */
int memory_file_new(const void *bytes, gsize size, GError **error);
