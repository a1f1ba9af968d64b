/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/frame-order.h"

#include "base/hash.h"
#include "formats/frame-index.h"

#include <stdlib.h>

#define COMPARE(one, other) (((one) > (other)) - ((one) < (other)))
#define LATEST_PTS (G_MAXINT64 / 4)
/* How far the ranks' clocks may be apart where each file has very few frames. */
#define CLOCK_ERROR (50 * DQ_MILLISECOND)

/* Frames of one file whose indices rise, with no recorded break between them. */
typedef struct {
  const DqFramePlace *first, *last;
  /* Its first frame, or if the clock was set back, the latest start in its file so far. */
  const DqFramePlace *start;
} Stretch;

typedef struct {
  GHashTable *frames; /* Each DqFramePlace, by a pointer to its index. */
  guint64 lowest, highest;
  gint64 start_time;
  const DqFramePlace *latest;
} Run;

void dq_frame_order_add(GArray *places, guint file, const DqRecord *record) {
  const DqFrameInfo *info = record->frame.info;
  DqFramePlace *before = places->len ? &g_array_index(places, DqFramePlace, places->len - 1) : NULL;
  DqFramePlace place = {.index = info ? info->index : 0,
                        .paused_from = record->follows_pause ? record->paused_from : G_MAXUINT64,
                        .time = info ? info->time : 0,
                        .pts = record->pts,
                        .file = file,
                        .is_last = true,
                        .discont = info && info->discont,
                        .is_renumbered = !info || info->is_renumbered};
  if (before && before->file == file) {
    before->is_last = false;
    place.number = before->number + 1;
  }
  g_array_append_val(places, place);
}

/* The PTS decides where the times of arrival are equal or unknown. */
static int compare_times(const DqFramePlace *one, const DqFramePlace *other) {
  return one->time != other->time ? COMPARE(one->time, other->time) : COMPARE(one->pts, other->pts);
}

static int by_start(gconstpointer one, gconstpointer other) {
  return compare_times(((const Stretch *)one)->start, ((const Stretch *)other)->start);
}

static int by_index(gconstpointer one, gconstpointer other) {
  return COMPARE(((const DqFramePlace *)one)->index, ((const DqFramePlace *)other)->index);
}

static GArray *find_stretches(const GArray *places) {
  GArray *stretches = g_array_new(FALSE, FALSE, sizeof(Stretch));
  const DqFramePlace *start = NULL;
  for (guint i = 0; i < places->len; i++) {
    const DqFramePlace *place = &g_array_index(places, DqFramePlace, i);
    if (!place->number || place->discont || place->index <= place[-1].index) {
      start = start && place->number && compare_times(start, place) > 0 ? start : place;
      g_array_append_vals(stretches, &(Stretch){.first = place, .start = start}, 1);
    }
    g_array_index(stretches, Stretch, stretches->len - 1).last = place;
  }
  g_array_sort(stretches, by_start);
  return stretches;
}

/* The first frame of @run whose index @stretch has too, or NULL. */
static const DqFramePlace *find_shared(const Run *run, const Stretch *stretch) {
  const DqFramePlace *shared = NULL;
  for (const DqFramePlace *place = stretch->first; !shared && place <= stretch->last; place++)
    shared = g_hash_table_lookup(run->frames, &place->index);
  return shared;
}

/* The first frames of a run can seem to come after the next ones, by the clock of another rank.
 * There are no more ranks than @files. */
static gboolean fits_before(const Run *run, const Stretch *stretch, guint files) {
  return run->start_time && stretch->first->time - run->start_time < CLOCK_ERROR &&
         run->lowest - stretch->last->index < files;
}

/* Within a file, an index that does not rise shows that the numbering has begun anew. Between files
 * it takes a later time as well. Even then, frames that only fill the run's gaps are those of a
 * rank whose clock is ahead. */
static gboolean begins_run(const Run *run, const Stretch *stretch, guint files) {
  const DqFramePlace *first = stretch->first, *before = first->number ? first - 1 : NULL;
  if (before && first->index <= before->index &&
      g_hash_table_lookup(run->frames, &before->index) == before)
    return TRUE;
  return first->index <= run->highest && compare_times(first, run->latest) > 0 &&
         (stretch->last->index < run->lowest ? !fits_before(run, stretch, files)
                                             : find_shared(run, stretch) != NULL);
}

static void add_stretch(Run *run, const Stretch *stretch) {
  if (!run->latest || compare_times(stretch->last, run->latest) > 0)
    run->latest = stretch->last;
  run->lowest = MIN(run->lowest, stretch->first->index);
  run->highest = MAX(run->highest, stretch->last->index);
  for (const DqFramePlace *place = stretch->first; place <= stretch->last; place++)
    g_hash_table_insert(run->frames, (gpointer)&place->index, (gpointer)place);
}

/* Appends the frames of the run that begins with the stretch @next, and advances that. */
static gboolean sort_run(const GArray *stretches, guint *next, GArray *sorted,
                         const char *const *names, guint files, GError **error) {
  g_autoptr(GHashTable) frames = g_hash_table_new(dq_uint64_hash, g_int64_equal);
  Run run = {.frames = frames,
             .lowest = G_MAXUINT64,
             .start_time = g_array_index(stretches, Stretch, *next).first->time};
  const guint begin = sorted->len;
  for (; *next < stretches->len; ++*next) {
    const Stretch *stretch = &g_array_index(stretches, Stretch, *next);
    if (run.latest && begins_run(&run, stretch, files))
      break;
    const DqFramePlace *shared = find_shared(&run, stretch);
    if (shared)
      return dq_fail(error, DQ_ERROR_READ,
                     "Both \"%s\" and \"%s\" have frame %lu, so they are neither a series nor the "
                     "shards of one stream. Leave one of them out.",
                     names[shared->file], names[stretch->first->file], shared->index);
    add_stretch(&run, stretch);
    g_array_append_vals(sorted, stretch->first, stretch->last - stretch->first + 1);
  }
  qsort(&g_array_index(sorted, DqFramePlace, begin), sorted->len - begin, sizeof(DqFramePlace),
        by_index);
  return TRUE;
}

static gboolean are_shards(const DqFramePlace *places, guint count) {
  for (guint i = 1; i < count; i++)
    if (places[i].file != places[i - 1].file && !places[i - 1].is_last)
      return TRUE;
  return FALSE;
}

/* Each rank marks a break on its own next frame, and the stream needs only the first such mark. The
 * parts of a frame that was cut share its index. */
static void mark_breaks(DqFramePlace *places, guint count, guint files, gboolean has_shards) {
  g_autofree guint *latest = g_new0(guint, files); /* The place of each file's last frame so far. */
  for (guint i = 0, last_break = 0; i < count; i++) {
    DqFramePlace *place = &places[i];
    const gboolean follows_on = i && (place->index == place[-1].index + 1 ||
                                      (place->index == place[-1].index && place->is_renumbered));
    const gboolean is_news = !has_shards || (place->number && latest[place->file] >= last_break);
    place->discont = !follows_on || (place->discont && is_news);
    last_break = place->discont ? i : last_break;
    latest[place->file] = i;
  }
}

/* The ranks do not stop and start at the same frame. So the pause of one also explains the gaps
 * between the frames that the others recorded meanwhile. */
static void share_pauses(DqFramePlace *places, guint count) {
  for (guint i = count; i-- > 1;)
    if (places[i - 1].index <= places[i].index)
      places[i - 1].paused_from = MIN(places[i - 1].paused_from, places[i].paused_from);
}

/* A PTS that falls is shifted, with all after it, to follow the frame before. */
static void chain_pts(GArray *places) {
  gint64 shift = 0, before = 0, period = DQ_UNTIMED_PERIOD;
  for (guint i = 0; i < places->len; i++) {
    DqFramePlace *place = &g_array_index(places, DqFramePlace, i);
    if (place->pts + shift < before)
      shift = MIN(before + period, LATEST_PTS) - place->pts;
    place->pts = MIN(place->pts + shift, LATEST_PTS);
    period = i && place->pts > before ? place->pts - before : period;
    before = place->pts;
  }
}

gboolean dq_frame_order_sort(GArray *places, const char *const *names, GError **error) {
  const guint files = g_strv_length((GStrv)names);
  g_autoptr(GArray) stretches = find_stretches(places);
  g_autoptr(GArray) sorted = g_array_sized_new(FALSE, FALSE, sizeof(DqFramePlace), places->len);
  for (guint next = 0; next < stretches->len;)
    if (!sort_run(stretches, &next, sorted, names, files, error))
      return FALSE;
  g_array_append_vals(g_array_set_size(places, 0), sorted->data, sorted->len);
  DqFramePlace *all = (DqFramePlace *)places->data;
  const gboolean has_shards = are_shards(all, places->len);
  mark_breaks(all, places->len, files, has_shards);
  /* Each rank counts its PTS from its own start, so only the times of arrival can be compared. */
  for (guint i = 0; has_shards && i < places->len; i++)
    all[i].pts = CLAMP(all[i].time - all[0].time, i ? all[i - 1].pts : 0, LATEST_PTS);
  if (has_shards)
    share_pauses(all, places->len);
  else
    chain_pts(places);
  return TRUE;
}
