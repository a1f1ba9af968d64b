/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the header fields and the fingerprint of packets in device memory, a thread a packet. */
#include "reorder/kernels.h"

DQ_KERNEL(dq_read_fields, DqFieldLaunch) {
  const uint32_t packet = blockIdx.x * DQ_BLOCK_THREADS + threadIdx.x;
  if (packet >= launch.count)
    return;
  const DqPacketView view = launch.views[packet];
  for (uint32_t i = 0; i < launch.field_count; i++)
    launch.columns[i * launch.count + packet] =
        dq_field_read(launch.fields[i], DqFieldView{view.base, view.first, view.end});
  launch.fingerprints[packet] =
      dq_fingerprint(view.base + view.payload, view.end - view.payload,
                     DqMargins{launch.margins.header - view.payload, launch.margins.trailer});
}
