/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* DPDK's environment, which a process can start only once. */
#pragma once

#include "base/status.h"

/* The first call starts it, for @pci_device if that is not NULL; a failure is for good. */
gboolean dq_eal_start(const char *pci_device, const char *arguments, GError **error);

/* DPDK's last few complaints, to free, and forgets them. */
char *dq_eal_take_log(void);
