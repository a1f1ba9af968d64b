/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving from a NIC. A burst either borrows the NIC's buffers, or holds copies.
 *
 * Stock elements hoard buffers, so once the spare ones are lent, packets are copied out and their
 * buffers go straight back. */
#include "convert/backend.h"
#include "engines/dissector.h"
#include "engines/nic/groups.h"
#include "engines/nic/loans.h"
#include "net/interfaces.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

/* With whole packets in device memory, so much of each goes through the host to be parsed. */
#define PARSED_SIZE 128
#define MAX_SPLIT 4096
/* Without a descriptor to wait on, naps are short while packets come, and then longer. */
#define SHORT_NAP (20 * DQ_MICROSECOND)
#define LONG_NAP DQ_MILLISECOND
#define SHORT_NAP_PERIOD (100 * DQ_MILLISECOND)
#define DEEP_RING 4096

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  DqDevice *device;
  DqNic *nic;
  DqGroups *groups; /* On poll thread 0. */
  DqDissector dissector;
  DqBackend *header_merger; /* Puts heads before their frames in device memory. */
  GArray *merges;           /* Of DqMove, for the burst that is being filled. */
  gboolean keeps_heads, can_lend, copying, warned, has_hardware_time;

  /* It serves every stride-th queue, from the poll thread's number on. */
  guint stride, queue;
  DqLender *lenders[DQ_MAX_QUEUES];
  guint lent; /* Of @queue. */
  gint64 now, last_frame;
  gboolean had_frames; /* Since @last_frame was set. */

  /* Those from @next to @count are still to be dealt with. */
  DqNicFrame frames[DQ_NIC_BATCH];
  guint next, count;
  gboolean has_packet; /* The first of them has been dissected into this. */
  DqPacket packet;
  const guint8 *head; /* Of its payload, if it lies in device memory. */
  GByteArray *download;
  gpointer done[DQ_NIC_BATCH];
  guint done_count;
} NicRx;

static gboolean is_on_device(const NicRx *self) {
  return self->nic->memory.kind == DQ_MEMORY_DEVICE;
}

/* Points @input to a copy of the whole frame in host memory. */
static gboolean download(NicRx *self, const DqNicFrame *frame, DqRawFrame *input, GError **error) {
  const guint split = input->readable;
  g_byte_array_set_size(self->download, frame->size);
  input->data = memcpy(self->download->data, frame->head, split);
  input->readable = frame->size;
  return dq_gpu_download(self->nic->memory.gpu, self->download->data + split, frame->data + split,
                         frame->size - split, error);
}

static gboolean dissect(NicRx *self, const DqNicFrame *frame, GError **error) {
  const guint split = MIN(self->nic->split, frame->size);
  DqRawFrame input = {.data = frame->data,
                      .size = frame->size,
                      .wire_size = frame->size,
                      .readable = frame->size,
                      .writable = TRUE,
                      .vlan = frame->vlan,
                      .time = frame->time ? frame->time : self->now,
                      .is_verified = frame->is_verified};
  if (frame->head && is_on_device(self)) {
    input.data = frame->head;
    input.readable = split;
  } else if (frame->head) {
    memcpy(frame->data, frame->head, split);
  }
  DqDissection result = dq_dissect(&self->dissector, &input, &self->packet);
  if (result == DQ_DISSECTED_UNREADABLE) {
    if (!download(self, frame, &input, error))
      return FALSE;
    result = dq_dissect(&self->dissector, &input, &self->packet);
  }
  self->has_packet = result == DQ_DISSECTED_PACKET;
  self->head = NULL;
  if (frame->head && self->packet.data >= frame->head && self->packet.data <= frame->head + split) {
    self->head = self->packet.data;
    self->packet.data = frame->data + (self->head - frame->head);
  }
  return TRUE;
}

static gboolean can_lend(const NicRx *self, const DqNicFrame *frame) {
  const guint8 *data = self->packet.data;
  return self->head || (self->can_lend && frame->handle && self->lent < self->nic->spare &&
                        data >= frame->data && data <= frame->data + frame->size &&
                        (!self->nic->region || dq_region_holds(self->nic->region, frame->data)));
}

static void lend(NicRx *self, const DqNicFrame *frame, DqBurst *burst) {
  dq_lender_lend(self->lenders[self->queue], burst, frame->handle);
  if (self->head) {
    if (!burst->heads) {
      burst->heads = g_new(const guint8 *, burst->capacity);
      burst->head_size = G_MAXUINT;
    }
    burst->heads[burst->count] = self->head;
    burst->head_size = MIN(burst->head_size, self->nic->split - (self->head - frame->head));
    g_array_append_val(self->merges, ((DqMove){frame->head, frame->data}));
  }
  dq_burst_add(burst, self->packet);
  self->lent++;
}

/* The CPU cannot copy out of device memory, so there the NIC runs short instead. */
static void warn_if_all_lent(NicRx *self) {
  if (self->lent < self->nic->spare || !is_on_device(self) || self->warned)
    return;
  self->warned = TRUE;
  dq_report_notice(self->context->report, DQ_NOTICE_WARNING,
                   "Downstream holds all %u spare buffers, so the NIC may drop packets. Release "
                   "buffers sooner, limit queues and appsinks, or raise pool-size.",
                   self->nic->spare);
}

static DqStatus add_packet(NicRx *self, const DqNicFrame *frame, DqBurst *burst, GError **error) {
  gboolean lendable = can_lend(self, frame);
  if (burst->count == 0) {
    self->copying = !lendable;
    burst->has_headers = TRUE;
    burst->hardware_time = frame->time != 0;
  } else if (self->copying ? self->head != NULL
                           : !lendable || !dq_lender_has(self->lenders[self->queue], burst)) {
    return DQ_FULL;
  }
  if (!self->copying) {
    lend(self, frame, burst);
    warn_if_all_lent(self);
    return DQ_OK;
  }
  DqStatus status = dq_burst_add_copy(burst, self->context->allocator, self->packet, error);
  dq_report_add(self->context->report, DQ_RX_COPIED, status == DQ_OK);
  return status;
}

/* Lends frames for as long as they belong to known flows. @burst has borrowed from this queue. */
static void lend_known(NicRx *self, DqBurst *burst) {
  const DqNicFrame *frames = self->frames + self->next;
  const DqRegion *region = self->nic->region;
  const DqFlowCache *known = &self->dissector.known;
  const guint most = MIN(MIN(self->count - self->next, burst->capacity - burst->count),
                         self->nic->spare - self->lent);
  const gint64 now = self->now;
  DqPacket *packets = burst->packets + burst->count;
  gpointer *handles = dq_lender_room(burst);
  guint count = 0;
  gsize bytes = 0;
  for (const DqCachedFlow *flow = known->entries; count < most; count++) {
    const DqNicFrame frame = frames[count];
    flow = dq_flow_cache_find(known, frame.data, frame.size, frame.vlan, flow);
    if (!flow || !frame.handle || (region && !dq_region_holds(region, frame.data)) ||
        !dq_cached_flow_accepts(flow, frame.data, frame.is_verified))
      break;
    handles[count] = frame.handle;
    bytes += flow->packet.length;
    packets[count] = flow->packet;
    packets[count].data = frame.data + DQ_PLAIN_IPV4_HEADERS;
    packets[count].time = frame.time ? frame.time : now;
  }
  dq_lender_lend_more(burst, count);
  burst->count += count;
  burst->bytes += bytes;
  self->next += count;
  self->lent += count;
}

/* Packets that the dissector has held go before the next frame. */
static gboolean has_released(const NicRx *self) {
  return !self->has_packet && dq_hold_queue_has_released(&self->dissector.held);
}

static DqStatus copy_released(NicRx *self, DqBurst *burst, GError **error) {
  const guint before = burst->count;
  if (burst->count && !self->copying)
    return DQ_FULL;
  if (burst->count == 0)
    burst->hardware_time = self->has_hardware_time;
  self->copying = burst->has_headers = TRUE;
  const DqStatus status =
      dq_hold_queue_copy_released(&self->dissector.held, burst, self->context->allocator, error);
  dq_report_add(self->context->report, DQ_RX_COPIED, burst->count - before);
  return status;
}

static DqStatus hand_out(NicRx *self, DqBurst *burst, GError **error) {
  DqStatus status = DQ_OK;
  for (;;) {
    if (burst->count && !self->has_packet && self->lent < self->nic->spare &&
        dq_dissector_knows(&self->dissector) && dq_lender_has(self->lenders[self->queue], burst))
      lend_known(self, burst);
    if (self->next == self->count || dq_burst_is_full(burst) || has_released(self))
      break;
    const DqNicFrame *frame = &self->frames[self->next];
    if (!self->has_packet && !dissect(self, frame, error))
      status = DQ_FAILED;
    else if (self->has_packet)
      status = add_packet(self, frame, burst, error);
    if (status != DQ_OK)
      break;
    if (frame->handle && (!self->has_packet || self->copying))
      self->done[self->done_count++] = frame->handle;
    self->has_packet = FALSE;
    self->next++;
  }
  if (self->done_count)
    self->nic->ops->release(self->nic, self->queue, self->done, self->done_count);
  self->done_count = 0;
  return status;
}

/* A burst borrows from one queue, so it stays with that for as long as it gives frames. */
static DqStatus poll_queues(NicRx *self, gboolean move_on, GError **error) {
  DqNic *nic = self->nic;
  const guint poller = self->context->poller,
              queues = (nic->rx_queues - poller - 1) / self->stride + 1;
  for (guint i = 0; i < queues; i++) {
    if (i > 0 || move_on)
      self->queue =
          self->queue + self->stride < nic->rx_queues ? self->queue + self->stride : poller;
    self->lent = dq_lender_collect(self->lenders[self->queue]);
    if (nic->ops->can_lend)
      self->lent = nic->ops->can_lend(nic, self->queue) ? 0 : nic->spare;
    int count = nic->ops->receive(nic, self->queue, self->frames, error);
    if (count) {
      self->next = 0;
      self->count = MAX(count, 0);
      return count > 0 ? DQ_OK : DQ_FAILED;
    }
  }
  return DQ_AGAIN;
}

static void keep_time(NicRx *self) {
  const gint64 now = dq_now();
  if (self->groups)
    dq_groups_tick(self->groups, now);
  self->last_frame = self->had_frames ? now : self->last_frame;
  self->had_frames = FALSE;
  /* Buffers that come back wake nobody, and the ring may be waiting for them. */
  if (self->rx.fd < 0 || self->lent >= self->nic->spare)
    self->rx.deadline = now + (now - self->last_frame < SHORT_NAP_PERIOD ? SHORT_NAP : LONG_NAP);
  else
    self->rx.deadline = self->rx.review ? now + DQ_SECOND : DQ_NEVER;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  NicRx *self = (NicRx *)rx;
  if (G_UNLIKELY(has_released(self)))
    return copy_released(self, burst, error);
  if (self->next == self->count) {
    DqStatus status = poll_queues(self, burst->count == 0, error);
    /* Reading the clock costs as much as several packets, so it is read once a burst. */
    if (status != DQ_OK || burst->count == 0)
      keep_time(self);
    if (status != DQ_OK)
      return status;
    self->had_frames = TRUE;
    self->has_hardware_time = self->frames[0].time != 0;
    self->now = dq_wall_time();
  }
  return hand_out(self, burst, error);
}

/* With its head before it, a split frame is whole in device memory for whoever needs it so. */
static gboolean seal(DqRx *rx, DqBurst *burst, GError **error) {
  NicRx *self = (NicRx *)rx;
  DqBackend *header_merger = self->header_merger;
  if (self->merges->len == 0)
    return TRUE;
  for (guint i = 0; i < self->merges->len; i += header_merger->batch)
    header_merger->move(header_merger, &g_array_index(self->merges, DqMove, i),
                        MIN(self->merges->len - i, header_merger->batch), self->nic->split);
  g_array_set_size(self->merges, 0);
  burst->ready = dq_stream_record_event(header_merger->stream);
  dq_stream_release_after(header_merger->stream, burst->ready, (GDestroyNotify)dq_burst_unref,
                          dq_burst_ref(burst));
  if (!self->keeps_heads)
    g_clear_pointer(&burst->heads, g_free);
  return dq_stream_check(header_merger->stream, error);
}

static guint64 overflows(DqRx *rx) {
  DqNic *nic = ((NicRx *)rx)->nic;
  return nic->ops->overflows(nic);
}

static void review(DqRx *rx) {
  NicRx *self = (NicRx *)rx;
  self->nic->ops->review(self->nic, self->context->report);
}

/* A source without rules takes all UDP. That must not include the host's own DNS, NTP or PTP. */
static gboolean check_default_rule(const NicRx *self, const DqFlows *flows, GError **error) {
  if (!self->nic->diverts_blindly || !flows->count ||
      !flows->rules[flows->count - 1].spares_listeners)
    return TRUE;
  g_autoptr(GArray) interfaces = dq_interface_list_stack(self->nic->ifindex);
  const char *use = dq_interfaces_have_default_route(interfaces)
                        ? "has its default route, and so DNS and NTP,"
                    : dq_interfaces_have_ptp(interfaces) ? "sets its clock by PTP"
                                                         : NULL;
  return !use ||
         dq_refuse(error,
                   "%s would take every UDP packet away from the host, which %s on this port. "
                   "Name your sensor's packets, as in flows=udp-dst=4096, and leave isolate=true. "
                   "To take all UDP anyway, set flows=all.",
                   self->device->uri, use);
}

static gboolean program(DqRx *rx, const DqFlows *flows, DqOffload *offload, char **why,
                        GError **error) {
  NicRx *self = (NicRx *)rx;
  return check_default_rule(self, flows, error) &&
         self->nic->ops->program(self->nic, flows, offload, why, error) &&
         dq_groups_set(self->groups, flows, error);
}

static void close_rx(DqRx *rx) {
  NicRx *self = (NicRx *)rx;
  if (self->groups) {
    /* A sink may keep the device, which then takes nothing from the kernel. */
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(DqRule));
    DqFlows *flows = dq_flows_new(none, 1, 0, FALSE);
    g_autofree char *why = NULL;
    self->nic->ops->program(self->nic, flows, &(DqOffload){0}, &why, NULL);
    g_atomic_rc_box_release(flows);
    dq_groups_free(self->groups);
  }
  if (self->header_merger)
    self->header_merger->free(self->header_merger);
  if (rx->fd >= 0)
    close(rx->fd);
  dq_dissector_clear(&self->dissector);
  g_array_unref(self->merges);
  g_byte_array_unref(self->download);
  for (guint queue = 0; queue < DQ_MAX_QUEUES; queue++)
    g_clear_pointer(&self->lenders[queue], dq_lender_close);
  dq_device_unref(self->device);
  g_free(self);
}

static gboolean start_device(DqDevice *device, const DqRxSettings *settings,
                             const DqRxContext *context, GError **error) {
  gboolean on_device = context->memory.kind == DQ_MEMORY_DEVICE;
  DqNicPlan plan = {.queues = g_bit_storage(context->queues),
                    .memory = context->memory,
                    .split = settings->header_size,
                    .size = settings->pool_size / 2,
                    .mtu = settings->link.mtu,
                    .isolate = settings->isolate,
                    .verify_checksums = settings->verify_checksums,
                    .offload = settings->link.offload,
                    .report = context->report,
                    .striding = settings->striding};
  plan.memory.within = NULL;
  plan.split = on_device && !plan.split ? PARSED_SIZE : plan.split;
  if (plan.split &&
      (!dq_check_range("header-size", plan.split, DQ_PLAIN_IPV4_HEADERS, MAX_SPLIT, error)))
    return FALSE;
  if (!dq_device_start(device, &plan, error))
    return FALSE;
  dq_report_label(context->report, "checksums",
                  !settings->verify_checksums ? "off"
                  : device->nic->verifies     ? "hardware"
                                              : "software");
  return TRUE;
}

static gboolean open_queues(NicRx *self, GError **error) {
  DqNic *nic = self->nic;
  if (nic->ops->fd)
    self->rx.fd = epoll_create1(EPOLL_CLOEXEC);
  if (nic->ops->fd && self->rx.fd < 0)
    return dq_fail(error, DQ_ERROR_FAILED,
                   "Cannot wait on the NIC's queues: %s. Raise `ulimit -n`.", g_strerror(errno));
  for (guint queue = self->queue; queue < nic->rx_queues; queue += self->stride) {
    self->lenders[queue] = dq_lender_new(nic, queue);
    if (nic->ops->fd)
      epoll_ctl(self->rx.fd, EPOLL_CTL_ADD, nic->ops->fd(nic, queue),
                &(struct epoll_event){EPOLLIN});
  }
  if (!is_on_device(self))
    return TRUE;
  dq_report_label(self->context->report, "io", "gpudirect");
  self->header_merger = dq_cuda_backend_new(nic->memory.gpu, &(DqConversion){.bits = 8}, error);
  return self->header_merger != NULL;
}

DqRx *dq_nic_open_rx(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  DqDevice *device = dq_device_get(&settings->link, error);
  if (device && context->poller == 0 && !start_device(device, settings, context, error))
    g_clear_pointer(&device, dq_device_unref);
  if (!device)
    return NULL;
  DqNic *nic = device->nic;
  const guint pollers = MIN((guint)__builtin_popcountl(context->queues), nic->rx_queues);
  NicRx *self = g_new(NicRx, 1);
  *self = (NicRx){.rx = {.receive = receive,
                         .close = close_rx,
                         .fd = -1,
                         .deadline = DQ_NEVER,
                         .overflows = context->poller > 0 ? NULL : overflows,
                         .overflow_counter = DQ_RX_DROPPED_NIC,
                         .review = nic->ops->review && context->poller == 0 ? review : NULL,
                         .seal = seal,
                         .program = program,
                         .pollers = pollers,
                         .backlog = (nic->ring + nic->spare) * nic->rx_queues},
                  .context = context,
                  .device = device,
                  .nic = nic,
                  .merges = g_array_new(FALSE, FALSE, sizeof(DqMove)),
                  .keeps_heads = settings->header_size > 0,
                  .can_lend = nic->memory.kind == context->memory.kind,
                  .stride = pollers,
                  .queue = context->poller,
                  .download = g_byte_array_new()};
  dq_dissector_init(&self->dissector, DQ_LINK_ETHERNET, context);
  self->rx.dissector = &self->dissector;
  self->dissector.holds = TRUE;
  self->dissector.learns = !nic->split && self->can_lend;
  self->rx.has_deep_buffer = nic->ring >= DEEP_RING;
  self->groups = context->poller > 0 ? NULL : dq_groups_new(device, settings, error);
  if ((context->poller > 0 || self->groups) && open_queues(self, error))
    return &self->rx;
  close_rx(&self->rx);
  return NULL;
}
