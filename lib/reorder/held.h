/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Packets that wait for later ones. Their samples are copied when their burst ends, so that a wait
 * never keeps a NIC's buffers. One thread at a time. */
#pragma once

#include "reorder/builder.h"

/* Past either limit, what is held is decided with the evidence that there is. */
#define DQ_MAX_HELD_PACKETS 65536
#define DQ_MAX_HELD_BYTES (64 * DQ_MIB)

typedef struct {
  DqArrival arrival;
  DqBlock *copy;          /* That holds its samples, or NULL while its burst does. A reference. */
  DqHeaderValues *values; /* A GRcBox with those of the arrival, or NULL while they are borrowed. */
  DqWide counter;         /* Unwrapped. The sequencer sets this and @serial. */
  guint64 serial;         /* It rises in the order of arrival. */
} DqHeld;

static inline void dq_held_clear(DqHeld *held) {
  g_clear_pointer(&held->copy, dq_block_unref);
  g_clear_pointer(&held->values, g_rc_box_release);
}

/* An array of DqHeld, which owns their copies. */
GArray *dq_held_array_new(void);

/* Sorts those from @first on. */
void dq_held_sort_newest_first(GArray *array, guint first);

/* Appends @held with a reference of its own. */
static inline void dq_held_append(GArray *array, const DqHeld *held) {
  DqHeld own = *held;
  if (own.copy)
    dq_block_ref(own.copy);
  if (own.arrival.values)
    own.arrival.values = own.values =
        own.values ? g_rc_box_acquire(own.values)
                   : (DqHeaderValues *)g_rc_box_dup(sizeof *own.values, own.arrival.values);
  g_array_append_val(array, own);
}

static inline DqHeld *dq_held_at(const GArray *array, guint index) {
  return &g_array_index(array, DqHeld, index);
}

/* Start it as zeros, but for @builder, which outlives it and records any failure. */
typedef struct {
  DqBuilder *builder;
  DqPool *pools[22]; /* Pool n has blocks of 2^n bytes, up to DQ_MAX_PAYLOAD. */
} DqCopier;

void dq_copier_clear(DqCopier *copier);

/* Copies the packets of @array, from @first on, that still lie in their bursts. Flush the builder
 * first: a move that is not yet queued may read a copy that has been freed, and is used again here.
 */
void dq_copier_keep(DqCopier *copier, GArray *array, guint first);
