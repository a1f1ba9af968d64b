/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the joining of fragments remembers of datagrams that are finished. It shows whether a sender
 * uses an IP id again, and whether a fragment is a late copy. The memory is fixed, so newer
 * datagrams push older ones out. */
#pragma once

#include "packet/tuple.h"

#include <glib.h>

typedef struct {
  DqAddress source, destination;
  guint32 id, is_gre;
} DqFragmentKey;

/* The last datagram that had a key, whether it was joined or given up. */
typedef struct {
  DqFragmentKey key;
  guint64 generation; /* How many datagrams have had the key. */
  gint64 time;        /* Of its first fragment, like @packet. */
  guint64 packet;
  gboolean was_right; /* These three are of the last one that was joined. */
  gboolean was_in_order, had_copies;

  /* Running means, in nanoseconds, over the datagrams with this key. */
  gint64 period; /* From the start of one to the start of the next. */
  gint64 jitter; /* The mean deviation of that period. */
  gint64 span;   /* From the first fragment of one to its last. */
} DqPastDatagram;

/* Whether a datagram was joined from the right fragments, where only a later fragment can tell. It
 * is a GRcBox. */
typedef enum { DQ_JOIN_UNCONFIRMED, DQ_JOIN_CONFIRMED, DQ_JOIN_SPLICED } DqJoinState;

typedef struct DqFragmentHistory DqFragmentHistory;

DqFragmentHistory *dq_fragment_history_new(void);
void dq_fragment_history_free(DqFragmentHistory *history);

/* NULL if the key is not remembered. */
DqPastDatagram *dq_fragment_history_find(DqFragmentHistory *history, const DqFragmentKey *key);
/* Notes that a datagram is finished, which began at that @time and @packet and took @span. */
DqPastDatagram *dq_fragment_history_add(DqFragmentHistory *history, const DqFragmentKey *key,
                                        gint64 time, guint64 packet, gint64 span);
/* Whether a steady sender's next datagram would have been under way after @span. */
gboolean dq_past_datagram_is_outlasted(const DqPastDatagram *past, gint64 span);

/* Notes a fragment of the datagram that now waits under @key. @digest stands for its offset, length
 * and data. */
void dq_fragment_history_note(DqFragmentHistory *history, const DqFragmentKey *key, guint64 digest);
/* Whether the last finished datagram with that key had the same fragment. */
gboolean dq_fragment_history_is_copy(DqFragmentHistory *history, const DqFragmentKey *key,
                                     guint64 digest);

/* A reference to a state that the sender's next fragment settles. It is NULL where the datagram
 * @is_reversed, and the sender is known to send its first fragments last. */
DqJoinState *dq_fragment_history_doubt(DqFragmentHistory *history, const DqFragmentKey *key,
                                       gboolean is_reversed);
/* Call it for each fragment that is no copy. */
void dq_fragment_history_settle(DqFragmentHistory *history, const DqFragmentKey *key,
                                gboolean is_first);
