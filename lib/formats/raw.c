/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A raw file: buffers end to end. Without an index, it is replayed as equal packets or as bytes. */
#include "formats/fixed-framing.h"
#include "formats/names.h"

#define LARGEST_BURST (16 * DQ_MIB)

static DqFrameIndex *list_frames(const DqReplayInput *input, GError **error) {
  const DqFile *file = input->file;
  const guint size = input->settings->packet_size;
  if (!size) {
    g_autofree char *index = dq_name_of_index(file->path);
    dq_report_notice(input->report, DQ_NOTICE_WARNING,
                     "\"%s\" is read as plain bytes, because \"%s\" is not there. For a file of "
                     "packets, set packet-size.",
                     file->path, index);
    return dq_fixed_framing_new_bytes(file->size, DQ_MIB, DQ_UNTIMED_PERIOD);
  }
  const guint64 count = MIN(input->settings->burst_size, LARGEST_BURST / size);
  const guint64 rest = file->size % size;
  if (rest)
    dq_report_loss(input->report, DQ_REPLAY_UNLISTED, rest,
                   "The last %lu bytes of \"%s\" are no whole packet, and are left out. Check "
                   "packet-size=%u, which includes each packet's own header.",
                   rest, file->path, size);
  return dq_fixed_framing_new_bytes(file->size - rest, count * size,
                                    (gint64)count * DQ_UNTIMED_PACKET_PERIOD);
}

const DqFileFormat dq_raw_format = {
    .name = "raw", .blurb = "The bytes as they are", .list_frames = list_frames};
