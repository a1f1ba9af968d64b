/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a driver of raw Ethernet frames is. Each is a module, built with the library that loads it.
 *
 * A driver moves frames between rings and memory. Parsing, lending, copying out, headers, multicast
 * and sharing a device exist once, in this folder. */
#pragma once

#include "engines/engine.h"
#include "net/pinning.h"
#include "packet/header-template.h"

/* The most frames in one call. */
#define DQ_NIC_BATCH 64
/* What a frame has beyond the MTU: an Ethernet header, two tags and the check sequence. */
#define DQ_FRAME_OVERHEAD 26

typedef struct {
  guint8 *data; /* The whole frame. With a split, there is a gap here where the head belongs. */
  guint8 *head; /* The first DqNic.split bytes, in host memory, or NULL. */
  /* To release it by. NULL for a frame that was put together, valid until the next call. */
  gpointer handle;
  gint64 time; /* From the NIC, in nanoseconds since 1970, or 0. */
  guint32 size;
  guint16 vlan;       /* A tag that the NIC took off, or DQ_UNTAGGED. */
  guint8 is_verified; /* The NIC found its UDP checksum right. Otherwise software looks. */
} DqNicFrame;

typedef struct {
  guint8 head[DQ_MAX_HEADERS];
  const guint8 *data;
  guint size;
} DqNicOutFrame;

/* Frames with equal heads, but for lengths and checksums. */
typedef struct {
  const DqNicOutFrame *frames;
  guint count;
  guint head_size;
  guint link_size, ip_size; /* If these are not 0, the NIC completes the UDP checksum. */
  /* If not NULL, the payloads are sent as they lie, and a reference to this keeps them there. */
  DqBurst *lender;
} DqNicTxBatch;

/* How to start. */
typedef struct {
  guint queues; /* To receive on, if the device has so many. 0: it only sends. */
  DqMemory memory;
  guint split; /* The bytes of each frame to put in host memory, if it can. */
  gsize size;  /* Of all receive buffers. */
  guint mtu;   /* 0: its own choice. */
  gboolean isolate, verify_checksums;
  DqOffloadChoice offload;
  DqReport *report; /* Only during the call. */
  gboolean striding;
} DqNicPlan;

typedef struct DqNic DqNic;

/* A receive queue is used by one thread at a time, and so is a transmit queue. */
typedef struct {
  gboolean (*start)(DqNic *nic, const DqNicPlan *plan, GError **error);
  /* Gives up the hardware, in any state. Frames that are lent stay valid until it is freed. */
  void (*stop)(DqNic *nic);
  void (*free)(DqNic *nic);

  /* Returns the number of frames, or -1. */
  int (*receive)(DqNic *nic, guint queue, DqNicFrame *frames, GError **error);
  void (*release)(DqNic *nic, guint queue, gpointer const *handles, guint count);
  /* Optional: readable when the queue has frames, once receive() has found none. */
  int (*fd)(DqNic *nic, guint queue);
  guint64 (*overflows)(DqNic *nic); /* From any thread. */
  gboolean (*program)(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                      GError **error);

  /* Returns the number of frames taken, or -1. */
  int (*send)(DqNic *nic, guint queue, const DqNicTxBatch *batch, GError **error);
  /* Optional: whether payloads of @size bytes can be sent from where @burst has them. */
  gboolean (*reaches)(DqNic *nic, guint queue, DqBurst *burst, guint size);
  gboolean (*is_idle)(DqNic *nic, guint queue); /* All that it took has left. */
  gboolean (*is_up)(DqNic *nic);
  /* Optional, about once a second or more while it receives: reports what only the driver sees. */
  void (*review)(DqNic *nic, DqReport *report);
  /* Optional, where frames share buffers, so that counting frames does not tell what is lent:
   * whether the ring can still be filled if the frames of the next receive() are lent too. */
  gboolean (*can_lend)(DqNic *nic, guint queue);
  /* Optional, before @batch is sent: has the NIC space the queue's frames for @rate bits of
   * payload a second, or with 0 no longer. Returns NULL, or why it cannot as a static clause. */
  const char *(*pace)(DqNic *nic, guint queue, const DqNicTxBatch *batch, double rate);
} DqNicOps;

/* Drivers extend it. */
struct DqNic {
  const DqNicOps *ops;
  guint8 mac[DQ_MAC_SIZE];
  guint ifindex;       /* Of the kernel's interface on the same port, or 0. */
  gboolean is_private; /* Frames stay in the process. */
  DqRegion *offer;     /* As DqTx.offer. */

  /* Once it has started. */
  guint mtu;
  guint rx_queues, tx_queues;
  gboolean checksums; /* It completes UDP checksums. */
  gboolean verifies;  /* It verifies those of frames that it receives. */
  DqMemory memory;    /* Of received frames. */
  DqRegion *region;   /* That holds them, if one does. */
  guint split;
  /* Its rules take packets away from the kernel, and cannot see who listens for them there. */
  gboolean diverts_blindly;
  guint ring, spare; /* Buffers a queue: those that wait for frames, and those that can be lent. */

  int references; /* The device layer's. */

  guint least_head; /* The CPU reads so many bytes of each frame, so a GPU cannot hold them. */
};

/* What a module exports as DQ_NIC_OPEN. It finds the device and does not start it. */
typedef DqNic *DqNicOpen(const char *name, const DqLinkSettings *settings, GError **error);
#define DQ_NIC_OPEN dq_nic_open_1
__attribute__((visibility("default"))) DqNicOpen DQ_NIC_OPEN;

/* For drivers. */

/* Sets the MAC address and the MTU from the kernel's interface. */
void dq_nic_describe(DqNic *nic, guint ifindex);
/* The same at the start. The interface's MTU holds, whatever the plan's. */
void dq_nic_follow_interface(DqNic *nic, const DqNicPlan *plan);
gboolean dq_nic_interface_is_up(DqNic *nic);
gboolean dq_nic_interface_is_promiscuous(const DqNic *nic);
/* Sets the sizes of the ring, at most @most, and the spare buffers, and returns their sum. */
guint dq_nic_divide_buffers(DqNic *nic, gsize size, gsize buffer_size, guint most);
/* For a NIC that delivers only what its rules match. */
void dq_nic_mention_fragments(DqReport *report);

/* A NIC's counter and the system's two clocks, at one moment. */
typedef struct {
  guint64 ticks;
  gint64 monotonic, wall;
} DqClockSample;
/* Returns FALSE if @read_ticks does, which is given @device. */
gboolean dq_nic_sample_clock(gboolean (*read_ticks)(gpointer device, guint64 *ticks),
                             gpointer device, DqClockSample *sample);
