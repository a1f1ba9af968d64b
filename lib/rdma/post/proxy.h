/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* From the rings that kernels and host threads post in to the queue pair, and back. One thread at a
 * time makes the calls. */
#pragma once

#include "rdma/post/remote-ring.h"
#include "rdma/post/rings.h"

typedef struct DqProxy DqProxy;

/* It has the use of @completions, which it references, until it is closed. */
DqProxy *dq_proxy_new(DqRings *completions, guint depth, gsize memory_size, gboolean on_device,
                      GError **error);
/* Its handle is valid until this. */
void dq_proxy_free(DqProxy *proxy);

/* @remote is ready, and lent until the proxy is closed. */
gboolean dq_proxy_open(DqProxy *proxy, DqRemote *remote, GError **error);
const GstDaqiriRdmaHandle *dq_proxy_handle(const DqProxy *proxy);

/* DQ_AGAIN: nothing happened. It waits only for copies from and to a GPU. */
DqStatus dq_proxy_step(DqProxy *proxy, GError **error);
/* Requests that have been posted, and have not completed. */
guint64 dq_proxy_pending(const DqProxy *proxy);
/* Ends every wait of those who post. */
void dq_proxy_close(DqProxy *proxy);
