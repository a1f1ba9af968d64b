/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Where frames are built: something that moves and converts samples. One thread at a time. */
#pragma once

#include "base/report.h"
#include "convert/sample.h"
#include "data/burst.h"

typedef struct DqBackend DqBackend;
struct DqBackend {
  /* Queues @count moves of @size input bytes each. */
  void (*move)(DqBackend *backend, const DqMove *moves, guint count, guint size);
  /* The same without any conversion. */
  void (*copy)(DqBackend *backend, const DqMove *moves, guint count, guint size);
  /* Only on the CPU. It does the moves of @row at once, unless it returns FALSE because a list is
   * faster. */
  gboolean (*move_row)(DqBackend *backend, const DqMoveRow *row, guint size);
  /* Only on a GPU. The first notes a row of moves, and the second queues all that are noted. A list
   * of packets on the host is copied. One that @is_on_device must stay until the moves are done. */
  void (*add_row)(DqBackend *backend, DqMoveRow row, gboolean is_on_device, guint size);
  void (*launch_rows)(DqBackend *backend);
  void (*free)(DqBackend *backend);

  guint batch;      /* The most moves in one call. */
  DqMemory memory;  /* Of frames. */
  DqStream *stream; /* The moves run on this. NULL: they are done when the call returns. */
  gsize frame_size; /* Set by its user, once that is known. */
};

/* @report gets the labels that name the path. */
DqBackend *dq_cpu_backend_new(const DqConversion *conversion, DqReport *report);
DqBackend *dq_cuda_backend_new(DqGpu *gpu, const DqConversion *conversion, GError **error);
