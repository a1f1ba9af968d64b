/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Applying a description to packets. */
#pragma once

#include "setup/description/description.h"

typedef struct {
  const guint8 *payload;
  guint32 length;
  guint32 source_address; /* That of IPv4 as a number, or 0. */
  guint16 source_port, destination_port;
} DqSeenPacket;

typedef struct {
  guint data_packets; /* Those that the description selects. */
  char *group;        /* Flows with the same text are one stream. NULL without `group`. */
  GPtrArray *given;   /* NAME=VALUE for each `set`. */
  GPtrArray *unknown; /* The names whose values the packets do not show. */
} DqRecognition;

/* Whether @packets, which are DqSeenPackets, have that format. With @until_group, the statements
 * after `group` are left out. Clear @recognition in either case. */
gboolean dq_recognize(const DqDescription *description, const GArray *packets, gboolean until_group,
                      DqRecognition *recognition);
void dq_recognition_clear(DqRecognition *recognition);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqRecognition, dq_recognition_clear)
