/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One pass finds each frame's line. Its holes are read again when it is asked for. */
#include "formats/frame-index.h"
#include "formats/index-reader.h"

typedef struct {
  DqIndexCursor cursor;
  gint64 pts;
  gboolean follows_gap; /* The index leaves out the bytes before it. */
} Place;

typedef struct {
  DqFrameIndex frame_index;
  DqIndexReader reader;
  GArray *places;
} Indexed;

static gint64 find_pts(DqFrameIndex *frame_index, guint64 number) {
  return g_array_index(((Indexed *)frame_index)->places, Place, number).pts;
}

static gboolean get(DqFrameIndex *frame_index, guint64 number, DqListing *listing, GError **error) {
  Indexed *self = (Indexed *)frame_index;
  DqIndexEntry entry;
  self->reader.cursor = g_array_index(self->places, Place, number).cursor;
  const DqStatus status = dq_index_read(&self->reader, &entry, error);
  if (status == DQ_OK)
    entry.info->discont |= g_array_index(self->places, Place, number).follows_gap;
  if (status == DQ_OK)
    *listing = (DqListing){entry.offset, entry.size, find_pts(frame_index, number), entry.info,
                           entry.caps};
  return status == DQ_OK ||
         (status == DQ_END && dq_fail(error, DQ_ERROR_READ, "\"%s\" has changed while it was read.",
                                      self->reader.path));
}

static void free_indexed(DqFrameIndex *frame_index) {
  Indexed *self = (Indexed *)frame_index;
  dq_index_reader_clear(&self->reader);
  g_array_unref(self->places);
  g_free(self);
}

/* Runs that were appended follow one another, although each began its own PTS. Gives the bytes
 * that the frames hold. */
static guint64 list_frames(Indexed *self, const DqFile *file) {
  Place destination = {self->reader.cursor};
  gint64 shift = 0, period = DQ_UNTIMED_PERIOD;
  guint64 listed = 0, end = 0;
  DqIndexEntry entry;
  while (dq_index_read(&self->reader, &entry, &self->frame_index.failure) == DQ_OK) {
    g_atomic_rc_box_release(entry.info);
    if (entry.offset + entry.size > file->size) {
      g_set_error(&self->frame_index.failure, DQ_ERROR, DQ_ERROR_READ,
                  "\"%s\" is cut off: it has %lu bytes, and its index lists more. The first %u "
                  "frames are whole. Copy the file again.",
                  file->path, file->size, self->places->len);
      break;
    }
    const gint64 last = destination.pts, next = self->places->len ? last + period : 0;
    if (entry.pts >= 0 && entry.pts + shift < last)
      shift = MIN(next, G_MAXINT64 / 4) - entry.pts;
    destination.pts = entry.pts < 0 ? next : entry.pts + shift;
    destination.pts = CLAMP(destination.pts, last, G_MAXINT64 / 4);
    period = self->places->len && destination.pts > last ? destination.pts - last : period;
    destination.follows_gap = end && entry.offset != end;
    end = entry.offset + entry.size;
    g_array_append_val(self->places, destination);
    destination.cursor = self->reader.cursor;
    listed += entry.size;
  }
  self->frame_index.count = self->places->len;
  self->frame_index.end_pts = self->places->len ? destination.pts + period : 0;
  return listed;
}

DqFrameIndex *dq_frame_index_from_index(const DqSubject *subject, const char *index,
                                        GError **error) {
  const DqFile *file = subject->file;
  Indexed *self = g_new(Indexed, 1);
  *self =
      (Indexed){{get, find_pts, free_indexed}, .places = g_array_new(FALSE, FALSE, sizeof(Place))};
  if (!dq_index_reader_init(&self->reader, index, file->size, error)) {
    free_indexed(&self->frame_index);
    return NULL;
  }
  const guint64 listed = subject->start + list_frames(self, file);
  if (listed < file->size && !self->frame_index.failure) {
    dq_report_add(subject->report, DQ_REPLAY_UNLISTED, file->size - listed);
    dq_report_notice(subject->report, DQ_NOTICE_WARNING,
                     "%lu bytes of \"%s\" are left out, because its index does not list them: a "
                     "run was killed, or still goes on. To read them unchecked, move the index "
                     "away and set format=raw.",
                     file->size - listed, file->path);
  }
  return &self->frame_index;
}
