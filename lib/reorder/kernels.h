/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the host passes to the kernel that reads header fields. */
#pragma once

#include "gpu/launch.h"
#include "reorder/fingerprint.h"

/* A DqFieldView, and the offset in it at which the payload begins. */
typedef struct {
  const uint8_t *base;
  uint16_t first, payload;
  uint32_t end;
} DqPacketView;

typedef struct {
  const DqPacketView *views;
  uint64_t *columns; /* With a stride of @count. */
  uint32_t *fingerprints;
  uint32_t count, field_count;
  DqMargins margins; /* The header is counted from the view's base. */
  DqField fields[DQ_MAX_FIELDS];
} DqFieldLaunch;
