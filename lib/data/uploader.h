/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where a source that copies puts packets, in any kind of memory. The CPU cannot write to a GPU's,
 * so there a burst is filled in pinned memory and uploaded when it is sealed. */
#pragma once

#include "data/burst-allocator.h"

typedef struct {
  DqBurstAllocator *allocator; /* To fill bursts in. */
  DqBurstAllocator *device_allocator;
  DqStream *upload;
  gboolean keeps_heads; /* Of the bursts that it uploads. */
} DqUploader;

/* The arguments are a burst allocator's. @report also gets the labels that name the path. */
gboolean dq_uploader_init(DqUploader *uploader, DqMemory memory, guint64 size, gint64 timeout,
                          DqReport *report, DqWaker *waker, GError **error);
void dq_uploader_clear(DqUploader *uploader);

/* Seals @burst, or replaces it by its sealed copy. After DQ_INTERRUPTED, call it again. */
DqStatus dq_uploader_seal(DqUploader *uploader, DqBurst **burst, GError **error);
