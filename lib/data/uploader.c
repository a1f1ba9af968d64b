/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "data/uploader.h"

gboolean dq_uploader_init(DqUploader *uploader, DqMemory memory, guint64 size, gint64 timeout,
                          DqReport *report, DqWaker *waker, GError **error) {
  *uploader = (DqUploader){0};
  dq_report_label(report, "memory", dq_memory_name(memory.kind));
  if (memory.kind == DQ_MEMORY_DEVICE) {
    dq_report_label(report, "io", "staged");
    uploader->device_allocator =
        dq_burst_allocator_new(memory, size, timeout, report, waker, error);
    uploader->upload = uploader->device_allocator ? dq_stream_new(memory.gpu, error) : NULL;
    memory.kind = DQ_MEMORY_PINNED;
    if (uploader->upload)
      uploader->allocator = dq_burst_allocator_new(memory, size, timeout, report, waker, error);
  } else {
    uploader->allocator = dq_burst_allocator_new(memory, size, timeout, report, waker, error);
  }
  if (!uploader->allocator)
    dq_uploader_clear(uploader);
  return uploader->allocator != NULL;
}

void dq_uploader_clear(DqUploader *uploader) {
  g_clear_pointer(&uploader->upload, dq_stream_free);
  g_clear_pointer(&uploader->device_allocator, dq_burst_allocator_free);
  g_clear_pointer(&uploader->allocator, dq_burst_allocator_free);
}

static DqStatus upload(DqUploader *uploader, DqBurst **burst, GError **error) {
  gsize size;
  const guint8 *span = dq_burst_span(*burst, &size);
  g_autoptr(DqBurst) claim = dq_burst_new(0);
  guint8 *at;
  DqStatus status = dq_burst_allocator_reserve(uploader->device_allocator, claim, size, &at, error);
  if (status != DQ_OK)
    return status;
  dq_burst_allocator_commit(uploader->device_allocator, size);

  DqBurst *uploaded = dq_burst_new_moved(*burst, span, at);
  dq_burst_allocator_attach(uploader->device_allocator, uploaded);
  dq_stream_copy(uploader->upload, at, span, size);
  uploaded->ready = dq_stream_record_event(uploader->upload);
  if (uploader->keeps_heads) {
    uploaded->host_copy = dq_burst_ref(*burst);
    uploaded->head_size = G_MAXUINT;
    uploaded->heads = g_new(const guint8 *, uploaded->count);
    for (guint i = 0; i < uploaded->count; i++)
      uploaded->heads[i] = (*burst)->packets[i].data;
  }
  dq_stream_release_after(uploader->upload, uploaded->ready, (GDestroyNotify)dq_burst_unref,
                          *burst);
  *burst = uploaded;
  return dq_stream_check(uploader->upload, error) ? DQ_OK : DQ_FAILED;
}

DqStatus dq_uploader_seal(DqUploader *uploader, DqBurst **burst, GError **error) {
  dq_burst_seal(*burst);
  return uploader->upload && (*burst)->memory.kind != DQ_MEMORY_DEVICE
             ? upload(uploader, burst, error)
             : DQ_OK;
}
