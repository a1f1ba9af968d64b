/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties of daqiripacketize, as the user gave them. docs/reference/packetizing.md says what
 * they mean. The element has checked that each number is within the range of its property. */
#pragma once

#include "reorder/settings.h"

typedef struct {
  DqReorderSettings shared; /* Those that cudareorder has too. The rest of them are zero. */
  char *header, *context_header, *packet_length, *invalid, *start_time;
  guint burst_size, context_interval_ms;
  gboolean assume_valid, pace;
} DqPacketizeSettings;
