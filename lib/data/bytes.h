/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Bytes in host or device memory, lent for one call. */
#pragma once

#include "gpu/stream.h"

typedef struct {
  const guint8 *data;
  gsize size;
  DqGpu *gpu;     /* NULL: host memory. */
  DqFence *ready; /* Device memory is valid after this. */

  /* Keeps the bytes unchanged after the call. Device memory needs one; with host memory it can save
   * a copy. */
  gpointer owner;
  gpointer (*ref)(gpointer owner);
  GDestroyNotify unref;
  gboolean has_spares; /* The owner may be kept for long, since its pool has plenty. */
} DqBytes;
