/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The packets of the simulated sensor: a u32be sequence number, a tag, and samples that depend only
 * on that number, so that a receiver can verify them. */
#pragma once

#include <glib.h>

#define DQ_PATTERN_HEADER 8
#define DQ_PATTERN_MAX_SAMPLES (65507 - DQ_PATTERN_HEADER)

/* Writes DQ_PATTERN_HEADER + @size bytes. */
void dq_pattern_write(guint8 *packet, guint32 sequence, guint size);

gboolean dq_pattern_holds_samples(const guint8 *samples, guint32 sequence, guint size);
gboolean dq_pattern_holds_packet(const guint8 *packet, guint length);

/* Writes the @size bytes of samples that packet @sequence has with pattern=radio, as I/Q pairs of
 * s16le. @size is a multiple of 4. */
void dq_radio_write(guint8 *samples, guint32 sequence, guint size);
