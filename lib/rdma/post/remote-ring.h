/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* mode=post: a ring of pages at the other end, and requests on it that the caller makes up. No call
 * waits, and one thread at a time makes them. */
#pragma once

#include "rdma/framed/control-channel.h"
#include "rdma/page-writer.h"

typedef struct {
  DqRdmaSettings settings;
  DqConnection connection;
  DqRing ring;
  guint64 size;      /* The bytes that requests can reach. */
  gboolean reliable; /* Otherwise it only writes. */
  gboolean has_sent_end;

  /* The rest is private. */
  DqControlChannel control;
  GArray *grants;
  DqPageWriter page_writer;   /* Where it is not reliable. */
  guint64 closed, *closed_at; /* Frames; and for each page, how many there were with its last. */
} DqRemote;

/* @settings are settled, and their strings lent. */
DqRemote *dq_remote_new(const DqRdmaSettings *settings, DqReport *report, GError **error);
void dq_remote_free(DqRemote *remote);

/* Takes the connection's events, and posts. With DQ_AGAIN nothing happened; if it was @thorough,
 * wait for the connection then. */
DqStatus dq_remote_step(DqRemote *remote, gboolean thorough, GError **error);
gboolean dq_remote_is_ready(const DqRemote *remote);

/* @work's remote address is an offset in the ring. Returns what is wrong with it, or NULL. */
const char *dq_remote_check(const DqRemote *remote, const DqWork *work);
/* Returns the number of its last request, or DQ_NO_VALUE while it must wait for the peer. */
guint64 dq_remote_queue(DqRemote *remote, DqWork work);

/* Ends the stream; it has ended once the peer knows. */
void dq_remote_end(DqRemote *remote);
gboolean dq_remote_has_ended(const DqRemote *remote);
