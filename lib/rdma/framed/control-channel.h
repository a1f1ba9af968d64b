/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The two streams of records of a wire=framed connection, which travel as small messages. */
#pragma once

#include "rdma/connection.h"
#include "rdma/framed/records.h"

#define DQ_CONTROL_MESSAGE_SIZE ((gsize)4096)
#define DQ_CONTROL_RECEIVES 256
#define DQ_CONTROL_SENDS 32
/* In mode=send a block is so many receives. */
#define DQ_BLOCK_SLOTS 64

typedef struct {
  DqConnection *connection;
  guint64 receives; /* Posted so far. */
  DqState state;    /* The last that was received or sent. */
  /* At the end that sends: whether a STATE has come, and what it said of the receiver. */
  gboolean has_state, takes_sensor_part;

  /* The rest is private. */
  DqMr *receive_mr, *send_mr;
  guint64 received_count, sent_count, sent_by[DQ_CONTROL_SENDS];
  GByteArray *in, *out;
  gsize in_done, out_done;
} DqControlChannel;

/* For each connection. Unless it @listens, the caller posts the receives, and feeds it. */
gboolean dq_control_channel_open(DqControlChannel *control, DqConnection *connection,
                                 gboolean listens, GError **error);
void dq_control_channel_clear(DqControlChannel *control);

/* Takes the connection's last receive, and posts another. */
void dq_control_channel_receive(DqControlChannel *control);
/* Where the caller is to put @size bytes that it has received. */
guint8 *dq_control_channel_feed(DqControlChannel *control, gsize size);
/* The next whole record, to clear. A bad one, and an ERROR, break the connection. */
gboolean dq_control_channel_next(DqControlChannel *control, DqControlRecord *record);
/* For the end that sends: takes the last receive and its STATE records, and gives each GRANT to
 * @grants, an array of DqExtent. @announced counts the buffers that were announced. */
void dq_control_channel_receive_state(DqControlChannel *control, guint64 announced, GArray *grants);

/* Adds @record to the outgoing stream, and returns its size in bytes. */
gsize dq_control_channel_send(DqControlChannel *control, const DqControlRecord *record);
/* Queues the records that were sent, and returns whether there was room for all. */
gboolean dq_control_channel_flush(DqControlChannel *control);
/* Before closing: waits a moment for the last records to arrive, and ignores all that comes. It
 * waits longer for one that confirms the stream's end, without which the sender reports loss. */
void dq_control_channel_linger(DqControlChannel *control);

/* Breaks the connection, because the peer sent @what. */
void dq_control_channel_reject(DqControlChannel *control, const char *what);
