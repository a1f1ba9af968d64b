/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/ring.h"

#include "base/big-endian.h"
#include "base/clock.h"
#include "base/text.h"
#include "memory/region.h"

gboolean dq_ring_init(DqRing *ring, const DqRdmaSettings *settings, GError **error) {
  if (settings->frame_size == 0)
    return dq_refuse(error, "A ring of pages needs frame-size. Set it to the bytes of a frame, the "
                            "same at both ends.");
  if (settings->page_bits != 8 && settings->page_bits != 12)
    return dq_refuse(error, "page-bits=%u is neither 12 nor, for older boards, 8.",
                     settings->page_bits);
  if (settings->base_address % 4096 || settings->base_address >> 56)
    return dq_refuse(error, "base-address=%lu must be a multiple of 4096, below 2^56.",
                     settings->base_address);
  const guint64 trailer = dq_round_up(settings->frame_size, DQ_RING_UNIT);
  *ring = (DqRing){settings->base_address,
                   settings->frame_size,
                   trailer,
                   trailer + DQ_RING_UNIT,
                   (trailer + DQ_RING_UNIT) * settings->page_count,
                   settings->page_count,
                   settings->page_bits};
  return dq_check_range("frame-size", settings->frame_size, 1, 16 * DQ_GIB, error) &&
         dq_check_range("page-count", settings->page_count, 2, 1U << settings->page_bits, error);
}

/* Flags and the frame's CRC are neither set nor read. */
void dq_trailer_write(const DqTrailer *trailer, guint8 *to) {
  memset(to, 0, DQ_RING_UNIT);
  to += 4;
  dq_put(&to, 4, trailer->psn);
  to += 4;
  dq_put(&to, 8, trailer->time / DQ_SECOND);
  dq_put(&to, 4, trailer->time % DQ_SECOND);
  dq_put(&to, 8, trailer->written);
  dq_put(&to, 4, trailer->number);
  const gint64 now = dq_wall_time();
  dq_put(&to, 8, now / DQ_SECOND);
  dq_put(&to, 4, now % DQ_SECOND);
}

DqTrailer dq_trailer_read(const guint8 *from) {
  from += 4;
  DqTrailer trailer = {dq_get(&from, 4)};
  from += 4;
  const guint64 seconds = dq_get(&from, 8), nanoseconds = dq_get(&from, 4);
  trailer.time = seconds >> 32 ? 0 : (gint64)(seconds * DQ_SECOND + nanoseconds);
  trailer.written = dq_get(&from, 8);
  trailer.number = dq_get(&from, 4);
  return trailer;
}
