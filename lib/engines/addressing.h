/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The settings of daqirisink from destination to tunnel, as the headers that they stand for. */
#pragma once

#include "net/settings.h"
#include "packet/header-template.h"

/* What the link offers in place of settings that are not given. */
typedef struct {
  guint8 mac[DQ_MAC_SIZE];
  guint ifindex;       /* Of the kernel's interface, for its address and neighbours; or 0. */
  gboolean is_private; /* Frames stay in the process, so any address will do. */
  gboolean is_socket;  /* The kernel writes the outer headers. */
} DqLinkIdentity;

#define DQ_NO_DESTINATION "%s needs to know where packets go. Set destination=ADDRESS:PORT."

gboolean dq_addressing_plan(DqHeaderTemplatePlan *plan, const DqTxSettings *settings,
                            const DqLinkIdentity *link, GError **error);
