/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What describes a recording. The input picks a reader and the size of the data, and then has the
 * index, the SigMF metadata or the .npy file. No sample is read, so the size can be any. */
#include "formats/frame-index.h"
#include "fuzz.h"
#include "private/caps.h"
#include "reorder/layout.h"

#include <fcntl.h>
#include <unistd.h>

/* From each end of a recording. */
#define MOST_FRAMES 8

/* filesrc-gds offers them, and downstream reads them. */
static void check_caps(const DqListing *listing) {
  g_autoptr(GstCaps) caps = listing->caps ? gst_daqiri_caps_parse(listing->caps)
                                          : gst_daqiri_caps_new_frames(&listing->type);
  DqFrameType type;
  GError *error = NULL;
  const gboolean is_read = gst_daqiri_caps_read(caps, listing->size, &type, &error);
  if (!listing->caps)
    g_assert_no_error(error);
  if (!check_outcome(is_read, &error) || !dq_frame_type_has_slots(&type, listing->info->slots))
    return;
  guint64 end;
  g_assert_cmpuint(dq_frame_type_find_slot(&type, type.slots - 1, &end), <, listing->size);
  g_assert_cmpuint(end, ==, listing->size);
}

static void check_frames(DqFrameIndex *contents, const DqFile *file) {
  gint64 pts = 0;
  for (guint64 number = 0; number < contents->count; number++) {
    DqListing listing;
    GError *error = NULL;
    number = number == MOST_FRAMES ? MAX(number, contents->count - MOST_FRAMES) : number;
    contents->get(contents, number, &listing, &error);
    g_assert_no_error(error);
    g_assert(listing.size && listing.size <= DQ_MAX_FRAME && listing.offset <= file->size &&
             listing.size <= file->size - listing.offset);
    g_assert(listing.pts >= pts && listing.pts <= contents->end_pts);
    g_assert_cmpint(pts = contents->find_pts(contents, number), ==, listing.pts);
    g_assert(listing.info->time >= 0 && listing.info->slots <= listing.size);
    check_mask(listing.info);
    check_caps(&listing);
    g_atomic_rc_box_release(listing.info);
  }
}

static DqFrameIndex *read_index(Input *input, const DqSubject *subject, GError **error) {
  take_file(input, "input.index.jsonl");
  return dq_frame_index_from_index(subject, "input.index.jsonl", error);
}

static DqFrameIndex *read_sigmf(Input *input, const DqSubject *subject, GError **error) {
  take_file(input, "input.sigmf-meta");
  g_autofree char *dataset =
      dq_sigmf_find_dataset("input.sigmf-meta", subject->file->path, subject->report, error);
  return dataset ? dq_frame_index_from_sigmf(subject, "input.sigmf-meta", error) : NULL;
}

static DqFrameIndex *read_npy(Input *input, const DqSubject *subject, GError **error) {
  take_file(input, subject->file->path);
  return dq_frame_index_from_npy(subject, error);
}

void fuzz_recordings(Input *input) {
  static DqFrameIndex *(*const readers[])(Input *, const DqSubject *,
                                          GError **) = {read_index, read_sigmf, read_npy};
  static const guint64 sizes[] = {96, 4192, 0, 33, DQ_MIB, 1UL << 50};
  static const guint64 frame_samples[] = {8, 1, 65536, DQ_GIB};
  __auto_type read = TAKE_ONE_OF(input, readers);
  const DqFile file = {"input.sigmf-data", open("input.sigmf-data", O_RDONLY | O_CREAT, 0600),
                       .size = TAKE_ONE_OF(input, sizes)};
  const DqReplaySettings settings = {.frame_samples = TAKE_ONE_OF(input, frame_samples),
                                     gst_daqiri_caps_read_text};
  g_auto(DqReport) report;
  GError *error = NULL;
  start_gstreamer();
  report_init(&report);
  DqFrameIndex *contents = read(input, &(DqSubject){&settings, &file, &report}, &error);
  if (check_outcome(contents != NULL, &error)) {
    check_frames(contents, &file);
    g_assert_cmpuint(report.unpublished[DQ_REPLAY_UNLISTED], <=, file.size);
    g_clear_error(&contents->failure);
    contents->free(contents);
  }
  close(file.fd);
}
