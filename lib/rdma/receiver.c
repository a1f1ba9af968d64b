/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/receiver.h"

#include <poll.h>

/* A sender that never pauses cannot put the end off for longer. */
#define FINISH_TIMEOUT (200 * DQ_MILLISECOND)

struct DqRdmaReceiver {
  DqRdmaSettings settings;
  DqReport *report;
  DqWaker *waker;
  DqReceiveProtocol *wire;
  gint64 ends; /* By idleness, or at the latest when @finishing. */
  guint64 activity;
  gboolean has_given, finishing, ended;
  DqRdmaBuffer held; /* It waits for device memory. */

  DqStream *upload;
  DqAllocator on_gpu;
};

DqRdmaReceiver *dq_rdma_receiver_new(const DqRdmaSettings *settings, DqMemory memory,
                                     DqReport *report, DqWaker *waker, GError **error) {
  DqRdmaReceiver *self = g_new(DqRdmaReceiver, 1);
  *self = (DqRdmaReceiver){*settings, report, waker, .ends = DQ_NEVER};
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (memory.kind == DQ_MEMORY_DEVICE) {
    dq_allocator_init(&self->on_gpu, memory, settings->pool_size, report);
    self->upload = dq_stream_new(memory.gpu, error);
  }
  if (memory.kind == DQ_MEMORY_DEVICE && settings->wire == DQ_WIRE_FPGA) {
    dq_report_label(report, "io", "staged");
    memory.kind = DQ_MEMORY_PINNED;
  }
  const gboolean has_memory = self->upload || !self->on_gpu.pool;
  if (has_memory && dq_rdma_uses_file(settings))
    self->wire = dq_capture_receive_new(&self->settings, memory, report, waker, error);
  else if (has_memory)
    self->wire = (settings->wire == DQ_WIRE_FRAMED  ? dq_framed_receive_new
                  : settings->wire == DQ_WIRE_PLAIN ? dq_plain_receive_new
                  : dq_rdma_uses_socket(settings)
                      ? dq_socket_receive_new
                      : dq_pages_receive_new)(&self->settings, memory, report, error);
  if (!self->wire)
    g_clear_pointer(&self, dq_rdma_receiver_free);
  return self;
}

void dq_rdma_receiver_free(DqRdmaReceiver *self) {
  dq_rdma_buffer_clear(&self->held);
  if (self->wire)
    self->wire->close(self->wire);
  g_clear_pointer(&self->upload, dq_stream_free);
  dq_allocator_clear(&self->on_gpu);
  dq_report_publish(self->report);
  g_free(self);
}

const DqReceiveProtocol *dq_rdma_receiver_protocol(const DqRdmaReceiver *self) {
  return self->wire;
}

static DqStatus lift(DqRdmaReceiver *self, DqRdmaBuffer *buffer, GError **error) {
  DqBlock *block;
  guint8 *to;
  if (!self->upload || buffer->size == 0 || dq_rdma_buffer_is_on_gpu(buffer))
    return DQ_OK;
  const DqStatus status = dq_allocator_place(&self->on_gpu, buffer->size, &block, &to, error);
  if (status != DQ_OK)
    return status;
  dq_stream_copy(self->upload, to, buffer->data, buffer->size);
  buffer->ready = dq_stream_record_event(self->upload);
  dq_stream_release_after(self->upload, buffer->ready, (GDestroyNotify)dq_block_unref,
                          dq_block_ref(buffer->block));
  dq_rdma_buffer_move(buffer, block, to);
  return dq_stream_check(self->upload, error) ? DQ_OK : DQ_FAILED;
}

static DqStatus take(DqRdmaReceiver *self, GError **error) {
  DqReceiveProtocol *wire = self->wire;
  const gboolean is_late = self->finishing && dq_now() >= self->ends;
  DqStatus status = self->ended || is_late ? DQ_AGAIN : wire->next(wire, &self->held, error);
  /* The time that downstream took for the last buffer is no silence. */
  const gboolean is_active = self->has_given || wire->activity != self->activity;
  self->has_given = status == DQ_OK;
  self->activity = wire->activity;
  if (self->settings.idle_eos_ms && !self->finishing &&
      (is_active || ((wire->is_starved || wire->is_expecting) && self->ends != DQ_NEVER)))
    self->ends = dq_now() + self->settings.idle_eos_ms * DQ_MILLISECOND;
  if (status == DQ_AGAIN && (is_late || (self->finishing && !wire->is_busy) ||
                             (!self->finishing && dq_now() >= self->ends)))
    self->ended = TRUE;
  if (status == DQ_AGAIN && self->ended)
    status = wire->drain(wire, &self->held) ? DQ_OK : DQ_END;
  return status;
}

DqStatus dq_rdma_receiver_next(DqRdmaReceiver *self, DqRdmaBuffer *buffer, GError **error) {
  for (;;) {
    if (dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK))
      return DQ_INTERRUPTED;
    if (dq_waker_heed_finish(self->waker) && !self->finishing) {
      self->ends = dq_now() + FINISH_TIMEOUT;
      self->finishing = TRUE;
    }
    DqStatus status = self->held.block ? DQ_OK : take(self, error);
    const gboolean has_rdma_buffer = status == DQ_OK;
    status = has_rdma_buffer ? lift(self, &self->held, error) : status;
    if (status == DQ_OK) {
      *buffer = dq_rdma_buffer_steal(&self->held);
      dq_report_add(self->report, DQ_RDMA_BUFFERS, 1);
      dq_report_add(self->report, DQ_RDMA_BYTES, buffer->size);
    }
    dq_report_publish(self->report);
    if (status != DQ_AGAIN)
      return status;
    if (has_rdma_buffer)
      dq_waker_wait(self->waker, -1, 0, dq_now() + DQ_ALLOCATOR_RETRY);
    else if (!self->wire->is_busy)
      dq_waker_wait(self->waker, self->wire->fd, POLLIN, MIN(self->wire->deadline, self->ends));
  }
}
