/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a whole tile by its summary, with work for each feed and frame and none for each packet.
 *
 * It decides nothing. First it proves that the general rules would place every packet, and only
 * then does it change anything. The result is exactly theirs. */
#include "reorder/cells.h"
#include "reorder/sequencer-state.h"

/* Frames are counted from the window's first open one, as it was before the tile. */
enum { MOST_FRAMES = DQ_TILE_CELLS };
#define NO_SEGMENT G_MAXUINT16

typedef struct {
  gint64 frame;
  guint64 within;
} Cursor;

/* One feed's part of the tile. */
typedef struct {
  const DqTileFeed *summary;
  DqFeed *feed;
  DqArrival first; /* Its first packet, without header values. */
  DqPosition at;   /* Of that. */
  Cursor low, high;
} Part;

typedef enum {
  ROW,    /* Cells of full packets. */
  SINGLE, /* A packet that is short, or that goes on in the next frame. */
  REST,   /* The end of such a packet. */
} SegmentKind;

/* A feed's cells in one frame. The first and the last have a packet. */
typedef struct {
  Cursor at;
  guint16 cell, count, next;
  guint8 part, kind;
} Segment;

struct DqTileWork {
  Part parts[DQ_TILE_FEEDS];
  Segment segments[2 * DQ_JOINED_TILE];
  guint segment_count;
  struct {
    guint16 segment;  /* The first of a list. */
    guint16 earliest; /* Its first packet, if it is not open yet. */
    gboolean
        extends; /* That came before all packets of later frames, and so makes it the newest. */
  } frames[MOST_FRAMES];
};

typedef struct {
  DqSequencer *self;
  const DqSummarized *given;
  DqTile tile;
  DqTileWork *work;
  DqWide base;      /* The window's first open frame. */
  gint64 low, high; /* The frames that the tile has packets for. */
  gboolean needs_last_values;
} Job;

static guint unit_of(const DqLayout *layout) {
  return layout->by_bytes ? layout->in_size[DQ_SLOT_FULL] : 1;
}

static gint64 time_of(const Job *job, guint packet) {
  return job->given->get_packet(job->given->user_data, packet)->time;
}

static Cursor find_position(const Job *job, const Part *part, gint64 position) {
  const DqLayout *layout = job->self->layout;
  const gint64 frame = (gint64)(part->at.frame - job->base), unit = unit_of(layout);
  const gboolean by_frame = job->self->by_frame;
  const gint64 length = by_frame ? layout->places : (gint64)dq_layout_extent(layout);
  const gint64 from = by_frame ? position : (gint64)part->at.within + position * unit;
  const gint64 frames = from >= 0 && from < length ? 0 : (gint64)dq_floor_divide(from, length);
  return (Cursor){.frame = frame + frames,
                  .within = (from - frames * length) * (by_frame ? unit : 1)};
}

static DqWide slot_of(const Job *job, Cursor at) {
  const DqLayout *layout = job->self->layout;
  return (job->base + at.frame) * layout->places + dq_layout_place_of(layout, at.within);
}

/* The most slots that so many positions can make. In an endless stream of bytes, a slot is a little
 * smaller than a packet. */
static gint64 to_slots(const DqSequencer *self, gint64 positions) {
  const DqLayout *layout = self->layout;
  if (!self->by_bytes || self->by_frame || positions <= 0)
    return positions;
  return (gint64)dq_floor_divide((DqWide)positions * unit_of(layout) * layout->places +
                                     layout->lane_size - 1,
                                 layout->lane_size);
}

static gboolean keeps_to_grid(const DqSequencer *self, const Part *part) {
  const DqTileFeed *summary = part->summary;
  const DqWide phase = part->at.phase, step = self->rules->counter.step.advance;
  if (!self->has_grid)
    return summary->wander == 0;
  const DqWide change = dq_phase_change(self, phase, part->feed->phase);
  if (ABS(change) > self->jitter || summary->change > self->jitter)
    return FALSE;
  return self->time_step.step ||
         (dq_is_near_first_phase(self, ABS(phase - part->feed->first_phase) + summary->wander) &&
          2 * (ABS(phase) + summary->wander) < step && !(self->by_frame && summary->wander));
}

/* Whether each packet goes on where its feed left off. */
static gboolean goes_on(const Job *job, const Part *part) {
  const DqSequencer *self = job->self;
  const DqTileFeed *summary = part->summary;
  const DqFeed *feed = part->feed;
  const DqLane *lane = &self->lanes[feed->lane];
  const DqWide low = slot_of(job, part->low);
  if (part->low.frame < 0 ||
      !dq_feed_is_steady(feed, MAX(part->first.time - feed->time, summary->gap)) ||
      !dq_feed_expects(self, MAX(feed->front - low, to_slots(self, summary->back))) ||
      low < feed->first || !keeps_to_grid(self, part))
    return FALSE;
  if (self->by_bytes &&
      (!lane->has_bytes || part->low.within % self->layout->group ||
       (job->base + part->low.frame) * self->layout->lane_size + part->low.within <
           lane->first_byte))
    return FALSE;
  if (job->base + part->high.frame - self->window->newest < self->reach)
    return TRUE;
  const DqWide lead = slot_of(job, find_position(job, part, summary->start)) - feed->front;
  return MAX(lead, to_slots(self, summary->advance)) <=
         (DqWide)(self->reach - 1) * self->layout->places;
}

/* Decodes the feed's first packet by the general rules. All others lie relative to it. */
static gboolean find_part(Job *job, const DqTileFeed *summary, Part *part) {
  DqSequencer *self = job->self;
  part->summary = summary;
  if (!job->given->decode(job->given->user_data, summary->first, &part->first, NULL))
    return FALSE;
  DqLane *lane = &self->lanes[part->first.lane];
  part->feed = dq_feeds_find(self, &part->first);
  if (!part->feed || lane->tile == self->tiles)
    return FALSE;
  lane->tile = self->tiles;
  part->first.place = self->by_frame ? 0 : part->first.place;
  part->at = dq_locate(self, &part->first, dq_unwrap(self, self->top, &part->first));
  if (ABS(part->at.frame - job->base) > G_MAXINT32)
    return FALSE;
  part->low = find_position(job, part, summary->low);
  part->high = find_position(job, part, summary->high);
  return goes_on(job, part);
}

/* By how much the counter of the feed's highest packet is above that of its first. */
static gint64 find_rise(const Job *job, const Part *part) {
  const DqSequencer *self = job->self;
  const DqPlan *plan = &self->plan;
  const gint64 steps = self->by_frame ? (gint64)(job->base + part->high.frame - part->at.frame)
                                      : part->summary->high;
  const gint64 scaled = steps * plan->advance + (plan->time_step ? 0 : part->summary->high_phase);
  return plan->divisor == 1 ? scaled : scaled / plan->divisor;
}

/* Whether all counters, and the feeds' fronts, lie within half a turn. Each then unwraps in one way
 * only, whichever packet came before it. */
static gboolean spans_no_wrap(const Job *job) {
  const DqSequencer *self = job->self;
  const DqStep step = self->rules->counter.step;
  const double slot =
      (double)step.advance / (double)step.divisor / (self->by_frame ? self->layout->places : 1);
  const double margin = self->by_frame ? self->layout->places : 2;
  double lowest = 0, highest = 0;
  for (guint i = 0; self->modulus && i < job->tile.head->feeds; i++) {
    const Part *part = &job->work->parts[i];
    const DqWide ahead = part->at.counter - self->top.unwrapped,
                 behind = part->at.slot - MIN(slot_of(job, part->low), part->feed->front);
    if (ahead != (gint64)ahead || behind != (gint64)behind)
      return FALSE;
    lowest = MIN(lowest, (double)(gint64)ahead - ((double)(gint64)behind + margin) * slot);
    highest = MAX(highest, (double)(gint64)ahead + (double)find_rise(job, part));
  }
  return !self->modulus || 2 * (highest - lowest + 1) < (double)self->modulus;
}

static DqRow to_row(const Job *job, const Segment *segment) {
  return (DqRow){.frame = job->base + segment->at.frame,
                 .within = segment->at.within,
                 .lane = job->work->parts[segment->part].feed->lane,
                 .count = segment->count,
                 .fingerprints = job->tile.fingerprints + segment->cell,
                 .packets = job->tile.packets + segment->cell,
                 .samples = job->tile.samples + segment->cell,
                 .is_on_device = job->given->is_on_device};
}

static DqArrival decode_cell(const Job *job, guint cell, DqHeaderValues *values) {
  DqArrival arrival;
  job->given->decode(job->given->user_data, job->tile.packets[cell], &arrival, values);
  return arrival;
}

static gboolean has_room(const Job *job, const Segment *segment) {
  const DqWindow *window = job->self->window;
  const DqRow row = to_row(job, segment);
  if (segment->kind == ROW)
    return dq_window_has_room(window, &row);
  const DqArrival arrival = decode_cell(job, segment->cell, NULL);
  return segment->kind == REST ||
         dq_window_look_up(window, row.frame, row.within, &arrival, G_MAXINT) == DQ_FOUND_HOLE;
}

/* A frame's time needs its highest packets, unless it is the frame's number. */
static gboolean needs_last_values(const DqRules *rules) {
  return rules->clock.tick.advance && !(rules->by_frame && dq_rules_time_is_counter(rules));
}

/* The GPU has written the fields of the packet in @cell, so they are in no cache. */
static void prefetch_values(const Job *job, guint cell) {
  const DqColumns row = dq_columns_from(job->given->columns, job->tile.packets[cell]);
  __builtin_prefetch(row.values);
  __builtin_prefetch(row.values + row.width - 1);
}

/* Leaves out the holes at its ends. Returns FALSE if a packet of it finds its place taken. */
static gboolean add_segment(Job *job, Segment segment) {
  const DqWindow *window = job->self->window;
  const guint32 *cells = job->tile.fingerprints;
  DqTileWork *work = job->work;
  for (; segment.count && !cells[segment.cell]; segment.count--, segment.cell++)
    segment.at.within += unit_of(window->layout);
  while (segment.count && !cells[segment.cell + segment.count - 1])
    segment.count--;
  if (!segment.count)
    return TRUE;
  const DqWide frame = job->base + segment.at.frame;
  __auto_type entry = &work->frames[segment.at.frame - job->low];
  if (frame > window->newest || !dq_window_at(window, frame)->draft.frame.info) {
    const guint earliest = dq_cells_find_earliest(job->tile.packets + segment.cell, segment.count);
    entry->earliest = MIN(entry->earliest, earliest);
  }
  if (job->given->columns.values && dq_rules_have_values(job->self->rules)) {
    prefetch_values(job, segment.cell);
    if (job->needs_last_values)
      prefetch_values(job, segment.cell + segment.count - 1);
  }
  segment.next = entry->segment;
  entry->segment = work->segment_count;
  work->segments[work->segment_count++] = segment;
  return has_room(job, &segment);
}

/* The cells from @at on that hold full packets, and end within its frame. */
static guint64 count_full_cells(const DqLayout *layout, Cursor at) {
  if (layout->by_bytes)
    return (layout->lane_size - at.within) / layout->in_size[DQ_SLOT_FULL];
  return at.within == layout->first_place ? 0 : layout->short_place - at.within;
}

static gboolean cut_into_segments(Job *job, guint number) {
  const DqSequencer *self = job->self;
  const Part *part = &job->work->parts[number];
  const guint64 extent = dq_layout_extent(self->layout);
  const guint end = part->summary->cell + part->summary->high - part->summary->low + 1;
  Segment segment = {.at = part->low, .cell = part->summary->cell, .part = number};
  for (; segment.cell < end; segment.cell += segment.count) {
    const guint full = MIN(count_full_cells(self->layout, segment.at), end - segment.cell);
    segment.kind = full ? ROW : SINGLE;
    segment.count = MAX(full, 1);
    if (!add_segment(job, segment))
      return FALSE;
    segment.at.within += (guint64)segment.count * unit_of(self->layout);
    if (segment.at.within < extent)
      continue;
    segment.at = (Cursor){.frame = segment.at.frame + 1,
                          .within = self->by_frame ? 0 : segment.at.within - extent};
    segment.kind = REST;
    if (segment.at.within && !add_segment(job, segment))
      return FALSE;
  }
  return TRUE;
}

static gboolean prepare(Job *job) {
  DqSequencer *self = job->self;
  const DqTileHead *head = job->tile.head;
  DqTileWork *work = job->work;
  const guint straddles = self->by_bytes && !self->by_frame ? unit_of(self->layout) : 0;
  DqWide front = 0;
  for (guint i = 0; i < head->feeds; i++) {
    Part *part = &work->parts[i];
    if (!find_part(job, &job->tile.feeds[i], part))
      return FALSE;
    job->low = MIN(job->low, part->low.frame);
    job->high = MAX(job->high,
                    part->high.frame + (part->high.within + straddles > self->layout->lane_size));
    front = i ? MIN(front, part->feed->front) : part->feed->front;
  }
  if (job->high - job->low >= MOST_FRAMES || !spans_no_wrap(job) ||
      !dq_leaves_alike(self, front, job->base + job->high, time_of(job, head->first),
                       time_of(job, head->end - 1)))
    return FALSE;
  work->segment_count = 0;
  for (gint64 i = 0; i <= job->high - job->low; i++)
    work->frames[i].segment = work->frames[i].earliest = NO_SEGMENT;
  for (guint i = 0; i < head->feeds; i++)
    if (!cut_into_segments(job, i))
      return FALSE;
  for (gint64 i = job->high - job->low, earliest = DQ_NO_PACKET - 1; i >= 0; i--) {
    work->frames[i].extends = work->frames[i].earliest <= earliest;
    earliest = MIN(earliest, work->frames[i].earliest);
  }
  return TRUE;
}

static const DqHeaderValues *read_values(const Job *job, guint cell, DqHeaderValues *values) {
  job->given->decode(job->given->user_data, job->tile.packets[cell], NULL, values);
  return values;
}

/* A frame needs the values of each lane's lowest packet, and perhaps those of the highest. */
static void note_values(const Job *job, const Segment *segment, const DqRow *row) {
  DqLaneValues *lane = &dq_window_at(job->self->window, row->frame)->values[row->lane];
  const gint64 first = (gint64)row->within,
               last = first + (gint64)(row->count - 1) * unit_of(job->self->layout);
  DqHeaderValues values;
  if (!lane->is_seen || first < lane->first_within)
    dq_lane_values_note(lane, first, read_values(job, segment->cell, &values));
  if (job->needs_last_values && last > lane->last_within)
    dq_lane_values_note(lane, last, read_values(job, segment->cell + row->count - 1, &values));
}

static void place_segment(const Job *job, const Segment *segment) {
  DqSequencer *self = job->self;
  const DqRow row = to_row(job, segment);
  if (segment->kind == ROW) {
    if (dq_rules_have_values(self->rules))
      note_values(job, segment, &row);
    dq_window_place_row(self->window, &row);
    return;
  }
  DqHeaderValues values;
  const DqArrival arrival = decode_cell(job, segment->cell, &values);
  if (segment->kind == REST)
    dq_window_place_bytes(self->window, row.frame, 0, &arrival, arrival.size - row.within);
  else if (self->by_bytes)
    dq_window_place_bytes(self->window, row.frame, row.within, &arrival, 0);
  else
    dq_window_place(self->window, row.frame, row.within, &arrival);
}

static void place_frames(const Job *job) {
  DqSequencer *self = job->self;
  for (gint64 i = 0; i <= job->high - job->low; i++) {
    const __auto_type entry = job->work->frames[i];
    const DqWide frame = job->base + job->low + i;
    if (entry.segment == NO_SEGMENT)
      continue;
    /* A frame that was skipped opens when a later one has become the newest. */
    for (gint64 later = i; frame > self->window->newest; later++) {
      if (!job->work->frames[later].extends)
        continue;
      self->now = time_of(job, job->work->frames[later].earliest);
      dq_advance(self, NULL, job->base + job->low + later);
    }
    if (entry.earliest != DQ_NO_PACKET)
      dq_window_open(self->window, frame, time_of(job, entry.earliest));
    for (guint k = entry.segment; k != NO_SEGMENT; k = job->work->segments[k].next)
      place_segment(job, &job->work->segments[k]);
  }
}

/* The first packet with the feed's highest counter. */
static guint find_top_packet(const Job *job, const Part *part) {
  const DqTileFeed *summary = part->summary;
  const guint span = summary->high - summary->low;
  const guint before =
      job->self->by_frame ? MIN(part->high.within / unit_of(job->self->layout), span) : 0;
  return dq_cells_find_earliest(job->tile.packets + summary->cell + span - before, before + 1);
}

static void move_feeds_on(const Job *job) {
  DqSequencer *self = job->self;
  const DqLayout *layout = self->layout;
  guint top_packet = 0;
  for (guint i = 0; i < job->tile.head->feeds; i++) {
    const Part *part = &job->work->parts[i];
    DqFeed *feed = part->feed;
    DqLane *lane = &self->lanes[feed->lane];
    const gint64 rise = find_rise(job, part);
    const DqWide high = slot_of(job, part->high),
                 phase = part->at.phase + part->summary->last_phase;
    feed->front = MAX(feed->front, high);
    if (self->has_grid)
      feed->phase = self->time_step.step ? (DqWide)(guint64)phase : phase;
    if (self->by_bytes) {
      const guint64 end = part->high.within + unit_of(layout);
      lane->end_byte =
          MAX(lane->end_byte, (job->base + part->high.frame) * layout->lane_size +
                                  (self->by_frame ? MIN(end, layout->lane_size) : end));
    }
    const DqWide lead = part->at.counter + rise - self->top.unwrapped;
    const guint packet =
        lead > 0 || (lead == 0 && top_packet) ? find_top_packet(job, part) : DQ_TILE;
    if (lead > 0 || packet < top_packet) {
      self->top = (DqCounter){.wrapped = dq_wrap(part->first.counter + rise, self->modulus),
                              .unwrapped = part->at.counter + rise};
      self->top_time = dq_host_time(self, time_of(job, top_packet = packet));
    }
  }
}

const DqPlan *dq_sequencer_plan(const DqSequencer *self) {
  return &self->plan;
}

gboolean dq_sequencer_take_tile(DqSequencer *self, const DqSummarized *given) {
  const DqTileHead *head = given->tile.head;
  if (!self->is_running || self->probations.length || self->early->len || self->lacks_step ||
      self->window->awaits_input || self->window->builder->status != DQ_OK)
    return FALSE;
  self->tile_work = self->tile_work ? self->tile_work : g_new(DqTileWork, 1);
  self->tiles++;
  Job job = {.self = self,
             .given = given,
             .tile = given->tile,
             .work = self->tile_work,
             .base = self->window->next,
             .low = G_MAXINT64,
             .high = G_MININT64,
             .needs_last_values = needs_last_values(self->rules)};
  if (!prepare(&job))
    return FALSE;
  /* A feed with packets still to come counts as current, whichever of them was its last. */
  for (guint i = 0; i < head->feeds; i++)
    job.work->parts[i].feed->time =
        job.work->parts[i].first.time +
        (given->tile.feeds[i].last_time - given->tile.feeds[i].first_time);
  place_frames(&job);
  dq_builder_end_tile(self->window->builder);
  move_feeds_on(&job);
  self->now = self->time = time_of(&job, head->end - 1);
  self->packets += head->count;
  self->placed += head->count;
  return TRUE;
}
