/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/builder.h"

#include "base/clock.h"

#include <unistd.h>

/* Downstream may keep this much, or a window and four frames if that is more. */
#define FRAME_BUDGET (256 * DQ_MIB)
/* A shorter row on the host costs less as single moves. */
#define LEAST_ROW 48
/* The CPU moves the packets of longer rows in the order of their arrival, unless they are small. */
#define LEAST_SORTED_ROW 8
#define LEAST_SORTED_SIZE 256
#define TIMEOUT (500 * DQ_MILLISECOND)
/* Holes are reported once they outweigh the data by this and by so many frames, and again at each
 * such multiple. */
#define HOLE_WARNING_SIZE (256 * DQ_MIB)
#define HOLE_WARNING_FACTOR 4

/* Frames take memory only as they open, so too large a window gets the process killed later. */
static void check_window(const DqBuilder *builder, guint window) {
  const guint64 needed = (guint64)window * builder->layout->frame_size;
  const guint64 installed = (guint64)sysconf(_SC_PHYS_PAGES) * getpagesize();
  if (builder->backend->memory.kind != DQ_MEMORY_DEVICE && needed > installed)
    dq_report_notice(builder->report, DQ_NOTICE_WARNING,
                     "With loss, window=%u can keep %lu MiB of frames open, and this machine has "
                     "%lu MiB. Lower it, or use smaller frames.",
                     window, needed / DQ_MIB, installed / DQ_MIB);
}

void dq_builder_init(DqBuilder *builder, guint window) {
  const DqLayout *layout = builder->layout;
  DqMemory memory = builder->backend->memory;
  builder->frame_limit = MAX(FRAME_BUDGET / MAX(layout->frame_size, 1024), 2 * window + 4);
  builder->backend->frame_size = layout->frame_size;
  builder->frames = dq_pool_new(memory, layout->frame_size, builder->frame_limit);
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++)
    builder->moves[kind] = g_new(DqMove, builder->backend->batch);
  DqFrameType type = dq_layout_type(layout, builder->format);
  const guint usual = layout->in_size[DQ_SLOT_FULL];
  builder->type = g_atomic_rc_box_dup(sizeof type, &type);
  builder->has_fine_mask = FALSE;
  builder->tile_moves =
      !builder->backend->stream && usual >= LEAST_SORTED_SIZE ? g_new0(DqMove, DQ_TILE) : NULL;
  builder->pieces =
      (DqPieces){.group = layout->group, .out_group = layout->out_group, .usual = usual};
  builder->raw_pieces = (DqPieces){.group = 1, .out_group = 1, .usual = usual};
  if (layout->by_bytes && builder->format->conversion.output != DQ_OUTPUT_SAME)
    builder->raw_frames = dq_pool_new(memory, layout->lane_size * layout->lanes, G_MAXUINT);
  builder->finished = g_array_new(FALSE, FALSE, sizeof(DqDraft));
  g_array_set_clear_func(builder->finished, (GDestroyNotify)dq_draft_clear);
  dq_report_label(builder->report, "memory", dq_memory_name(memory.kind));
  builder->next_hole_warning = MAX(HOLE_WARNING_SIZE, HOLE_WARNING_FACTOR * layout->frame_size);
  check_window(builder, window);
}

void dq_builder_clear(DqBuilder *builder) {
  g_array_unref(builder->finished);
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++)
    g_free(builder->moves[kind]);
  g_free(builder->tile_moves);
  dq_pieces_clear(&builder->pieces);
  dq_pieces_clear(&builder->raw_pieces);
  g_clear_pointer(&builder->type, g_atomic_rc_box_release);
  g_clear_pointer(&builder->raw_frames, dq_pool_unref);
  dq_pool_unref(builder->frames);
}

void dq_builder_widen(DqBuilder *builder, guint frames) {
  dq_pool_raise_limit(builder->frames, builder->frame_limit + frames);
}

static void deliver(DqBuilder *builder, DqDraft *draft, DqFence *ready) {
  DqFrame frame = dq_frame_steal(&draft->frame);
  if (draft->is_incomplete && builder->drop_incomplete) {
    builder->discont = TRUE;
    dq_frame_clear(&frame);
    return;
  }
  frame.info->discont |= builder->discont;
  builder->discont = FALSE;
  frame.ready = dq_fence_ref(ready);
  builder->deliver(&frame, draft->packets, builder->user_data);
}

/* The CPU reads packets fastest in the order in which they lie, which is that of their arrival. */
void dq_builder_end_tile(DqBuilder *builder) {
  DqBackend *backend = builder->backend;
  DqMove *moves = builder->tile_moves;
  const guint count = builder->tile_count;
  guint end = 0;
  while (end < count && moves[end].to)
    end++;
  for (guint found = end; found < count; end++)
    if (moves[end].to)
      moves[found++] = moves[end];
  for (guint done = 0; done < count && builder->status == DQ_OK; done += backend->batch)
    backend->move(backend, moves + done, MIN(count - done, backend->batch),
                  builder->layout->in_size[DQ_SLOT_FULL]);
  if (end)
    memset(moves, 0, end * sizeof *moves);
  builder->tile_count = 0;
}

void dq_builder_flush(DqBuilder *builder) {
  DqBackend *backend = builder->backend;
  GArray *finished = builder->finished;
  dq_builder_end_tile(builder);
  if (backend->launch_rows)
    backend->launch_rows(backend);
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++) {
    if (builder->counts[kind] && builder->status == DQ_OK)
      backend->move(backend, builder->moves[kind], builder->counts[kind],
                    builder->layout->in_size[kind]);
    builder->counts[kind] = 0;
  }
  /* A frame's samples must have gathered before they are converted. */
  dq_pieces_flush(&builder->raw_pieces, backend, builder->status == DQ_OK ? backend->copy : NULL);
  dq_pieces_flush(&builder->pieces, backend, builder->status == DQ_OK ? backend->move : NULL);
  g_autoptr(DqFence) ready =
      backend->stream && finished->len ? dq_stream_record_event(backend->stream) : NULL;
  if (builder->status == DQ_OK && backend->stream &&
      !dq_stream_check(backend->stream, &builder->error))
    builder->status = DQ_FAILED;
  if (builder->status != DQ_OK)
    builder->undelivered = dq_builder_finished_packets(builder);
  for (guint i = 0; i < finished->len && builder->status == DQ_OK; i++)
    deliver(builder, &g_array_index(finished, DqDraft, i), ready);
  g_array_set_size(finished, 0);
}

guint64 dq_builder_finished_packets(const DqBuilder *builder) {
  guint64 packets = builder->undelivered;
  for (guint i = 0; i < builder->finished->len; i++)
    packets += g_array_index(builder->finished, DqDraft, i).packets;
  return packets;
}

static DqStatus acquire(DqBuilder *builder, gint64 deadline, DqFrame *frame) {
  DqBlock *block;
  if (builder->status != DQ_OK)
    return builder->status;
  const DqStatus status =
      dq_pool_acquire(builder->frames, builder->waker, deadline, &block, &builder->error);
  if (status == DQ_OK)
    dq_frame_set_block(frame, block, block->data);
  return status;
}

void dq_builder_open(DqBuilder *builder, DqDraft *draft) {
  DqFrame *frame = &draft->frame;
  /* A long gap finishes many frames, and they must not all wait for the burst's end. */
  if (builder->finished->len * builder->layout->frame_size >= FRAME_BUDGET / 4)
    dq_builder_flush(builder);
  DqStatus status = acquire(builder, 0, frame);
  if (status == DQ_AGAIN) {
    dq_builder_flush(builder);
    status = acquire(builder, builder->warned ? DQ_NEVER : dq_now() + TIMEOUT, frame);
  }
  if (status == DQ_AGAIN) {
    builder->warned = TRUE;
    dq_report_notice(builder->report, DQ_NOTICE_WARNING,
                     "Downstream holds every frame, so no packet is taken until it lets go. "
                     "Release buffers sooner, or limit queues and appsinks.");
    status = acquire(builder, DQ_NEVER, frame);
  }
  builder->status = status;
  frame->size = builder->layout->frame_size;
}

static void add_pieces(DqBuilder *builder, DqPieces *pieces, DqMove move, guint64 size) {
  while (size && builder->status == DQ_OK) {
    const guint64 done = dq_pieces_add(pieces, move, size);
    size -= done;
    move.from = move.from ? move.from + done : NULL;
    move.to += size ? done / pieces->group * pieces->out_group : 0;
    if (pieces->count == builder->backend->batch)
      dq_builder_flush(builder);
  }
}

void dq_builder_move_bytes(DqBuilder *builder, DqDraft *draft, guint lane, guint64 offset,
                           const guint8 *from, guint size) {
  const DqLayout *layout = builder->layout;
  const DqHole range = {.offset = lane * layout->lane_size + offset, .size = size};
  if (!draft->frame.data || builder->status != DQ_OK)
    return;
  if (range.offset % layout->group == 0 && size % layout->group == 0) {
    guint8 *to = draft->frame.data + range.offset / layout->group * layout->out_group;
    add_pieces(builder, &builder->pieces, (DqMove){.from = from, .to = to}, size);
    return;
  }
  if (!draft->raw) {
    builder->status = dq_pool_acquire(builder->raw_frames, NULL, 0, &draft->raw, &builder->error);
    if (builder->status != DQ_OK)
      return;
    draft->gathered = g_array_new(FALSE, FALSE, sizeof range);
  }
  DqHole *last = draft->gathered->len
                     ? &g_array_index(draft->gathered, DqHole, draft->gathered->len - 1)
                     : NULL;
  if (last && last->offset + last->size == range.offset)
    last->size += size;
  else
    g_array_append_val(draft->gathered, range);
  add_pieces(builder, &builder->raw_pieces,
             (DqMove){.from = from, .to = draft->raw->data + range.offset}, size);
}

static void list_row(DqBuilder *builder, const guint8 *const *from, guint8 *to, guint count) {
  const gsize stride = builder->layout->place_stride;
  const guint batch = builder->backend->batch;
  DqMove *const moves = builder->moves[DQ_SLOT_FULL];
  for (const guint8 *const *const end = from + count; from < end;) {
    gsize listed = builder->counts[DQ_SLOT_FULL];
    for (gsize left = MIN((gsize)(end - from), batch - listed); left > 0;
         left--, from++, to += stride)
      if (*from)
        moves[listed++] = (DqMove){.from = *from, .to = to};
    builder->counts[DQ_SLOT_FULL] = listed;
    if (listed == batch)
      dq_builder_flush(builder);
  }
}

void dq_builder_move_row(DqBuilder *builder, const DqFrame *frame, const DqRow *row, guint filled) {
  const DqLayout *layout = builder->layout;
  DqBackend *backend = builder->backend;
  const guint size = layout->in_size[DQ_SLOT_FULL], count = row->count;
  if (!frame->data || builder->status != DQ_OK)
    return;
  const gsize stride = layout->place_stride;
  const guint8 *const *from = row->samples;
  guint8 *to = frame->data + (layout->by_bytes ? (row->lane * layout->lane_size + row->within) /
                                                     layout->group * layout->out_group
                                               : dq_layout_offset(layout, row->within, row->lane));
  const DqMoveRow moves = {
      .from = from, .to = to, .stride = stride, .count = count, .moves = filled};
  if (row->is_on_device || (backend->add_row && count >= LEAST_ROW)) {
    backend->add_row(backend, moves, row->is_on_device, size);
  } else if (builder->tile_moves && count >= LEAST_SORTED_ROW) {
    builder->tile_count += filled;
    for (guint i = 0; i < count; i++)
      if (from[i])
        builder->tile_moves[row->packets[i]] = (DqMove){.from = from[i], .to = to + i * stride};
  } else if (!backend->move_row || !backend->move_row(backend, &moves, size)) {
    list_row(builder, from, to, count);
  }
}

DqHole dq_builder_move_short(DqBuilder *builder, const DqDraft *draft, guint place,
                             const DqArrival *arrival) {
  const DqLayout *layout = builder->layout;
  const gsize offset = dq_layout_offset(layout, place, arrival->lane);
  const guint64 groups = arrival->size / layout->group, filled = groups * layout->out_group;
  if (draft->frame.data)
    add_pieces(builder, &builder->pieces,
               (DqMove){.from = arrival->data, .to = draft->frame.data + offset},
               groups * layout->group);
  return (DqHole){.offset = offset + filled,
                  .size = layout->out_size[dq_layout_kind(layout, place)] - filled};
}

static void fill_slots(DqBuilder *builder, const DqFrame *frame) {
  const DqLayout *layout = builder->layout;
  const DqFrameInfo *info = frame->info;
  const gboolean is_planar = layout->planar || layout->lanes == 1;
  const guint fast = is_planar ? layout->places : layout->lanes;
  for (guint word = 0; frame->data && word < (info->slots + 63) / 64; word++)
    for (guint64 holes = ~info->mask[word]; holes; holes &= holes - 1) {
      const guint slot = word * 64 + __builtin_ctzl(holes);
      if (slot >= info->slots)
        return;
      const guint slow = slot < fast ? 0 : slot / fast, rest = slot - slow * fast;
      dq_builder_move(builder, frame, is_planar ? rest : slow, is_planar ? slow : rest, NULL);
    }
}

/* Converts the whole samples in the ranges that have gathered. */
static void convert_gathered(DqBuilder *builder, const DqDraft *draft) {
  const guint64 group = builder->layout->group, out_group = builder->layout->out_group;
  dq_holes_sort(draft->gathered);
  const DqHole *range = (const DqHole *)draft->gathered->data, *end = range + draft->gathered->len;
  while (range < end) {
    const guint64 first = (range->offset + group - 1) / group;
    guint64 stop = range->offset;
    for (; range < end && range->offset == stop; range++)
      stop += range->size;
    add_pieces(builder, &builder->pieces,
               (DqMove){.from = draft->raw->data + first * group,
                        .to = draft->frame.data + first * out_group},
               (MAX(stop / group, first) - first) * group);
  }
}

static void fill_bytes(DqBuilder *builder, const DqDraft *draft, const GArray *holes) {
  const guint64 group = builder->layout->group, out_group = builder->layout->out_group;
  if (draft->raw)
    convert_gathered(builder, draft);
  for (guint i = 0; draft->frame.data && i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    add_pieces(builder, &builder->pieces, (DqMove){.to = draft->frame.data + hole.offset},
               hole.size / out_group * group);
  }
}

/* Makes the mask's slots divide @size output bytes, unless they would become too many. */
static void refine_mask(DqBuilder *builder, guint64 size) {
  const DqLayout *layout = builder->layout;
  DqFrameType type = *builder->type;
  const guint64 lane_size = layout->frame_size / layout->lanes;
  guint64 slot_size = dq_common_factor(dq_common_factor(type.slot_size, size), lane_size);
  if (layout->by_bytes && !builder->has_fine_mask)
    slot_size = MAX(slot_size, layout->frame_size / DQ_MAX_FINE_SLOTS + 1);
  else if (size % type.slot_size == 0 || layout->frame_size / slot_size > DQ_MAX_FINE_SLOTS)
    return;
  type.slot_size = slot_size;
  type.slots = (lane_size + slot_size - 1) / slot_size * layout->lanes;
  type.run_size = layout->planar || layout->lanes == 1 ? 0 : layout->out_size[DQ_SLOT_FULL];
  g_atomic_rc_box_release(builder->type);
  builder->type = g_atomic_rc_box_dup(sizeof type, &type);
  builder->has_fine_mask = TRUE;
}

void dq_builder_refine_mask(DqBuilder *builder, guint64 size) {
  const DqLayout *layout = builder->layout;
  refine_mask(builder, (size % layout->group ? 1 : size / layout->group) * layout->out_group);
}

static void make_mask(DqBuilder *builder, DqFrame *frame, const GArray *holes) {
  const DqHole *list = (const DqHole *)holes->data;
  for (guint i = 0; i < holes->len; i++)
    if (list[i].offset % builder->type->slot_size || list[i].size % builder->type->slot_size)
      refine_mask(builder, dq_common_factor(list[i].offset, list[i].size));
  DqFrameInfo *info = dq_frame_info_new_like(frame->info, builder->type->slots);
  g_atomic_rc_box_release(frame->info);
  frame->info = info;
  frame->type = g_atomic_rc_box_acquire(builder->type);
  dq_frame_info_set_all(info);
  dq_validity_mark(frame, list, holes->len);
}

/* Two packets can make max-gap frames of zeros, long after the one warning about loss. */
static void warn_if_mostly_holes(DqBuilder *builder, const DqFrameInfo *info) {
  const gint64 excess = 2 * (gint64)info->missing - info->slots;
  builder->excess_holes = MAX(builder->excess_holes + excess * builder->type->slot_size, 0);
  if ((guint64)builder->excess_holes < builder->next_hole_warning)
    return;
  dq_report_notice(builder->report, DQ_NOTICE_WARNING,
                   "The frames up to %lu are mostly holes: they have %lu MiB more of zeros than of "
                   "data. Check sequence and sequence-step, leave other senders out with match or "
                   "flows, lower max-gap, or set incomplete=drop.",
                   info->index, builder->next_hole_warning / DQ_MIB);
  builder->next_hole_warning *= HOLE_WARNING_FACTOR;
}

void dq_builder_skip(DqBuilder *builder, DqDraft *draft) {
  builder->skipped_discont |= draft->frame.info->discont;
  dq_draft_clear(draft);
}

static void fill(DqBuilder *builder, DqDraft *draft, const GArray *holes) {
  if (!draft->frame.data)
    dq_builder_open(builder, draft);
  if (holes)
    fill_bytes(builder, draft, holes);
  else if (draft->frame.info->missing)
    fill_slots(builder, &draft->frame);
}

void dq_builder_finish(DqBuilder *builder, DqDraft *draft, const GArray *holes) {
  DqFrame *frame = &draft->frame;
  /* Filling a long gap can take hours without a single wait, so a stop is looked for here. */
  if (!frame->data && builder->status == DQ_OK && builder->waker &&
      dq_waker_is_raised(builder->waker, DQ_WAKE_UNLOCK))
    builder->status = DQ_INTERRUPTED;
  if (holes)
    make_mask(builder, frame, holes);
  else
    frame->type = g_atomic_rc_box_acquire(builder->type);
  if (!builder->drop_incomplete && !builder->is_sparse && builder->status == DQ_OK &&
      (draft->is_incomplete || !holes))
    warn_if_mostly_holes(builder, frame->info);
  if (!draft->is_incomplete || !builder->drop_incomplete)
    fill(builder, draft, holes);
  frame->info->discont |= builder->skipped_discont;
  builder->skipped_discont = FALSE;
  /* A dropped frame waits too: moves into it may not be queued yet. */
  if (frame->data)
    g_array_append_val(builder->finished, *draft);
  else if (builder->finished->len)
    dq_builder_flush(builder);
  if (!frame->data) {
    builder->discont = TRUE;
    dq_draft_clear(draft);
  }
  *draft = (DqDraft){0};
  if (++builder->finished_frames != builder->most_frames)
    return;
  dq_builder_flush(builder);
  builder->status = builder->status == DQ_OK ? DQ_END : builder->status;
}
