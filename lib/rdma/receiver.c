/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/receiver.h"

#include "data/uploader.h"

#include <poll.h>

/* A sender that never pauses cannot put the end off for longer. */
#define FINISH_TIMEOUT (200 * DQ_MILLISECOND)

struct DqRdmaReceiver {
  DqRdmaSettings settings;
  DqReport *report;
  DqWaker *waker;
  DqReceiveProtocol *protocol;
  gint64 ends; /* When silence ends the run, or the latest end when @finishing. */
  guint64 activity;
  gboolean has_given, finishing, ended;
  DqRdmaBuffer held; /* It waits for device memory. */

  DqUploader uploader;
};

DqRdmaReceiver *dq_rdma_receiver_new(const DqRdmaSettings *settings,
                                     DqReceiveProtocolNew *new_protocol, DqMemory memory,
                                     DqReport *report, DqWaker *waker, GError **error) {
  DqRdmaReceiver *self = g_new(DqRdmaReceiver, 1);
  *self =
      (DqRdmaReceiver){.settings = *settings, .report = report, .waker = waker, .ends = DQ_NEVER};
  const gboolean has_memory =
      dq_uploader_init_for_frames(&self->uploader, memory, settings->pool_size, report, error);
  if (memory.kind == DQ_MEMORY_DEVICE && settings->wire == DQ_WIRE_FPGA) {
    dq_report_label(report, "io", "staged");
    memory.kind = DQ_MEMORY_PINNED;
  }
  if (has_memory)
    self->protocol = new_protocol(&self->settings, memory, report, waker, error);
  if (!self->protocol)
    g_clear_pointer(&self, dq_rdma_receiver_free);
  return self;
}

void dq_rdma_receiver_free(DqRdmaReceiver *self) {
  dq_rdma_buffer_clear(&self->held);
  if (self->protocol)
    self->protocol->close(self->protocol);
  dq_uploader_clear(&self->uploader);
  dq_report_publish(self->report);
  g_free(self);
}

DqReceiveProtocol *dq_rdma_receiver_protocol(const DqRdmaReceiver *self) {
  return self->protocol;
}

static DqStatus take(DqRdmaReceiver *self, GError **error) {
  DqReceiveProtocol *protocol = self->protocol;
  if (!protocol->drain)
    return protocol->next(protocol, &self->held, error);
  const gboolean is_late = self->finishing && dq_now() >= self->ends;
  DqStatus status =
      self->ended || is_late ? DQ_AGAIN : protocol->next(protocol, &self->held, error);
  /* The time that downstream took for the last buffer is no silence. */
  const gboolean is_active = self->has_given || protocol->activity != self->activity;
  self->has_given = status == DQ_OK;
  self->activity = protocol->activity;
  if (self->settings.idle_eos_ms && !self->finishing &&
      (is_active || ((protocol->is_starved || protocol->is_expecting) && self->ends != DQ_NEVER)))
    self->ends = dq_now() + self->settings.idle_eos_ms * DQ_MILLISECOND;
  if (status == DQ_AGAIN && (is_late || (self->finishing && !protocol->is_busy) ||
                             (!self->finishing && dq_now() >= self->ends)))
    self->ended = TRUE;
  if (status == DQ_AGAIN && self->ended)
    status = protocol->drain(protocol, &self->held) ? DQ_OK : DQ_END;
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
    DqStatus status = self->held.frame.owner ? DQ_OK : take(self, error);
    const gboolean has_buffer = status == DQ_OK;
    status = has_buffer ? dq_uploader_move(&self->uploader, &self->held.frame, error) : status;
    if (status == DQ_OK) {
      *buffer = dq_rdma_buffer_steal(&self->held);
      dq_report_add(self->report, DQ_RDMA_BUFFERS, 1);
      dq_report_add(self->report, DQ_RDMA_BYTES, buffer->frame.size);
    }
    dq_report_publish(self->report);
    if (status != DQ_AGAIN)
      return status;
    if (has_buffer)
      dq_waker_wait(self->waker, -1, 0, dq_now() + DQ_ALLOCATOR_RETRY);
    else if (!self->protocol->is_busy)
      dq_waker_wait(self->waker, self->protocol->fd, POLLIN,
                    MIN(self->protocol->deadline, self->ends));
  }
}
