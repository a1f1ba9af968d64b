/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* mode=post: the states of a poster, and the thread that serves it. The application configures,
 * starts and stops it; the sink attaches and detaches its connection. All calls are thread-safe. */
#pragma once

#include "rdma/post/rings.h"
#include "rdma/settings.h"

typedef struct DqPoster DqPoster;

/* On the poster's thread, once a connection: with an @error to take, or NULL after a stop. */
typedef void (*DqPosterEnded)(gpointer user_data, GError *error);

DqPoster *dq_poster_new(void);
void dq_poster_free(DqPoster *poster);

/* @settings are settled, and their strings lent. A server's @port is given. */
gboolean dq_poster_attach(DqPoster *poster, const DqRdmaSettings *settings, DqReport *report,
                          DqPosterEnded ended, gpointer user_data, guint *port, GError **error);
void dq_poster_detach(DqPoster *poster);

/* gst/daqiri/rdma.h describes these. */
gboolean dq_poster_configure(DqPoster *poster, DqRings *completions, guint depth, gsize memory_size,
                             gboolean on_device, GError **error);
gboolean dq_poster_start(DqPoster *poster, GError **error);
gboolean dq_poster_get_handle(DqPoster *poster, GstDaqiriRdmaHandle *handle, GError **error);
gboolean dq_poster_stop(DqPoster *poster, GError **error);
