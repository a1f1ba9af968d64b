/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A strict double of libibverbs with the mlx5 provider. Preload it, and each interface NAME is a
 * device fake_NAME, whose raw packets go over AF_PACKET. A call that a NIC would refuse or punish
 * aborts. Comments name the source of each behaviour: providers/ is rdma-core 56, drivers/ is Linux
 * 6.12, and DPDK is 22.11.
 *
 * DOUBLE_DIR is where it keeps its drop counter, and a file `log` of what it was asked to do.
 * DOUBLE_LACKS lists what this NIC lacks or refuses:
 *
 *   rules, dmabuf, peermem, memlock, times, checksums, roce, device, rss, pacing, striding
 *   mlx5       It is another vendor's.
 *   realtime   It has no real-time clock.
 *   counter    It has no other format of timestamps than the real-time clock's.
 *   format     Its kernel cannot choose a format, so timestamps are the real-time clock's.
 *   reading    Its counter cannot be read, as on a kernel with pages of 64 KiB.
 *   table      Its indirection tables have at most 64 entries.
 *   limits     Its table of rate limits is full.
 *   queues     It offers work queues, and then refuses to make them.
 *   short      Its completions have 128 bytes.
 *   order      Its hundredth striding completion names the wrong stride.
 *   health     Its hundredth striding completion is an error. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <infiniband/mlx5dv.h>

#define REQUIRE(condition) g_assert_true(condition)
#define MOST_DEPTH 2048
#define MOST_COMPLETIONS ((1 << 22) - 1)
/* Rate limits, in kilobits a second. */
#define LEAST_RATE 1000
#define MOST_RATE 100000000

typedef struct {
  struct verbs_context verbs;
  struct ibv_device device;
  int fd, drops_fd, objects;
  guint ifindex;
  guint64 drops;
  gboolean closing;
  GThread *thread;
  GList *mrs, *flows, *qps, *cqs;
} Device;

#define DEVICE(context) ((Device *)verbs_get_ctx(context))

typedef struct {
  struct ibv_mr mr;
  guint64 iova;
  gboolean on_device;
  int access;
} Mr;

typedef struct Qp Qp;

/* What the provider makes of an entry. */
typedef struct {
  struct ibv_wc wc;
  Qp *sender;   /* Polling it makes room in this send queue, */
  guint64 sent; /* up to this request. */
  /* A message that came in the entry, and where the CPU copies it. */
  guint8 scattered[32];
  guint8 *scatter_to;
} Completion;

typedef struct {
  struct ibv_cq_ex cq;
  guint64 wc_flags;
  guint32 number, size, entry_size;
  guint8 *entries;
  __be32 record[2];
  guint64 registers[8];
  guint32 produced, polled, events;
  GQueue completions; /* Those that the provider can poll. */
  Completion current;
  gboolean armed;
  guint unacknowledged, users;
} Cq;

typedef struct {
  guint64 id;
  struct ibv_sge parts[2];
} Receive;

typedef struct {
  struct ibv_wq wq;
  guint depth, parts, tables;
  GQueue receives;

  /* Of a striding queue. */
  guint strides, stride_size;
  struct mlx5_mprq_wqe *requests;
  __be32 record;
  guint16 next;
  guint used, frames;
} Wq;

typedef struct {
  struct ibv_rwq_ind_table table;
  guint size, users;
  Wq *entries[512];
} Table;

struct Qp {
  struct ibv_qp qp;
  struct ibv_qp_cap capacity;
  GQueue receives;
  guint64 sent, reaped; /* The queue has room only once a later completion has been polled. */
  guint flows;

  guint32 rate_limit;
  gint64 deadline;

  Table *table;
  guint64 hash_fields;
  guint8 hash_key[40];

  gboolean scatters;
  Qp *peer;
  GQueue waiting; /* Requests that wait for a receive at the peer. */
};

typedef struct {
  struct ibv_flow flow;
  Qp *qp;
  struct ibv_flow_attr *attributes;
} Flow;

/* These would otherwise take the place of the program's own symbols. */
#pragma GCC visibility push(hidden)

/* verbs.c */
extern GMutex lock;
#define LOCK G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock)
gboolean lacks(const char *what);
/* Sets errno, and returns NULL. */
gpointer refuse(int number);
void write_log(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Everything is counted, so that closing the device shows a leak. */
gpointer make(struct ibv_context *context, gconstpointer object, gsize size);
int unmake(struct ibv_context *context, gpointer object);
/* A device with no wire. */
struct ibv_context *open_context(const struct ibv_device *named);

/* verbs-memory.c. Copies between @bytes and the memory that @part names. */
void dma(struct ibv_pd *pd, const struct ibv_sge *part, guint8 *bytes, gsize size, int access);

/* verbs-clock.c */
#define COUNTER_KILOHERTZ 156250
int query_clock(struct ibv_context *context, struct ibv_values_ex *values);
gboolean can_stamp(const Cq *cq);
guint64 stamp(const Cq *cq);
guint64 to_wall_clock(const Cq *cq, guint64 timestamp);

/* verbs-cq.c */
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted);
int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *done);
int arm(struct ibv_cq *cq, int solicited);
/* @done is NULL for an entry that the provider cannot read. */
void complete(struct ibv_cq *cq, struct mlx5_cqe64 entry, const Completion *done);
void answer_doorbell(Cq *cq);

/* verbs-qp.c */
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted);
int limit_rate(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *wanted);
void queue_receives(GQueue *receives, const struct ibv_recv_wr *request, guint depth, guint parts);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad);

/* verbs-rc.c */
void send_reliably(Qp *qp, const struct ibv_send_wr *request);
void run_waiting(Qp *qp);

/* verbs-wire.c */
void open_wire(Device *device);
void close_wire(Device *device);
void transmit(Device *device, guint8 *frame, guint size, gboolean with_checksum);

/* verbs-wq.c */
struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *wanted);
int modify_wq(struct ibv_wq *wq, struct ibv_wq_attr *attributes);
int destroy_wq(struct ibv_wq *wq);
struct ibv_rwq_ind_table *create_table(struct ibv_context *context,
                                       struct ibv_rwq_ind_table_init_attr *wanted);
int destroy_table(struct ibv_rwq_ind_table *table);
Wq *choose_wq(const Qp *qp, const guint8 *ip);

/* verbs-mlx5.c. Returns FALSE if the queue has no buffer. */
gboolean place_in_strides(Wq *wq, guint8 *frame, guint size, struct mlx5_cqe64 entry);

/* verbs-flow.c */
struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attributes);
int destroy_flow(struct ibv_flow *flow);
/* @frame is padded with zeros. */
gboolean flow_matches(const struct ibv_flow_attr *attributes, const guint8 *frame, gboolean *drop);

#pragma GCC visibility pop
