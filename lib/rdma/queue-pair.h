/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A queue pair, and the making of connections: all that depends on rdma-core, which a module
 * supplies. A UDP socket can stand for a queue pair that only writes.
 *
 * No call waits for the network, and calls come from one thread at a time. */
#pragma once

#include "base/clock.h"
#include "base/report.h"
#include "memory/region.h"
#include "net/endpoint.h"
#include "net/settings.h"

#define DQ_SEND_DEPTH 256
#define DQ_RECEIVE_DEPTH 1024
#define DQ_MOST_POSTED 128 /* In one call. */

/* What the peer and the device may do. */
typedef enum {
  DQ_ACCESS_NONE = 0,
  DQ_ACCESS_WRITE = 1,
  DQ_ACCESS_READ = 2,
  DQ_ACCESS_ATOMIC = 4,
  /* The device may reorder its reads and writes, which is faster on many hosts. Only for memory
   * that one request at a time uses, and that nobody looks at before the completion. */
  DQ_ACCESS_RELAXED = 8,
} DqAccess;

/* A registered region. */
typedef struct {
  DqRegion *region;
  DqAccess access;
  guint64 address; /* By which the device and the peer know its first byte. */
  /* Set by the queue pair. */
  guint32 local, remote;
  const char *way; /* How the device reaches a GPU: "dma-buf" or "peer-memory". */
  gpointer handle;
  /* The MR cache's. */
  guint users;
  gboolean is_fresh;
} DqMr;

static inline guint64 dq_mr_address(const DqMr *mr, const guint8 *data) {
  return mr->address + (data - mr->region->data);
}

typedef enum {
  DQ_OP_SEND,
  DQ_OP_SEND_IMMEDIATE,
  DQ_OP_WRITE_IMMEDIATE, /* This and those before take a receive at the peer. */
  DQ_OP_WRITE,
  DQ_OP_READ,
  DQ_OP_FETCH_ADD,
  DQ_OP_COMPARE_SWAP,
} DqOpcode;

typedef struct {
  DqOpcode opcode;
  guint32 length;
  const guint8 *data;
  const DqMr *mr; /* Host memory of up to max_inline bytes is sent without one. */
  guint64 remote_address;
  guint32 remote_key, immediate;
  guint64 operand, swap;
  guint64 id;
  gboolean signalled;
} DqWork;

typedef struct {
  /* Why it failed, as a static clause, or NULL. After a failure only @is_receive has a meaning: a
   * message did not fit its receive. */
  const char *failure;
  gboolean is_receive; /* Receives complete in order. */
  gboolean is_write, has_immediate;
  guint32 length, immediate;
  guint64 id;
} DqCompletion;

typedef struct DqQueuePair DqQueuePair;
struct DqQueuePair {
  /* These two return errno's value, or 0. */
  int (*register_mr)(DqQueuePair *qp, DqMr *mr);
  int (*receive)(DqQueuePair *qp, const DqMr *mr, const guint8 *data, guint32 length);
  void (*deregister_mr)(DqQueuePair *qp, DqMr *mr);
  /* Returns how many it took, or -1. There is room for DQ_SEND_DEPTH and one more. */
  int (*post)(DqQueuePair *qp, const DqWork *works, guint count, GError **error);
  guint (*poll)(DqQueuePair *qp, DqCompletion *completions, guint most);
  /* @fd becomes readable at the next completion. Without one, posting completes at once. */
  void (*arm)(DqQueuePair *qp);
  /* It also deregisters every MR. */
  void (*close)(DqQueuePair *qp);

  int fd;
  const char *name;
  guint32 number, mtu, max_message, max_inline;
};

/* Where a queue pair leads. */
typedef struct {
  const DqLinkSettings *link;
  DqEndpoint local, remote; /* One whose size is 0 is not given. */
  guint32 remote_number;    /* Of the peer's queue pair, where no connection tells it. */
  gboolean only_receives;
} DqRdmaRoute;

#define DQ_GREETING_SIZE 20

typedef enum {
  DQ_CM_NONE,
  DQ_CM_ROUTED,  /* A client can open its queue pair and proceed. */
  DQ_CM_REQUEST, /* A server does that too, or refuses. */
  DQ_CM_UP,
  DQ_CM_UNANSWERED, /* The peer did not answer, or refused. */
  DQ_CM_DOWN,
  DQ_CM_FAILED, /* The GError is set. */
} DqCmEvent;

typedef struct {
  DqAddress peer;
  guint8 greeting[DQ_GREETING_SIZE]; /* Zeros if the peer gave none. */
  const char *why;                   /* A static clause. */
} DqCmDetails;

/* A client or a server with one reliable connection at a time. */
typedef struct DqConnector DqConnector;
struct DqConnector {
  gboolean (*start_connecting)(DqConnector *connector, GError **error);
  DqCmEvent (*next)(DqConnector *connector, DqCmDetails *details, GError **error);
  DqQueuePair *(*open)(DqConnector *connector, GError **error);
  /* Connects or accepts. @greeting may be NULL. FALSE: the peer has gone. */
  gboolean (*proceed)(DqConnector *connector, const guint8 *greeting);
  void (*refuse)(DqConnector *connector, const guint8 *greeting);
  /* Ends the attempt or the connection, and closes its queue pair. */
  void (*hang_up)(DqConnector *connector);
  void (*free)(DqConnector *connector);
  int fd;
  guint port;
};

typedef struct {
  /* It listens if @route has no remote end. */
  DqConnector *(*new_connector)(const DqRdmaRoute *route, GError **error);
  /* An unreliable-connected queue pair, ready for use. */
  DqQueuePair *(*open_unreliable)(const DqRdmaRoute *route, GError **error);
} DqRdmaDriver;

/* The symbol that the module exports. Its number changes with this header. */
#define DQ_RDMA_DRIVER dq_rdma_driver_2
extern const DqRdmaDriver DQ_RDMA_DRIVER __attribute__((visibility("default")));
