/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The xdp:// driver: an AF_XDP socket on each queue of the interface, since packets may come on
 * any of them. */
#include "base/log.h"
#include "engines/nic/xdp/program.h"

#include "base/ethtool.h"
#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <xdp/xsk.h>

#ifndef XDP_USE_SG
#define XDP_USE_SG (1 << 4)
#define XDP_PKT_CONTD (1 << 0)
#endif

#define CHUNK ((gsize)4096)
/* Beyond this, a frame and the kernel's own data do not fit in a page. */
#define LARGEST_PLAIN_MTU 3498
#define MOST_RING 16384
/* One flow comes on one queue. So however many there are, each gets at least this part of the
 * buffers that a single queue would. */
#define LEAST_SHARE 8
#define TX_RING 512
#define TX_QUEUES 8
/* A zero-copy socket supplies its queue's receive buffers, the kernel's traffic included, even if
 * it only sends. */
#define SENDERS_FILL 1024
#define OFFER_START ((TX_RING + SENDERS_FILL) * CHUNK)
#define OFFER_SIZE (64 * DQ_MIB)
/* Below this a copy costs less than more descriptors. */
#define LEAST_LENT 2048
#define JOINED_SIZE ((gsize)65536)
/* A closed socket lets go of its queue a little later. */
#define BUSY_TIMEOUT DQ_SECOND

typedef struct {
  guint8 *area;
  struct xsk_umem *umem;
  struct xsk_socket *socket;
  struct xsk_ring_prod fill, tx;
  struct xsk_ring_cons rx, completion;
  guint8 *joined; /* For frames in several chunks. */
  /* Transmit chunks are the first of the area, and come back in the order that they went. */
  guint64 sent, completed;
  DqBurst *lenders[TX_RING]; /* At the last descriptor of their transmit batch. */
} Queue;

typedef struct {
  DqNic nic;
  char *name;
  DqXdpProgram *program;
  guint count;
  gint64 first_misses;
  Queue queues[DQ_MAX_QUEUES];
} Xdp;

static void release(DqNic *nic, guint number, gpointer const *handles, guint count) {
  Queue *queue = &((Xdp *)nic)->queues[number];
  guint32 at = 0;
  /* The ring has room for every chunk. */
  xsk_ring_prod__reserve(&queue->fill, count, &at);
  for (guint i = 0; i < count; i++)
    *xsk_ring_prod__fill_addr(&queue->fill, at + i) =
        ((guint8 *)handles[i] - queue->area) / CHUNK * CHUNK;
  xsk_ring_prod__submit(&queue->fill, count);
}

/* Copies the chunks from @at on into @frame, and returns how many they were, or 0 if more are to
 * come. */
static guint join(Xdp *self, guint number, guint32 at, guint available, DqNicFrame *frame) {
  Queue *queue = &self->queues[number];
  guint count = 1;
  while (count <= available &&
         xsk_ring_cons__rx_desc(&queue->rx, at + count - 1)->options & XDP_PKT_CONTD)
    count++;
  for (guint i = 0; count <= available && i < count; i++) {
    const struct xdp_desc *part = xsk_ring_cons__rx_desc(&queue->rx, at + i);
    gpointer bytes = queue->area + part->addr;
    guint size = MIN(part->len, JOINED_SIZE - frame->size);
    memcpy(frame->data + frame->size, bytes, size);
    frame->size += size;
    release(&self->nic, number, &bytes, 1);
  }
  return count <= available ? count : 0;
}

static int receive(DqNic *nic, guint number, DqNicFrame *frames, GError **error) {
  Queue *queue = &((Xdp *)nic)->queues[number];
  guint32 at = 0, used = 0, available = xsk_ring_cons__peek(&queue->rx, DQ_NIC_BATCH, &at);
  guint8 *next = queue->joined;
  int count = 0;
  if (available == 0 && xsk_ring_prod__needs_wakeup(&queue->fill))
    recvfrom(xsk_socket__fd(queue->socket), NULL, 0, MSG_DONTWAIT, NULL, NULL);
  for (guint parts = 1; used < available && parts; used += parts, count += parts > 0) {
    const struct xdp_desc *first = xsk_ring_cons__rx_desc(&queue->rx, at + used);
    guint8 *data = queue->area + first->addr;
    frames[count] = (DqNicFrame){data, .handle = data, .size = first->len, .vlan = DQ_UNTAGGED};
    parts = 1;
    if (first->options & XDP_PKT_CONTD) {
      frames[count] = (DqNicFrame){next, .vlan = DQ_UNTAGGED};
      parts = join((Xdp *)nic, number, at + used, available - used, &frames[count]);
      next += frames[count].size;
    }
  }
  xsk_ring_cons__cancel(&queue->rx, available - used);
  xsk_ring_cons__release(&queue->rx, used);
  return count;
}

static int descriptor(DqNic *nic, guint number) {
  return xsk_socket__fd(((Xdp *)nic)->queues[number].socket);
}

/* In zero-copy mode it is the NIC that drops when no buffer is free. */
static gint64 count_misses(const Xdp *self) {
  g_autofree char *folder = g_strconcat("/sys/class/net/", self->name, NULL);
  /* The mounted sysfs may be that of another network namespace. */
  return dq_sysfs_number(folder, "ifindex") == self->nic.ifindex
             ? dq_sysfs_number(folder, "statistics/rx_missed_errors")
             : 0;
}

static guint64 overflows(DqNic *nic) {
  const gint64 misses = count_misses((Xdp *)nic) - ((Xdp *)nic)->first_misses;
  guint64 sum = MAX(misses, 0);
  for (guint i = 0; i < nic->rx_queues; i++) {
    struct xdp_statistics counts = {0};
    getsockopt(descriptor(nic, i), SOL_XDP, XDP_STATISTICS, &counts, &(socklen_t){sizeof counts});
    sum += counts.rx_dropped + counts.rx_ring_full;
  }
  return sum;
}

static gboolean program(DqNic *nic, const DqFlows *flows, DqOffload *offload, char **why,
                        GError **error) {
  gboolean tests_tags = FALSE;
  for (guint i = 0; i < flows->count; i++)
    tests_tags |= !dq_span_is_any(flows->rules[i].vlan);
  *why = g_strconcat("AF_XDP has the kernel choose the packets, and not the NIC",
                     tests_tags ? " (it sees tags only after `ethtool -K NAME rxvlan off`)" : "",
                     NULL);
  return dq_xdp_program_set_flows(((Xdp *)nic)->program, flows, error);
}

static void review(DqNic *nic, DqReport *report) {
  dq_xdp_program_review(((Xdp *)nic)->program, report);
}

/* Has the kernel send, and returns the number of chunks that it still has. Without zero-copy it
 * sends a few in each call. */
static guint drive(Queue *queue) {
  guint32 at;
  for (guint i = 0; i < TX_RING / 16 && queue->sent != queue->completed &&
                    xsk_ring_prod__needs_wakeup(&queue->tx);
       i++)
    if (sendto(xsk_socket__fd(queue->socket), NULL, 0, MSG_DONTWAIT, NULL, 0) == 0 ||
        (errno != EAGAIN && errno != EBUSY))
      break;
  guint done = xsk_ring_cons__peek(&queue->completion, TX_RING, &at);
  xsk_ring_cons__release(&queue->completion, done);
  for (; done > 0; done--)
    g_clear_pointer(&queue->lenders[queue->completed++ % TX_RING], dq_burst_unref);
  return queue->sent - queue->completed;
}

static gboolean is_idle(DqNic *nic, guint number) {
  return drive(&((Xdp *)nic)->queues[number]) == 0;
}

/* A socket sends only from its own memory, which is why some of that is offered upstream. */
static gboolean reaches(DqNic *nic, guint number, DqBurst *burst, guint size) {
  return size >= LEAST_LENT && burst->region && burst->region->memory.within == nic->region;
}

/* Each returns the number of descriptors that it has filled, or 0 if it needs more than @room. No
 * descriptor may cross the end of a chunk. */

static guint copy_frame(Queue *queue, const DqNicTxBatch *batch, const DqNicOutFrame *frame,
                        struct xdp_desc *parts, guint room) {
  const guint size = batch->head_size + frame->size, count = (size + CHUNK - 1) / CHUNK;
  for (guint i = 0, done = 0; count <= room && i < count; i++) {
    guint head = i ? 0 : batch->head_size;
    parts[i] = (struct xdp_desc){(queue->sent + i) % TX_RING * CHUNK, MIN(size - i * CHUNK, CHUNK)};
    memcpy(mempcpy(queue->area + parts[i].addr, frame->head, head), frame->data + done,
           parts[i].len - head);
    done += parts[i].len - head;
  }
  return count <= room ? count : 0;
}

static guint lend_frame(Queue *queue, const DqNicTxBatch *batch, const DqNicOutFrame *frame,
                        struct xdp_desc *parts, guint room) {
  guint count = 1;
  parts[0] = (struct xdp_desc){queue->sent % TX_RING * CHUNK, batch->head_size};
  for (guint64 at = frame->data - queue->area, end = at + frame->size; at < end;
       at += parts[count++].len)
    parts[count] = (struct xdp_desc){at, MIN(end - at, CHUNK - at % CHUNK)};
  if (count > room)
    return 0;
  memcpy(queue->area + parts[0].addr, frame->head, batch->head_size);
  return count;
}

static int send_batch(DqNic *nic, guint number, const DqNicTxBatch *batch, GError **error) {
  Queue *queue = &((Xdp *)nic)->queues[number];
  guint taken = 0, room = TX_RING - drive(queue);
  for (; taken < batch->count; taken++) {
    struct xdp_desc parts[JOINED_SIZE / CHUNK + 2];
    guint count =
        (batch->lender ? lend_frame : copy_frame)(queue, batch, &batch->frames[taken], parts, room);
    guint32 at;
    if (count == 0 || !xsk_ring_prod__reserve(&queue->tx, count, &at))
      break;
    for (guint i = 0; i < count; i++) {
      parts[i].options = i + 1 < count ? XDP_PKT_CONTD : 0;
      *xsk_ring_prod__tx_desc(&queue->tx, at + i) = parts[i];
    }
    xsk_ring_prod__submit(&queue->tx, count);
    queue->sent += count;
    room -= count;
  }
  if (taken && batch->lender)
    queue->lenders[(queue->sent - 1) % TX_RING] = dq_burst_ref(batch->lender);
  drive(queue);
  return (int)taken;
}

static guint count_queues(const char *name) {
  struct ethtool_channels channels = {ETHTOOL_GCHANNELS};
  dq_ethtool_ask(name, &channels);
  return MAX(channels.combined_count + channels.rx_count, 1);
}

static gboolean bind_socket(Xdp *self, guint number, GError **error) {
  Queue *queue = &self->queues[number];
  const gboolean receives = self->nic.rx_queues > 0, jumbo = self->nic.mtu > LARGEST_PLAIN_MTU;
  /* Otherwise the kernel takes zero-copy where the driver has it. */
  const guint copy = self->program && dq_xdp_program_is_generic(self->program) ? XDP_COPY : 0;
  const struct xsk_socket_config config = {.rx_size = receives ? 2 * self->nic.ring : 0,
                                           .tx_size = TX_RING,
                                           .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
                                           .bind_flags = XDP_USE_NEED_WAKEUP | copy |
                                                         (jumbo ? XDP_USE_SG : 0)};
  int result;
  for (gint64 end = dq_now() + BUSY_TIMEOUT;; g_usleep(10000)) {
    result = xsk_socket__create(&queue->socket, self->name, number, queue->umem,
                                receives ? &queue->rx : NULL, &queue->tx, &config);
    if (result != -EBUSY || dq_now() > end)
      break;
  }
  return result == 0 || dq_xdp_fail(self->name, "bind an AF_XDP socket", -result, error);
}

static gboolean open_queue(Xdp *self, guint number, guint chunks, GError **error) {
  Queue *queue = &self->queues[number];
  const gsize size = self->nic.region->size / self->count;
  const struct xsk_umem_config config = {1U << g_bit_storage(chunks), TX_RING, CHUNK};
  queue->area = self->nic.region->data + number * size;
  int result =
      xsk_umem__create(&queue->umem, queue->area, size, &queue->fill, &queue->completion, &config);
  if (result == -ENOBUFS || result == -ENOMEM)
    return dq_nic_explain_pinning(self->name, self->nic.region->size, -result, error);
  if (result != 0)
    return dq_xdp_fail(self->name, "make an AF_XDP socket", -result, error);
  fcntl(xsk_umem__fd(queue->umem), F_SETFD, FD_CLOEXEC);
  for (guint i = 0; i < chunks; i++)
    release(&self->nic, number, (gpointer[]){queue->area + (TX_RING + i) * CHUNK}, 1);
  queue->joined = g_malloc(DQ_NIC_BATCH * CHUNK);
  return bind_socket(self, number, error) &&
         (!self->program ||
          dq_xdp_program_add_socket(self->program, number, descriptor(&self->nic, number), error));
}

static gboolean find_zero_copy(Xdp *self, DqReport *report) {
  struct xdp_options options = {0};
  getsockopt(descriptor(&self->nic, 0), SOL_XDP, XDP_OPTIONS, &options,
             &(socklen_t){sizeof options});
  const gboolean is_zero_copy = (options.flags & XDP_OPTIONS_ZEROCOPY) != 0;
  dq_report_label(report, "mode", is_zero_copy ? "zero-copy" : "copy");
  dq_log_info(report, "Bound %u AF_XDP sockets in %s mode", self->count,
              is_zero_copy ? "zero-copy" : "copy");
  if (!is_zero_copy && self->nic.mtu > LARGEST_PLAIN_MTU)
    dq_report_notice(
        report, DQ_NOTICE_INFO,
        "The kernel copies each packet, because the driver of %s has no zero-copy mode "
        "at an MTU of %u. Many have one only up to %d, a ConnectX's among them. Run "
        "`ip link set %s mtu %d`, or use verbs:// or dpdk:// for jumbo frames.",
        self->name, self->nic.mtu, LARGEST_PLAIN_MTU, self->name, LARGEST_PLAIN_MTU);
  else if (!is_zero_copy)
    dq_report_notice(report, DQ_NOTICE_INFO,
                     "The kernel copies each packet, because the driver of %s has no zero-copy "
                     "mode.",
                     self->name);
  return is_zero_copy;
}

static gboolean attach(Xdp *self, DqReport *report, GError **error) {
  self->program = dq_xdp_program_new(self->name, self->nic.ifindex,
                                     self->nic.mtu > LARGEST_PLAIN_MTU, report, error);
  return self->program != NULL;
}

static gboolean start(DqNic *nic, const DqNicPlan *plan, GError **error) {
  Xdp *self = (Xdp *)nic;
  const guint queues = count_queues(self->name);
  if (plan->queues && queues > DQ_MAX_QUEUES)
    return dq_refuse(error, "%s has %u queues, and the limit is %d. Run: ethtool -L %s combined %d",
                     self->name, queues, DQ_MAX_QUEUES, self->name, DQ_MAX_QUEUES);
  dq_nic_follow_interface(nic, plan);
  self->first_misses = count_misses(self);
  nic->rx_queues = plan->queues ? queues : 0;
  if (plan->queues || nic->mtu <= LARGEST_PLAIN_MTU)
    g_clear_pointer(&nic->offer, dq_region_unref);
  nic->tx_queues = nic->offer ? 1 : MIN(queues, plan->queues ? TX_QUEUES : 2);
  self->count = MAX(nic->rx_queues, nic->tx_queues);
  const gsize size = MAX(plan->size, plan->size / LEAST_SHARE * queues);
  guint chunks = plan->queues ? dq_nic_divide_buffers(nic, size, CHUNK, MOST_RING) : SENDERS_FILL;
  nic->memory = plan->memory.kind == DQ_MEMORY_DEVICE ? DQ_HOST_MEMORY : plan->memory;
  nic->region = nic->offer ? dq_region_ref(nic->offer)
                           : dq_region_new(nic->memory,
                                           (gsize)self->count * (TX_RING + chunks) * CHUNK, error);
  if (!nic->region)
    return FALSE;
  if (plan->queues && !attach(self, plan->report, error))
    return FALSE;
  for (guint i = 0; i < self->count; i++)
    if (!open_queue(self, i, chunks, error))
      return FALSE;
  /* In zero-copy mode, drivers send only while they have a program. */
  return !find_zero_copy(self, plan->report) || self->program || attach(self, plan->report, error);
}

static void stop(DqNic *nic) {
  Xdp *self = (Xdp *)nic;
  g_clear_pointer(&self->program, dq_xdp_program_free);
  for (guint i = 0; i < self->count; i++) {
    g_clear_pointer(&self->queues[i].socket, xsk_socket__delete);
    if (self->queues[i].umem)
      xsk_umem__delete(self->queues[i].umem);
    g_free(self->queues[i].joined);
    for (guint slot = 0; slot < TX_RING; slot++)
      g_clear_pointer(&self->queues[i].lenders[slot], dq_burst_unref);
  }
}

static void free_xdp(DqNic *nic) {
  g_clear_pointer(&nic->region, dq_region_unref);
  g_clear_pointer(&nic->offer, dq_region_unref);
  g_free(((Xdp *)nic)->name);
  g_free(nic);
}

DqNic *DQ_NIC_OPEN(const char *name, const DqLinkSettings *settings, GError **error) {
  static const DqNicOps ops = {.start = start,
                               .stop = stop,
                               .free = free_xdp,
                               .receive = receive,
                               .release = release,
                               .fd = descriptor,
                               .overflows = overflows,
                               .program = program,
                               .send = send_batch,
                               .reaches = reaches,
                               .is_idle = is_idle,
                               .is_up = dq_nic_interface_is_up,
                               .review = review};
  guint ifindex = if_nametoindex(name);
  if (!ifindex) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "uri=xdp://%s: there is no such interface. `ip link` lists them.", name);
    return NULL;
  }
  Xdp *self = g_new0(Xdp, 1);
  self->nic.ops = &ops;
  self->name = g_strdup(name);
  dq_nic_describe(&self->nic, ifindex);
  /* A head apart from its payload makes several buffers a frame. Asking for those can cost a driver
   * its zero-copy mode, so it is only done where jumbo frames need them anyway. */
  if (self->nic.mtu > LARGEST_PLAIN_MTU)
    self->nic.offer = dq_region_new(DQ_HOST_MEMORY, OFFER_START + OFFER_SIZE, NULL);
  if (self->nic.offer)
    self->nic.offer->cut = OFFER_START;
  return &self->nic;
}
