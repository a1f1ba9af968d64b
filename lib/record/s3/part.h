/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bytes of one part of an object, in memory.
 *
 * A part only grows and never moves, so other threads may read what it had when they got it. */
#pragma once

#include <glib.h>

/* An atomic GRcBox. */
typedef struct {
  guint number; /* From 1. */
  guint8 *bytes;
  gsize size;
  guint64 *total; /* An atomic sum over all parts, which outlives them. */
} DqPart;

DqPart *dq_part_new(guint number, gsize capacity, guint64 *total);
/* The copy has no room to grow. */
DqPart *dq_part_copy(const DqPart *part);
void dq_part_unref(gpointer part);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqPart, dq_part_unref)

/* The bytes must fit its capacity. */
void dq_part_append(DqPart *part, const void *bytes, gsize size);
