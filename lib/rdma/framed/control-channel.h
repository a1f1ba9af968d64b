/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The two streams of records of a wire=framed connection, which travel as small messages. */
#pragma once

#include "rdma/connection.h"
#include "rdma/framed/records.h"

#define DQ_NOTE_SIZE ((gsize)4096)
#define DQ_INBOX_NOTES 256
#define DQ_OUTBOX_NOTES 32
/* In mode=send a block is so many receives. */
#define DQ_BLOCK_SLOTS 64

typedef struct {
  DqChannel *channel;
  guint64 receives; /* Posted so far. */
  DqState state;    /* The last that was heard, or said. */

  /* The rest is its own. */
  DqKey *inbox, *outbox;
  guint64 heard, said, sent_by[DQ_OUTBOX_NOTES];
  GByteArray *in, *out;
  gsize in_done, out_done;
} DqTalk;

/* For each connection. Unless it @listens, the caller posts the receives, and feeds it. */
gboolean dq_talk_open(DqTalk *talk, DqChannel *channel, gboolean listens, GError **error);
void dq_talk_clear(DqTalk *talk);

/* Takes the channel's last receive, and posts another. */
void dq_talk_hear(DqTalk *talk);
/* Where the caller is to put @size bytes that it has received. */
guint8 *dq_talk_feed(DqTalk *talk, gsize size);
/* The next whole record, to clear. A bad one, and an ERROR, break the channel. */
gboolean dq_talk_next(DqTalk *talk, DqRecord *record);
/* For the end that sends: takes the last receive and its STATE records, and gives each GRANT to
 * @grants, an array of DqExtent. It has @announced so many buffers. */
void dq_talk_hear_receiver(DqTalk *talk, guint64 announced, GArray *grants);

/* Returns the bytes that it takes. */
gsize dq_talk_say(DqTalk *talk, const DqRecord *record);
/* Queues what has been said on the channel, and says whether that was all. */
gboolean dq_talk_flush(DqTalk *talk);
/* For last words: waits a moment for them to arrive, and ignores all that comes meanwhile. */
void dq_talk_linger(DqTalk *talk);

/* Breaks the channel, because the peer sent @what. */
void dq_talk_object(DqTalk *talk, const char *what);
