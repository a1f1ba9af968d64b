/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What to tell the user when a NIC cannot register memory. */
#pragma once

#include "gpu/gpu.h"

/* What to do when a NIC cannot register the memory of @gpu, as whole sentences. */
const char *dq_nic_gpudirect_remedy(const DqGpu *gpu);
/* For ENOMEM and the like from pinning @size bytes. Returns FALSE. */
gboolean dq_nic_explain_pinning(const char *device, gsize size, int number, GError **error);
