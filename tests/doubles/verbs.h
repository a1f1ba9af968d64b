/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A strict double of libibverbs' raw packet queue pairs, over AF_PACKET. Preload it, and each
 * interface NAME is a device fake_NAME. A call that a NIC would refuse or punish aborts.
 *
 * DOUBLE_DIR is where it keeps its drop counter. DOUBLE_LACKS lists what to refuse: rules, dmabuf,
 * peermem, memlock, times, checksums. */
#pragma once

#include <glib.h>
#include <infiniband/verbs.h>

#define REQUIRE(condition) g_assert_true(condition)
#define MOST_DEPTH 2048

typedef struct {
  struct ibv_mr mr;
  gboolean on_device;
} Mr;

typedef struct {
  guint64 id, time;
  guint length;
  enum ibv_wc_status status;
  guint flags;
} Completion;

typedef struct {
  struct ibv_cq_ex cq;
  GQueue completions;
  Completion current;
  gboolean armed;
  guint unacknowledged, users;
} Cq;

typedef struct {
  struct ibv_qp qp;
  struct ibv_qp_cap capacity;
  GQueue receives;
  guint64 sent, reaped; /* The queue has room only once a later completion has been polled. */
  GQueue signalled;
  guint flows;
} Qp;

typedef struct {
  struct ibv_flow flow;
  Qp *qp;
  struct ibv_flow_attr *attributes;
} Flow;

/* flow.c */
gboolean flow_is_valid(const struct ibv_flow_attr *attributes);
gboolean flow_matches(const struct ibv_flow_attr *attributes, const guint8 *frame, gboolean *drop);
