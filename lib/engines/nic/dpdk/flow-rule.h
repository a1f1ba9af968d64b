/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One rule of the NIC. A pattern can need several. */
#pragma once

#include "engines/nic/dpdk/dpdk.h"

/* What comes right before eCPRI's EtherType. */
typedef enum {
  DQ_FRAMING_PLAIN,   /* The last header that the pattern names. */
  DQ_FRAMING_TAGGED,  /* An Ethernet header with any tag. */
  DQ_FRAMING_BRIDGED, /* An Ethernet header inside GRE. */
} DqFraming;

typedef struct {
  DqPattern pattern;
  DqTests tests;      /* Those of the pattern's rule that the NIC is given. */
  guint16 vlan;       /* DQ_UNTAGGED: it is not tested. */
  guint8 ip_protocol; /* If not 0, it takes all of this protocol, fragments too. */
  DqFraming framing;
  guint first_queue, queues; /* With no queues it drops. */
} DqDpdkRule;

/* Returns why the NIC refuses it, or NULL. With @validate_only the NIC's rules stay as they are. */
const char *dq_dpdk_install_rule(DqDpdk *self, const DqDpdkRule *rule, gboolean validate_only);
