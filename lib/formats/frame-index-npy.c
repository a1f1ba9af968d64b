/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/fixed-framing.h"
#include "formats/npy.h"

#include "reorder/layout.h"

#include <unistd.h>

#define LONGEST_HEADER DQ_MIB

DqFrameIndex *dq_frame_index_from_npy(const DqSubject *subject, GError **error) {
  const DqFile *file = subject->file;
  g_autofree char *bytes = g_malloc(LONGEST_HEADER);
  g_autoptr(GError) reason = NULL;
  DqFrameType type;
  DqRun run = {0};
  guint64 rows;
  const gssize size = pread(file->fd, bytes, LONGEST_HEADER, 0);
  if (dq_npy_read_header(bytes, MAX(size, 0), &type, &rows, &run.offset, &reason) &&
      (dq_frame_type_size(&type) - 1 >= DQ_MAX_FRAME ||
       !g_uint64_checked_mul(&run.size, rows, dq_frame_type_size(&type))))
    g_set_error(&reason, DQ_ERROR, DQ_ERROR_READ, "its rows are empty, or larger than %zu GiB",
                DQ_MAX_FRAME / DQ_GIB);
  if (reason) {
    g_set_error(
        error, DQ_ERROR, DQ_ERROR_READ,
        "Cannot read \"%s\" as an array: %s. Save it anew, or set format=raw for its bytes.",
        file->path, reason->message);
    return NULL;
  }
  const guint64 row_size = dq_frame_type_size(&type);
  const guint64 present = MIN(rows, (file->size - MIN(run.offset, file->size)) / row_size);
  if (type.shape.axes == 0)
    dq_fixed_framing_choose_shape(&type, subject->settings->frame_samples);
  run.size = present * row_size;
  GArray *runs = g_array_new(FALSE, FALSE, sizeof(DqRun));
  DqFrameIndex *frame_index = dq_fixed_framing_new(&type, g_array_append_val(runs, run), NULL);
  if (present < rows)
    g_set_error(&frame_index->failure, DQ_ERROR, DQ_ERROR_READ,
                "\"%s\" is cut off: it has %lu of its %lu rows. Copy the file again.", file->path,
                present, rows);
  const guint64 rest = present < rows ? 0 : file->size - MIN(run.offset + run.size, file->size);
  dq_report_add(subject->report, DQ_REPLAY_UNLISTED, rest);
  if (rest)
    dq_report_notice(subject->report, DQ_NOTICE_WARNING,
                     "The last %lu bytes of \"%s\" are left out, because its header does not count "
                     "them. Put its index beside it, or set format=raw for all its bytes.",
                     rest, file->path);
  dq_report_notice(subject->report, DQ_NOTICE_INFO,
                   "\"%s\" has no index, so its times are not known and its masks show no holes.",
                   file->path);
  return frame_index;
}
