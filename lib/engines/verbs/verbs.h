/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The verbs:// driver: raw packet queue pairs. device.c sets them up, and the other files use them.
 */
#pragma once

#include "engines/nic/driver.h"

#include <infiniband/verbs.h>

#define DQ_VERBS_TX_QUEUES 8
#define DQ_VERBS_TX_RING 512

typedef struct {
  DqRegion *region;
  struct ibv_mr *mr;
} DqVerbsMemory;

typedef struct {
  struct ibv_comp_channel *channel;
  struct ibv_cq_ex *cq;
  struct ibv_qp *qp;
  gboolean armed;
  guint posted;
  GArray *unused; /* Of guint: slots. */
} DqVerbsRx;

/* Made when it is first used. */
typedef struct {
  struct ibv_cq *cq;
  struct ibv_qp *qp;
  DqVerbsMemory slots;
  guint64 posted, completed;
  DqBurst *lenders[DQ_VERBS_TX_RING]; /* At the last request of their parcel. */
  guint loans;
  GHashTable *regions; /* The registration of each DqRegion that was tried, or NULL. */
} DqVerbsTx;

typedef struct {
  DqNic nic;
  char *name;
  guint8 port;
  struct ibv_context *context;
  struct ibv_device_attr limits;
  struct ibv_pd *pd;
  DqOffloadChoice offload;
  gboolean has_times;
  guint slot_size, head_size;
  DqVerbsMemory slots, heads;
  DqVerbsRx rx[DQ_MAX_QUEUES];
  DqVerbsTx tx[DQ_VERBS_TX_QUEUES];
  GPtrArray *flows;
  guint first_priority;
  gboolean takes_all; /* In place of rules. */
  char *drops_path;
  guint64 first_drops;
} DqVerbs;

/* device.c */
/* Sets @error for errno value @number, and returns FALSE. @action is a verb. */
gboolean dq_verbs_fail(const DqVerbs *self, const char *action, int number, GError **error);
struct ibv_mr *dq_verbs_register(DqVerbs *self, const DqRegion *region, const char **way);
gboolean dq_verbs_make_memory(DqVerbs *self, DqMemory kind, gsize size, DqVerbsMemory *memory,
                              GError **error);
/* Ready for use. */
struct ibv_qp *dq_verbs_make_qp(DqVerbs *self, struct ibv_cq *cq, struct ibv_qp_cap capacity,
                                GError **error);

/* rx.c */
gboolean dq_verbs_open_rx(DqVerbs *self, guint queue, guint slots, GError **error);
void dq_verbs_close_rx(DqVerbsRx *rx);
int dq_verbs_receive(DqNic *nic, guint queue, DqNicFrame *frames, GError **error);
void dq_verbs_release(DqNic *nic, guint queue, gpointer const *handles, guint count);

/* tx.c */
void dq_verbs_close_tx(DqVerbsTx *tx);
int dq_verbs_send(DqNic *nic, guint queue, const DqNicParcel *parcel, GError **error);
gboolean dq_verbs_reaches(DqNic *nic, guint queue, DqBurst *burst, guint size);
gboolean dq_verbs_is_idle(DqNic *nic, guint queue);

/* flow.c */
gboolean dq_verbs_program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                          GError **error);
