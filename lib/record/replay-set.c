/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/replay-set.h"

#include "formats/frame-order.h"
#include "formats/names.h"

/* Without one rank's files, there is a break every few frames. */
#define MOST_WARNINGS 10

typedef struct {
  DqReplayFile *open;                  /* Or NULL. */
  DqFrameType *first_type, *last_type; /* Those of its frames, if they have any. */
  gint64 last_duration;
} Member;

struct DqReplaySet {
  DqFrameIndex frame_index;
  const DqReplaySettings *settings;
  DqReader *reader;
  DqReport *report;
  GStrv names;
  guint files;
  Member *members; /* One for each name. */
  GArray *places;  /* The DqFramePlace of each frame of the stream. */
  DqFile guard;    /* The first file stays open, so that no sink overwrites the series. */
  guint64 size;
  GStringChunk *caps; /* They outlive the file that they came from. */

  guint64 got;            /* The number of the frame that was got last. */
  guint64 next;           /* The one after the frame that was read last. */
  gboolean has_own_break; /* The file of frame @got has a recorded break before it. */
  guint warnings;
};

static const DqFramePlace *get_place(const DqReplaySet *self, guint64 number) {
  return &g_array_index(self->places, DqFramePlace, number);
}

static DqReplayFile *open_member(const DqReplaySet *self, guint file, DqReport *report,
                                 GError **error) {
  DqReplaySettings settings = *self->settings;
  settings.location = self->names[file];
  return dq_replay_file_open(&settings, report, error);
}

static void ignore_notice(DqNoticeLevel level, const char *text, gpointer unused) {
}

/* What the file leaves out was reported when it was listed. */
static gboolean reopen(DqReplaySet *self, guint file, GError **error) {
  Member *member = &self->members[file];
  if (member->open)
    return TRUE;
  DqReport quiet;
  dq_report_init(&quiet, dq_replay_counters, ignore_notice, NULL);
  member->open = open_member(self, file, &quiet, error);
  dq_report_clear(&quiet);
  if (member->open)
    dq_reader_prepare(self->reader, &member->open->input);
  return member->open != NULL;
}

static void close_all(DqReplaySet *self) {
  for (guint i = 0; i < self->files; i++)
    g_clear_pointer(&self->members[i].open, dq_replay_file_free);
}

static gboolean refuse_changed(const DqReplaySet *self, guint file, GError **error) {
  return dq_fail(error, DQ_ERROR_READ, "\"%s\" has changed since the replay began. Begin it again.",
                 self->names[file]);
}

/* Gives @record, which is as its file has it, the place of frame @number in the stream. */
static void move_to_place(DqReplaySet *self, guint64 number, DqRecord *record) {
  const DqFramePlace *place = get_place(self, number);
  DqFrameInfo *info = record->frame.info;
  record->caps = record->caps ? g_string_chunk_insert_const(self->caps, record->caps) : NULL;
  /* Where a file has no times, its PTS stands in for them. */
  if (info && !self->frame_index.is_recorded && info->time == record->pts)
    info->time = place->pts;
  record->pts = place->pts;
  if (!info)
    return;
  self->has_own_break = info->discont;
  info->discont = record->discont = place->discont;
  if (!self->frame_index.is_recorded && info->is_renumbered)
    info->index = number;
  if (!record->duration && self->frame_index.is_recorded && number + 1 < self->places->len &&
      !place[1].discont)
    record->duration = place[1].pts - place->pts;
}

static gboolean get(DqFrameIndex *frame_index, guint64 number, DqRecord *record, guint64 *offset,
                    GError **error) {
  DqReplaySet *self = (DqReplaySet *)frame_index;
  const DqFramePlace *place = get_place(self, number), *before = get_place(self, self->got);
  if (number != self->got && number != self->got + 1)
    close_all(self);
  else if (number != self->got && before->is_last)
    g_clear_pointer(&self->members[before->file].open, dq_replay_file_free);
  self->got = number;
  if (!reopen(self, place->file, error))
    return FALSE;
  DqFrameIndex *frames = self->members[place->file].open->frames;
  if (place->number >= frames->count)
    return refuse_changed(self, place->file, error);
  if (!frames->get(frames, place->number, record, offset, error))
    return FALSE;
  const DqFrameInfo *info = record->frame.info;
  if (info ? info->index != place->index || info->time != place->time : frame_index->is_recorded) {
    dq_frame_clear(&record->frame);
    return refuse_changed(self, place->file, error);
  }
  move_to_place(self, number, record);
  return TRUE;
}

static gint64 find_pts(DqFrameIndex *frame_index, guint64 number) {
  return get_place((DqReplaySet *)frame_index, number)->pts;
}

static void keep_type(DqFrameType **kept, const DqFrame *frame) {
  *kept = frame->type ? g_atomic_rc_box_acquire(frame->type) : NULL;
}

/* Files without an index each count their PTS from 0, so they are laid end to end. */
static gboolean add_frames(DqReplaySet *self, guint file, DqFrameIndex *frames, GError **error) {
  Member *member = &self->members[file];
  const gint64 start = frames->is_recorded ? 0 : self->frame_index.end_pts;
  for (guint64 number = 0, offset; number < frames->count; number++) {
    DqRecord record;
    if (!frames->get(frames, number, &record, &offset, error))
      return FALSE;
    if (number == 0)
      keep_type(&member->first_type, &record.frame);
    if (number + 1 == frames->count)
      keep_type(&member->last_type, &record.frame);
    member->last_duration = frames->end_pts - record.pts;
    record.pts += start;
    dq_frame_order_add(self->places, file, &record);
    dq_frame_clear(&record.frame);
  }
  self->frame_index.end_pts = MIN(start + frames->end_pts, G_MAXINT64 / 4);
  return TRUE;
}

/* The error of a file that is cut off waits for the end, so that all whole frames are played. */
static gboolean list_member(DqReplaySet *self, guint file, GError **error) {
  g_autoptr(DqReplayFile) opened = open_member(self, file, self->report, error);
  if (!opened)
    return FALSE;
  DqFrameIndex *frames = opened->frames, *all = &self->frame_index;
  if (!all->failure)
    all->failure = g_steal_pointer(&frames->failure);
  if (!frames->count)
    return TRUE;
  if (self->places->len && frames->is_recorded != all->is_recorded)
    return dq_refuse(error,
                     "Only one of \"%s\" and \"%s\" has an index, so their order is not known. "
                     "Choose a pattern that leaves one of them out.",
                     self->names[get_place(self, 0)->file], self->names[file]);
  all->is_recorded = frames->is_recorded;
  self->size += opened->file.size;
  return add_frames(self, file, frames, error);
}

static gboolean has_index(const DqReplaySet *self, guint file) {
  const DqFileFormat *format = dq_file_format_find(self->settings->format, self->names[file]);
  g_autofree char *samples = dq_name_of_samples(format, self->names[file]);
  g_autofree char *index = dq_name_of_index(samples);
  return !self->settings->packet_size && (format->holds_index || dq_file_has_data(index));
}

/* A crash can leave the last file of a series empty, or without its index. */
static gboolean list_members(DqReplaySet *self, GError **error) {
  gboolean needs_index = FALSE;
  for (guint i = 0; i < self->files && !needs_index; i++)
    needs_index = has_index(self, i);
  for (guint i = 0; i < self->files; i++) {
    g_auto(DqFile) file = {0};
    if (!dq_file_open_to_read(&file, self->names[i], error))
      return FALSE;
    g_autofree char *index = dq_name_of_index(file.path);
    if (!file.size && !dq_file_has_data(index)) {
      dq_report_notice(self->report, DQ_NOTICE_WARNING, "\"%s\" is empty.", file.path);
    } else if (needs_index && !has_index(self, i)) {
      dq_report_add(self->report, DQ_REPLAY_UNLISTED, file.size);
      dq_report_notice(self->report, DQ_NOTICE_WARNING,
                       "\"%s\" is left out, because it has no index to give its place among the "
                       "other files. Put its index beside it, or replay it alone.",
                       file.path);
    } else if (!list_member(self, i, error)) {
      return FALSE;
    }
  }
  return TRUE;
}

/* The first axis is not compared, because the frames of one signal may differ in length. */
static gboolean are_alike(const DqFrameType *one, const DqFrameType *other) {
  if (!one || !other)
    return one == other;
  gboolean is_alike = g_str_equal(one->format, other->format) &&
                      one->is_complex == other->is_complex && one->shape.axes == other->shape.axes;
  for (guint axis = 1; axis < one->shape.axes; axis++)
    is_alike &= one->shape.lengths[axis] == other->shape.lengths[axis];
  return is_alike;
}

/* A series may change its type from one file to the next, if the frames follow on. */
static gboolean check_types(const DqReplaySet *self, GError **error) {
  for (guint i = 1; i < self->places->len; i++) {
    const DqFramePlace *place = get_place(self, i), *before = place - 1;
    const DqFrameType *type = self->members[place->file].first_type;
    const Member *other = &self->members[before->file];
    const gboolean follows_on =
        self->frame_index.is_recorded && before->is_last && place->index - before->index <= 1;
    if (!place->number && !follows_on && !are_alike(type, other->first_type) &&
        !are_alike(type, other->last_type))
      return dq_refuse(error,
                       "The frames of \"%s\" have another type or shape than those of \"%s\". "
                       "Choose a pattern that matches only the files of one recording.",
                       self->names[place->file], self->names[before->file]);
  }
  return TRUE;
}

static gboolean put_in_order(DqReplaySet *self, GError **error) {
  DqFrameIndex *all = &self->frame_index;
  if (all->is_recorded &&
      !dq_frame_order_sort(self->places, (const char *const *)self->names, error))
    return FALSE;
  all->count = self->places->len;
  const DqFramePlace *last = get_place(self, all->count - 1);
  all->end_pts = last->pts + self->members[last->file].last_duration;
  if (!all->is_recorded && !self->settings->packet_size && last->file != get_place(self, 0)->file)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The files of location=%s have no indices, so they are played in the order of "
                     "their names, and a missing file would not be noticed.",
                     self->settings->location);
  const guint first = get_place(self, 0)->file;
  return check_types(self, error) && reopen(self, first, error) &&
         dq_file_open_to_read(&self->guard, self->members[first].open->input.file->path, error);
}

DqReplaySet *dq_replay_set_new(const DqReplaySettings *settings, GStrv names, DqReader *reader,
                               DqReport *report, GError **error) {
  const guint files = g_strv_length(names);
  DqReplaySet *self = g_new(DqReplaySet, 1);
  *self = (DqReplaySet){.frame_index = {.get = get, .find_pts = find_pts},
                        .settings = settings,
                        .reader = reader,
                        .report = report,
                        .names = g_strdupv(names),
                        .files = files,
                        .members = g_new0(Member, files),
                        .places = g_array_new(FALSE, FALSE, sizeof(DqFramePlace)),
                        .caps = g_string_chunk_new(1024)};
  if (!list_members(self, error) || (self->places->len && !put_in_order(self, error)))
    g_clear_pointer(&self, dq_replay_set_free);
  return self;
}

void dq_replay_set_free(DqReplaySet *self) {
  close_all(self);
  dq_file_close(&self->guard);
  for (guint i = 0; i < self->files; i++) {
    g_clear_pointer(&self->members[i].first_type, g_atomic_rc_box_release);
    g_clear_pointer(&self->members[i].last_type, g_atomic_rc_box_release);
  }
  g_clear_error(&self->frame_index.failure);
  g_string_chunk_free(self->caps);
  g_array_unref(self->places);
  g_free(self->members);
  g_strfreev(self->names);
  g_free(self);
}

DqFrameIndex *dq_replay_set_frame_index(DqReplaySet *self) {
  return &self->frame_index;
}

guint64 dq_replay_set_size(const DqReplaySet *self) {
  return self->size;
}

DqReplayFile *dq_replay_set_find_file(const DqReplaySet *self, guint64 number) {
  return self->members[get_place(self, number)->file].open;
}

static char *describe_break(const DqReplaySet *self, const DqFramePlace *place, guint64 lost) {
  const DqFramePlace *before = place - 1;
  const char *from = self->names[before->file], *to = self->names[place->file];
  if (!lost)
    return g_strdup_printf("The numbering begins anew between frame %lu in \"%s\" and frame %lu in "
                           "\"%s\". The sensor restarted, or the files are of different runs.",
                           before->index, from, place->index, to);
  g_autofree char *which =
      lost == 1 ? g_strdup_printf("Frame %lu is", before->index + 1)
                : g_strdup_printf("Frames %lu to %lu are", before->index + 1, before->index + lost);
  return g_strdup_printf("%s missing between frame %lu in \"%s\" and frame %lu in \"%s\". Check "
                         "that location matches all files of the series and of all ranks.",
                         which, before->index, from, place->index, to);
}

/* A break that the sink noted within a file is replayed as it would be from that file alone. The
 * frames that a trigger left out are not lost either. */
void dq_replay_set_report_break(DqReplaySet *self, guint64 number) {
  const DqFramePlace *place = get_place(self, number);
  const gboolean is_next = number && number == self->next;
  self->next = number + 1;
  if (!is_next || !self->frame_index.is_recorded || !place->discont ||
      place->index == place[-1].index + 1 || (place->file == place[-1].file && self->has_own_break))
    return;
  const guint64 last = place[-1].index, end = MIN(place->index, place->paused_from);
  const guint64 lost = end > last ? end - last - 1 : 0;
  if (!lost && place->index > last)
    return;
  dq_report_add(self->report, DQ_REPLAY_LOST, lost);
  if (self->warnings == MOST_WARNINGS)
    return;
  g_autofree char *text = describe_break(self, place, lost);
  dq_report_notice(self->report, DQ_NOTICE_WARNING, "%s%s", text,
                   ++self->warnings == MOST_WARNINGS
                       ? " Further breaks get no warning, and lost-frames counts what is missing."
                       : "");
}
