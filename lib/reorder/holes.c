/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The holes of the frames that leave the window: finding them, counting them for each lane, and
 * telling the user of the first. */
#include "reorder/cells.h"
#include "reorder/window.h"

/* Counters count packets. Bytes count as the packets of the usual size that would hold them. */
static guint64 to_packets(const DqWindow *self, guint64 amount) {
  const guint size = self->layout->by_bytes ? self->layout->in_size[DQ_SLOT_FULL] : 1;
  return size == 1 ? amount : (amount + size - 1) / size;
}

/* Adds @amount to @total, and returns by how many packets that has grown. */
static guint64 accumulate(const DqWindow *self, guint64 *total, guint64 amount) {
  const guint64 before = to_packets(self, *total);
  *total += amount;
  return to_packets(self, *total) - before;
}

static void report_lane(const DqWindow *self, guint lane, guint64 lost) {
  DqReport *report = self->builder->report;
  if (lost && self->layout->lanes > 1 && !dq_report_add_lane_loss(report, lane, NULL, lost))
    dq_report_add_lane_loss(report, lane, dq_rules_name_lane(self->rules, lane), lost);
}

void dq_window_count_missing(DqWindow *self, guint lane, guint64 missing, guint64 edge) {
  DqReport *report = self->builder->report;
  DqLaneHoles *holes = &self->lane_holes[lane];
  if (self->builder->status == DQ_END)
    return;
  const guint64 lost = accumulate(self, &holes->lost, missing - edge),
                outside = accumulate(self, &holes->edge, edge);
  dq_report_add(report, DQ_REORDER_MISSING, lost + outside);
  if (self->settings->sparse) {
    dq_report_add(report, DQ_REORDER_SPARSE, lost + outside);
    return;
  }
  dq_report_add(report, DQ_REORDER_EDGE, outside);
  report_lane(self, lane, lost);
}

void dq_window_excuse(DqWindow *self, guint lane, guint64 edge) {
  guint64 *lost = &self->lane_holes[lane].lost;
  if (self->settings->sparse)
    return;
  const guint64 change = accumulate(self, lost, -MIN(edge, *lost));
  dq_report_add(self->builder->report, DQ_REORDER_EDGE, -change);
  report_lane(self, lane, change);
}

/* What a frame lacks in all its lanes. */
typedef struct {
  guint64 missing, edge;
  guint lanes, lane; /* Those with holes, and the last of them. */
} Tally;

static void count_lane(DqWindow *self, Tally *tally, guint lane, guint64 missing,
                       gboolean has_edges) {
  const guint64 edge = has_edges ? MIN(self->edges[lane], missing) : 0;
  if (!missing)
    return;
  dq_window_count_missing(self, lane, missing, edge);
  *tally = (Tally){.missing = tally->missing + missing,
                   .edge = tally->edge + edge,
                   .lanes = tally->lanes + 1,
                   .lane = lane};
}

/* Joining or leaving a stream must not use up the warning about loss. */
static void warn_of_holes(const DqWindow *self, const DqWindowFrame *entry, const Tally *tally) {
  const DqReorderSettings *settings = self->settings;
  const DqLayout *layout = self->layout;
  const DqFrameInfo *info = entry->draft.frame.info;
  DqReport *report = self->builder->report;
  const gboolean is_edge = tally->edge == tally->missing;
  if (settings->sparse || !dq_report_first(report, is_edge ? DQ_REORDER_EDGE : DQ_REORDER_MISSING))
    return;
  const gboolean has_start = entry->extents
                                 ? dq_extents_find(entry->extents, 0, 1, &(DqFilledExtent){0})
                                 : dq_frame_info_has(info, 0);
  g_autofree char *lane = dq_rules_name_lane(self->rules, tally->lane);
  g_autofree char *where = tally->lanes == 1 && layout->lanes > 1
                               ? g_strconcat(", all in lane ", lane, NULL)
                               : g_strdup("");
  const char *advice =
      !is_edge && settings->window
          ? "They were lost or late. The source counts what this host drops, and a larger window "
            "waits longer. If the sensor leaves them out, set sparse=true."
      : !is_edge ? "They were lost: on this host if the source counts drops, and otherwise before "
                   "they reached it. If the sensor leaves them out, set "
                   "sparse=true."
      : !info->discont ? "The stream ends inside it."
      : settings->origin == DQ_ORIGIN_ZERO && !self->rules->by_frame && !has_start
          ? "The stream starts inside it: origin=first would begin a frame there."
          : "The stream starts or ends inside it.";
  dq_report_notice(report, DQ_NOTICE_WARNING, "Frame %lu is missing %lu of its %lu %s%s, so %s. %s",
                   info->index, is_edge ? tally->missing : tally->missing - tally->edge,
                   dq_layout_extent(layout) * layout->lanes, layout->by_bytes ? "bytes" : "packets",
                   where,
                   self->builder->drop_incomplete ? "it is dropped"
                   : layout->by_bytes             ? "those are zero"
                                                  : "their slots are zero",
                   advice);
}

/* While a frame is open, its fingerprints tell which slots are filled. One without any has a mask
 * of holes already. */
static void settle_slots(DqWindow *self, const DqWindowFrame *entry, Tally *tally,
                         gboolean has_edges) {
  const DqLayout *layout = self->layout;
  DqFrameInfo *info = entry->draft.frame.info;
  const guint holes = info->missing;
  if (entry->fingerprints)
    dq_frame_info_set_all(info);
  for (guint lane = 0; tally->missing < holes; lane++) {
    const guint before = entry->fingerprints ? info->missing : holes - layout->places;
    if (entry->fingerprints) {
      const guint32 *first = dq_window_cell(layout, entry, 0, lane), *end = first + layout->places;
      for (const guint32 *cell = first; (cell = dq_cells_find_hole(cell, end)) < end; cell++)
        dq_frame_info_unset(info, dq_layout_slot(layout, cell - first, lane));
    }
    count_lane(self, tally, lane, info->missing - before, has_edges);
  }
}

/* The empty slots, and the rests of those with short packets. */
static GArray *list_slots(const DqWindow *self, DqWindowFrame *entry) {
  DqFrameType type = dq_layout_type(self->layout, self->builder->format);
  GArray *holes = dq_validity_get_holes(
      &(DqFrame){.type = &type, .info = entry->draft.frame.info, .size = self->layout->frame_size});
  if (entry->rests)
    g_array_append_vals(holes, entry->rests->data, entry->rests->len);
  dq_holes_sort(holes);
  return holes;
}

/* Turns the gaps of a @lane, which are the holes from @first on, into bytes of the output. Samples
 * that are converted are missing together with the others of their group. Returns the gaps' size.
 */
static guint64 convert_gaps(const DqLayout *layout, GArray *holes, guint first, guint lane) {
  DqHole *list = (DqHole *)holes->data;
  const guint64 group = layout->group;
  guint64 missing = 0;
  guint count = first;
  for (guint i = first; i < holes->len; i++) {
    const guint64 offset = lane * layout->lane_size + list[i].offset, stop = offset + list[i].size;
    const guint64 begin = (group == 1 ? offset : offset / group) * layout->out_group;
    const guint64 end = (group == 1 ? stop : (stop + group - 1) / group) * layout->out_group;
    missing += list[i].size;
    if (count && list[count - 1].offset + list[count - 1].size >= begin)
      list[count - 1].size = end - list[count - 1].offset;
    else
      list[count++] = (DqHole){.offset = begin, .size = end - begin};
  }
  g_array_set_size(holes, count);
  return missing;
}

static GArray *list_gaps(DqWindow *self, const DqWindowFrame *entry, Tally *tally,
                         gboolean has_edges) {
  const DqLayout *layout = self->layout;
  GArray *holes = g_array_set_size(self->holes, 0);
  for (guint lane = 0; entry->draft.is_incomplete && lane < layout->lanes; lane++) {
    const guint first = holes->len;
    dq_extents_list_gaps(
        entry->extents ? &entry->extents[lane] : &(DqExtents){.size = layout->lane_size}, holes);
    count_lane(self, tally, lane, convert_gaps(layout, holes, first, lane), has_edges);
  }
  return g_array_ref(holes);
}

GArray *dq_window_settle_holes(DqWindow *self, DqWindowFrame *entry, gboolean has_edges) {
  Tally tally = {0};
  GArray *holes = NULL;
  if (self->layout->by_bytes)
    holes = list_gaps(self, entry, &tally, has_edges);
  else
    settle_slots(self, entry, &tally, has_edges);
  if (tally.missing) {
    dq_report_add(self->builder->report, DQ_REORDER_INCOMPLETE_FRAMES, 1);
    warn_of_holes(self, entry, &tally);
  }
  return !holes && (entry->rests || self->builder->has_fine_mask) ? list_slots(self, entry) : holes;
}
