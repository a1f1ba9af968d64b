/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The verbs:// driver: raw packet queue pairs. */
#pragma once

#include "engines/nic/driver.h"
#include "net/verbs/mlx5.h"

#include <errno.h>

#define DQ_VERBS_TX_QUEUES 8
#define DQ_VERBS_TX_RING 512
/* On some mlx5 devices, ibv_post_send() copies so many bytes of each frame with the CPU. */
#define DQ_VERBS_INLINE_HEADER 18

typedef struct {
  DqRegion *region;
  struct ibv_mr *mr;
} DqVerbsMemory;

/* What frames are received on. */
typedef enum {
  DQ_VERBS_QUEUE_PAIRS,
  DQ_VERBS_WORK_QUEUES, /* RSS can spread frames only over these and the next. */
  DQ_VERBS_STRIDING,
} DqVerbsQueueKind;

/* Each receive queue has its own. */
typedef struct {
  struct ibv_context *context;
  DqClockSample sample; /* The latest. */
  guint64 first_ticks;
  double tick;      /* In nanoseconds. */
  gint64 last_time; /* That a frame was given. */
  int has_failed;   /* Atomic. The timestamps turned out not to be the counter's. */
} DqVerbsClock;

typedef struct DqStriding DqStriding;
typedef struct DqVerbsDiscards DqVerbsDiscards;

typedef struct {
  struct ibv_comp_channel *channel;
  struct ibv_cq_ex *cq;
  struct ibv_qp *qp; /* A rule for this queue names it. With @wq, DqVerbs.hash_qps owns it. */
  gboolean armed;
  guint events; /* Taken from @channel. */
  guint posted;
  GArray *unused; /* Of guint: the numbers of buffers. */
  DqVerbsClock clock;

  /* Only with a work queue. */
  struct ibv_wq *wq;
  struct mlx5dv_cq entries;
  guint32 consumed; /* Of @entries. */
  DqStriding *striding;
} DqVerbsRx;

typedef struct {
  double rate;           /* The user's, in bits of payload a second. */
  guint32 limit;         /* The NIC's, in kilobits a second, or 0. */
  guint64 payload, wire; /* The bytes since the limit was last checked. */
} DqVerbsPacing;

/* Made when it is first used. */
typedef struct {
  struct ibv_cq *cq;
  struct ibv_qp *qp;
  DqVerbsMemory slots;
  guint64 posted, completed;
  DqBurst *lenders[DQ_VERBS_TX_RING]; /* At the last request of their transmit batch. */
  guint loans;
  GHashTable *regions; /* The registration of each DqRegion that was tried, or NULL. */
  DqVerbsPacing pacing;
} DqVerbsTx;

typedef struct {
  DqNic nic;
  DqNicOps ops; /* Two of them depend on @kind. */
  char *name;
  guint8 port;
  struct ibv_context *context;
  struct ibv_device_attr limits;
  struct ibv_device_attr_ex features;
  DqMlx5 mlx5;
  struct ibv_pd *pd;
  DqOffloadChoice offload;
  DqVerbsQueueKind kind;
  gboolean has_times, has_warned_of_times;
  guint slot_size, head_size;
  /* Of each receive queue: the number and size of its buffers, and the entries of its two rings. */
  guint buffers, buffer_size, depth, completions;
  DqVerbsMemory slots, heads;
  DqVerbsRx rx[DQ_MAX_QUEUES];
  DqVerbsTx tx[DQ_VERBS_TX_QUEUES];
  GPtrArray *flows, *hash_qps;
  guint first_priority;
  gboolean takes_all; /* In place of rules. */
  char *drops_path;
  guint64 first_drops;
  DqVerbsDiscards *discards;
} DqVerbs;

/* device.c */
/* Sets @error for errno value @number, and returns FALSE. @action is a verb. */
gboolean dq_verbs_fail(const DqVerbs *self, const char *action, int number, GError **error);
struct ibv_mr *dq_verbs_register(DqVerbs *self, const DqRegion *region, const char **way);
gboolean dq_verbs_make_memory(DqVerbs *self, DqMemory kind, gsize size, DqVerbsMemory *memory,
                              GError **error);
/* Ready for use. On failure it sets errno. */
struct ibv_qp *dq_verbs_make_qp(DqVerbs *self, struct ibv_cq *cq, struct ibv_qp_cap capacity);

/* After a failure, for which not every path of a provider sets errno. */
static inline int dq_verbs_errno(void) {
  const int number = errno;
  return number > 0 ? number : EINVAL;
}

/* The entry of an mlx5 completion queue with that number, counted from its start. Where entries
 * have 128 bytes, the completion is the second half. */
static inline struct mlx5_cqe64 *dq_cqe_at(const struct mlx5dv_cq *cq, guint32 number) {
  const gsize index = number & (cq->cqe_cnt - 1);
  return (struct mlx5_cqe64 *)((guint8 *)cq->buf + (index + 1) * cq->cqe_size) - 1;
}

/* Whether the NIC found the IPv4 and UDP checksums right. */
static inline gboolean dq_cqe_is_verified(const struct mlx5_cqe64 *cqe) {
  const guint both = MLX5_CQE_L3_OK | MLX5_CQE_L4_OK, network = cqe->l4_hdr_type_etc >> 2 & 3;
  return (cqe->hds_ip_ext & both) == both && network == MLX5_CQE_L3_HDR_TYPE_IPV4;
}

/* clock.c */
/* Returns FALSE if the counter cannot be read. @kilohertz is its nominal frequency. */
gboolean dq_verbs_clock_init(DqVerbsClock *clock, struct ibv_context *context, guint64 kilohertz);
/* Replaces the counter's value in each frame's time with Unix time, or with 0 once it has failed.
 * @count is at least 1. */
void dq_verbs_clock_convert(DqVerbsClock *clock, DqNicFrame *frames, guint count);

/* drops.c */
void dq_verbs_watch_drops(DqVerbs *self);
void dq_verbs_unwatch_drops(DqVerbs *self);
guint64 dq_verbs_count_drops(DqNic *nic);

/* queues.c */
/* Makes all the receive queues, with no buffer posted, and chooses the sizes of the buffers. */
gboolean dq_verbs_open_queues(DqVerbs *self, const DqNicPlan *plan, GError **error);
void dq_verbs_close_queues(DqVerbs *self);

/* rx.c */
gboolean dq_verbs_refill(DqVerbs *self, DqVerbsRx *rx, GError **error);
int dq_verbs_receive(DqNic *nic, guint queue, DqNicFrame *frames, GError **error);
void dq_verbs_release(DqNic *nic, guint queue, gpointer const *handles, guint count);
void dq_verbs_review(DqNic *nic, DqReport *report);

/* striding.c */
/* Why @plan cannot have striding queues, as a clause, or NULL. */
const char *dq_striding_find_obstacle(const DqVerbs *self, const DqNicPlan *plan);
void dq_striding_divide_buffers(DqVerbs *self, gsize size);
struct ibv_wq *dq_striding_make_wq(DqVerbs *self, struct ibv_wq_init_attr *wanted);
/* Once the work queue is ready. Returns errno's value, or 0. */
int dq_striding_attach(DqVerbs *self, guint queue);
void dq_striding_refill(DqVerbs *self, DqVerbsRx *rx);
int dq_striding_poll(DqVerbs *self, DqVerbsRx *rx, DqNicFrame *frames, GError **error);
void dq_striding_arm(DqVerbsRx *rx);
void dq_striding_release(DqNic *nic, guint queue, gpointer const *handles, guint count);
gboolean dq_striding_can_lend(DqNic *nic, guint queue);

/* rss.c */
gboolean dq_verbs_has_rss(const DqVerbs *self);
/* The queue pair that spreads UDP of that EtherType over @queues work queues from @first on, as
 * dq_rule_queue() does. It lasts as long as the queues. On failure it sets errno. */
struct ibv_qp *dq_verbs_get_hash_qp(DqVerbs *self, guint first, guint queues, guint ethertype);

/* pacing.c */
const char *dq_verbs_pace(DqNic *nic, guint queue, const DqNicTxBatch *batch, double rate);

/* tx.c */
/* Does nothing if @tx is open. */
gboolean dq_verbs_open_tx(DqVerbs *self, DqVerbsTx *tx, GError **error);
void dq_verbs_close_tx(DqVerbsTx *tx);
int dq_verbs_send(DqNic *nic, guint queue, const DqNicTxBatch *batch, GError **error);
gboolean dq_verbs_reaches(DqNic *nic, guint queue, DqBurst *burst, guint size);
gboolean dq_verbs_is_idle(DqNic *nic, guint queue);

/* flow.c */
gboolean dq_verbs_program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                          GError **error);
