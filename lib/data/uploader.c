/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/uploader.h"

static const DqOwnerOps burst_owner_ops = {.ref = (gpointer(*)(gpointer))dq_burst_ref,
                                           .unref = (GDestroyNotify)dq_burst_unref};

gboolean dq_uploader_init(DqUploader *self, DqMemory memory, guint64 size, gint64 timeout,
                          DqReport *report, DqWaker *waker, GError **error) {
  gboolean is_open = TRUE;
  *self = (DqUploader){0};
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (memory.kind == DQ_MEMORY_DEVICE) {
    dq_report_label(report, "io", "staged");
    is_open =
        dq_allocator_init_waiting(&self->device, memory, size, timeout, report, waker, error) &&
        (self->stream = dq_stream_new(memory.gpu, error));
    memory.kind = DQ_MEMORY_PINNED;
  }
  if (is_open &&
      dq_allocator_init_waiting(&self->allocator, memory, size, timeout, report, waker, error))
    return TRUE;
  dq_uploader_clear(self);
  return FALSE;
}

gboolean dq_uploader_init_for_frames(DqUploader *self, DqMemory memory, guint64 size,
                                     DqReport *report, GError **error) {
  *self = (DqUploader){.stream = memory.kind == DQ_MEMORY_DEVICE ? dq_stream_new(memory.gpu, error)
                                                                 : NULL};
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (self->stream)
    dq_allocator_init(&self->device, memory, size, report);
  return self->stream || memory.kind != DQ_MEMORY_DEVICE;
}

void dq_uploader_clear(DqUploader *self) {
  g_clear_pointer(&self->stream, dq_stream_free);
  dq_allocator_clear(&self->device);
  dq_allocator_clear(&self->allocator);
}

static DqStatus upload(DqUploader *self, DqFrame *frame, GError **error) {
  DqBlock *block;
  guint8 *to;
  const DqStatus status =
      dq_allocator_place(&self->device, MAX(frame->size, DQ_LEAST_BURST_BYTES), &block, &to, error);
  if (status != DQ_OK)
    return status;
  dq_stream_copy(self->stream, to, frame->data, frame->size);
  frame->ready = dq_stream_record_event(self->stream);
  dq_stream_release_after(self->stream, frame->ready, frame->owner_ops->unref,
                          g_steal_pointer(&frame->owner));
  dq_frame_set_block(frame, block, to);
  return dq_stream_check(self->stream, error) ? DQ_OK : DQ_FAILED;
}

DqStatus dq_uploader_move(DqUploader *self, DqFrame *frame, GError **error) {
  return self->stream && frame->size && !frame->gpu ? upload(self, frame, error) : DQ_OK;
}

DqStatus dq_uploader_seal(DqUploader *self, DqBurst **burst, GError **error) {
  DqBurst *host = *burst;
  dq_burst_seal(host);
  if (!self->stream || host->memory.kind == DQ_MEMORY_DEVICE)
    return DQ_OK;
  g_auto(DqFrame) span = {.owner = dq_burst_ref(host), .owner_ops = &burst_owner_ops};
  const guint8 *from = span.data = (guint8 *)dq_burst_span(host, &span.size);
  const DqStatus status = upload(self, &span, error);
  if (status != DQ_OK)
    return status;
  DqBurst *uploaded = *burst = dq_burst_new_moved(host, from, span.data, span.gpu);
  dq_burst_set_block(uploaded, dq_frame_block(&span));
  uploaded->ready = g_steal_pointer(&span.ready);
  if (self->keeps_heads) {
    uploaded->host_copy = dq_burst_ref(host);
    uploaded->head_size = G_MAXUINT;
    uploaded->heads = g_new(const guint8 *, uploaded->count);
    for (guint i = 0; i < uploaded->count; i++)
      uploaded->heads[i] = host->packets[i].data;
  }
  dq_burst_unref(host);
  return DQ_OK;
}
