/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The RoCE v2 packets of unreliable-connected writes, as UDP payloads. */
#pragma once

#include "packet/parse.h"

#define DQ_ROCE_MOST_HEAD 32
#define DQ_ROCE_MOST_TAIL 7
#define DQ_PSN_MASK 0xFFFFFF

typedef struct {
  guint32 qp, psn;
  gboolean starts, ends, has_immediate;
  guint64 address; /* This, @rkey and @total only where it starts a write. */
  guint32 rkey, total, immediate;
  const guint8 *data;
  guint32 length;
} DqRocePacket;

/* FALSE for anything else. */
gboolean dq_roce_parse(const guint8 *bytes, gsize size, DqRocePacket *packet);

/* For a packet that is a whole write, in an IP packet of @tuple and @id that may not be fragmented.
 * Writes what goes before its data and what goes after, and returns their sizes in @sizes. */
void dq_roce_wrap(const DqRocePacket *packet, const DqTuple *tuple, guint16 id, guint8 *head,
                  guint8 *tail, gsize sizes[2]);

/* Zero it first. */
typedef struct {
  gsize size;
  guint32 factor;
} DqIcrcCache;

/* Whether the invariant CRC of a parsed packet is right for some IPv4 id, which a socket hides. */
gboolean dq_roce_is_intact(const guint8 *bytes, gsize size, const DqTuple *tuple,
                           DqIcrcCache *cache);
