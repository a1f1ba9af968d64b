/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Bringing bursts and frames into the memory that a source was asked for. The CPU cannot write to a
 * GPU's memory, so they are made in pinned memory and copied there without waiting. For any other
 * kind of memory, an uploader leaves them where they are. */
#pragma once

#include "data/burst.h"
#include "data/frame.h"

typedef struct {
  DqAllocator allocator; /* The host memory to fill bursts in. */
  DqAllocator device;
  DqStream *stream;     /* NULL unless the memory is a GPU's. */
  gboolean keeps_heads; /* Set it to have uploaded bursts keep their host copy. */
} DqUploader;

/* For bursts. The arguments are those of dq_allocator_init_waiting(). @report also gets the labels
 * that name the path. */
gboolean dq_uploader_init(DqUploader *uploader, DqMemory memory, guint64 size, gint64 timeout,
                          DqReport *report, DqWaker *waker, GError **error);
/* For frames, which bring their own host memory. It returns DQ_AGAIN in place of waiting. */
gboolean dq_uploader_init_for_frames(DqUploader *uploader, DqMemory memory, guint64 size,
                                     DqReport *report, GError **error);
void dq_uploader_clear(DqUploader *uploader);

/* Moves @frame to the GPU, if it is not there yet, and gives it a fence. Its old owner is released
 * when the copy is done. */
DqStatus dq_uploader_move(DqUploader *uploader, DqFrame *frame, GError **error);
/* Seals @burst, or replaces it by its sealed copy. After DQ_INTERRUPTED, call it again. */
DqStatus dq_uploader_seal(DqUploader *uploader, DqBurst **burst, GError **error);
