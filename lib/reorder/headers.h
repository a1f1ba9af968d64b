/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From packets to what their headers say. No state: the same packet always gives the same. */
#pragma once

#include "memory/burst.h"
#include "reorder/counters.h"
#include "reorder/rules.h"

/* A data packet. */
typedef struct {
  DqWide counter;     /* The frame field if there is one, or else the sequence; not unwrapped. */
  guint64 place;      /* With a frame field: in slots, or in bytes from byte-offset. */
  const guint8 *data; /* The samples. */
  gint64 time;
  guint32 size, lane;
} DqArrival;

/* Field f of packet i is values[f * stride + i]. */
typedef struct {
  guint64 *values;
  gsize stride;
} DqColumns;

static inline DqFieldView dq_headers_view(const DqRules *rules, const DqBurst *burst,
                                          const DqPacket *packet) {
  guint32 shift = rules->from_link ? packet->header_length : 0;
  return (DqFieldView){packet->data - shift, burst->has_headers ? 0 : shift,
                       packet->length + shift};
}

/* Refuses offsets into headers that @burst does not have. */
gboolean dq_headers_check(const DqRules *rules, const DqBurst *burst, GError **error);

/* Whether the fields of a burst in device memory can be read without the GPU. */
gboolean dq_headers_are_on_host(const DqRules *rules, const DqBurst *burst);

/* Both take @count packets from @first on, the first of which is row 0 of @columns. */

/* Fills @columns from a burst that the CPU can read. */
void dq_headers_read(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                     DqColumns columns);
/* Returns how many were data packets. The others are counted. */
guint dq_headers_decode(const DqRules *rules, const DqBurst *burst, guint first, guint count,
                        DqColumns columns, DqArrival *arrivals, DqReport *report);
