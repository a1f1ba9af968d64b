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
  gint64 time;        /* When its first fragment came. @packet counts the packets until then. */
  guint64 packet;
  gboolean was_right; /* These three describe the last datagram that was joined. */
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
/* Records a finished datagram, which began at that @time and @packet and took @span. */
DqPastDatagram *dq_fragment_history_add(DqFragmentHistory *history, const DqFragmentKey *key,
                                        gint64 time, guint64 packet, gint64 span);
/* Whether the sender keeps a steady pace, and would have begun its next datagram within @span. */
gboolean dq_past_datagram_is_outlasted(const DqPastDatagram *past, gint64 span);

/* Records a fragment of the datagram that is being joined under @key. @digest is a hash of its
 * offset, length and data. */
void dq_fragment_history_record(DqFragmentHistory *history, const DqFragmentKey *key,
                                guint64 digest);
/* Whether the last finished datagram with that key had the same fragment. */
gboolean dq_fragment_history_is_copy(DqFragmentHistory *history, const DqFragmentKey *key,
                                     guint64 digest);

/* Puts a joined datagram in doubt, and returns a reference to the state that the sender's next
 * fragment will settle. If its first fragment came last (@is_reversed), and the sender is known to
 * send in that order, there is no doubt and it returns NULL. */
DqJoinState *dq_fragment_history_doubt(DqFragmentHistory *history, const DqFragmentKey *key,
                                       gboolean is_reversed);
/* Settles the sender's doubt, if it has one. Call it for each fragment that is not a copy. */
void dq_fragment_history_settle(DqFragmentHistory *history, const DqFragmentKey *key,
                                gboolean is_first);
