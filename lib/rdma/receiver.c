/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/receiver.h"

#include <poll.h>

/* A sender that never pauses cannot put the end off for longer. */
#define FINISH_PATIENCE (200 * DQ_MILLISECOND)

struct DqIntake {
  DqRdmaSettings settings;
  DqReport *report;
  DqWaker *waker;
  DqReceiveWire *wire;
  gint64 ends; /* By idleness, or at the latest when @finishing. */
  guint64 activity;
  gboolean has_given, finishing, ended;
  DqCargo held; /* It waits for device memory. */

  DqStream *upload;
  DqShelf on_gpu;
};

DqIntake *dq_intake_new(const DqRdmaSettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error) {
  DqIntake *self = g_new(DqIntake, 1);
  *self = (DqIntake){*settings, report, waker, .ends = DQ_NEVER};
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (memory.kind == DQ_MEMORY_DEVICE) {
    dq_shelf_init(&self->on_gpu, memory, settings->pool_size, report);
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
    g_clear_pointer(&self, dq_intake_free);
  return self;
}

void dq_intake_free(DqIntake *self) {
  dq_cargo_clear(&self->held);
  if (self->wire)
    self->wire->close(self->wire);
  g_clear_pointer(&self->upload, dq_stream_free);
  dq_shelf_clear(&self->on_gpu);
  dq_report_publish(self->report);
  g_free(self);
}

const DqReceiveWire *dq_intake_wire(const DqIntake *self) {
  return self->wire;
}

static DqStatus lift(DqIntake *self, DqCargo *cargo, GError **error) {
  DqBlock *block;
  guint8 *to;
  if (!self->upload || cargo->size == 0 || dq_cargo_is_on_gpu(cargo))
    return DQ_OK;
  const DqStatus status = dq_shelf_place(&self->on_gpu, cargo->size, &block, &to, error);
  if (status != DQ_OK)
    return status;
  dq_stream_copy(self->upload, to, cargo->data, cargo->size);
  cargo->ready = dq_stream_mark(self->upload);
  dq_stream_hold(self->upload, cargo->ready, (GDestroyNotify)dq_block_unref,
                 dq_block_ref(cargo->block));
  dq_cargo_move(cargo, block, to);
  return dq_stream_check(self->upload, error) ? DQ_OK : DQ_FAILED;
}

static DqStatus take(DqIntake *self, GError **error) {
  DqReceiveWire *wire = self->wire;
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

DqStatus dq_intake_next(DqIntake *self, DqCargo *cargo, GError **error) {
  for (;;) {
    if (dq_waker_is_raised(self->waker, DQ_WAKE_UNLOCK))
      return DQ_INTERRUPTED;
    if (dq_waker_heed_finish(self->waker) && !self->finishing) {
      self->ends = dq_now() + FINISH_PATIENCE;
      self->finishing = TRUE;
    }
    DqStatus status = self->held.block ? DQ_OK : take(self, error);
    const gboolean has_cargo = status == DQ_OK;
    status = has_cargo ? lift(self, &self->held, error) : status;
    if (status == DQ_OK) {
      *cargo = dq_cargo_steal(&self->held);
      dq_report_add(self->report, DQ_RDMA_BUFFERS, 1);
      dq_report_add(self->report, DQ_RDMA_BYTES, cargo->size);
    }
    dq_report_publish(self->report);
    if (status != DQ_AGAIN)
      return status;
    if (has_cargo)
      dq_waker_wait(self->waker, -1, 0, dq_now() + DQ_SHELF_RETRY);
    else if (!self->wire->is_busy)
      dq_waker_wait(self->waker, self->wire->fd, POLLIN, MIN(self->wire->due, self->ends));
  }
}
