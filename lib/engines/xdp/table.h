/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the XDP program and its loader agree on. */
#pragma once

#include "flow/rule.h"

/* The map of rules has two halves, so that the one in use is never written to. */
typedef struct {
  uint16_t first, count;
} DqXdpSelection;
