/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Joining IP fragments, in bounded memory. One thread at a time. */
#pragma once

#include "packet/fragment-history.h"
#include "packet/parse.h"

typedef struct DqFragments DqFragments;

/* With @caller_verifies, a datagram with a wrong checksum is returned if its fragments seem to
 * belong together. The caller then decides whether to drop it. */
DqFragments *dq_fragments_new(gboolean caller_verifies);
void dq_fragments_free(DqFragments *fragments);

/* Gives up on datagrams whose id may be in use again. Call it for every packet, with its time. */
void dq_fragments_tick(DqFragments *fragments, gint64 time);

/* On a live link, where no packet may come to tell the time: gives up on old datagrams by the
 * caller's clock. Call it several times a second. After the @last call none waits. */
void dq_fragments_review(DqFragments *fragments, gint64 now, gboolean last);

typedef struct {
  const guint8 *frame; /* Of the same link type, and valid until the next call. */
  guint size;
  gboolean is_right;       /* It has a UDP checksum, and that is right. */
  gboolean is_unprotected; /* It has no checksum, and its IP id was in use shortly before. */
  gboolean is_suspect;     /* One of its fragments was added with @is_suspect. */
  /* If this is not NULL, the sender's next fragment may show that it is spliced. A reference. */
  DqJoinState *doubt;
} DqJoined;

/* Takes a frame that parsed as a fragment. When that completes a datagram, fills in @joined and
 * returns TRUE. @is_suspect is only passed on. */
gboolean dq_fragments_add(DqFragments *fragments, const guint8 *frame, const DqParsed *parsed,
                          gboolean is_suspect, DqJoined *joined);

/* Gives up on all that is incomplete. */
void dq_fragments_flush(DqFragments *fragments);

/* The datagrams given up since the last call. */
guint dq_fragments_take_lost(DqFragments *fragments);
/* Whether any datagram is waiting for more fragments. */
gboolean dq_fragments_wait(const DqFragments *fragments);
