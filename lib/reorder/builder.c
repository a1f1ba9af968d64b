/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/builder.h"

#include "base/clock.h"

#include <unistd.h>

/* Downstream may keep this much, or a window and four frames if that is more. */
#define FRAME_BUDGET (256 * DQ_MIB)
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
  builder->finished = g_array_new(FALSE, FALSE, sizeof(DqFrame));
  g_array_set_clear_func(builder->finished, (GDestroyNotify)dq_frame_clear);
  dq_report_label(builder->report, "memory", dq_memory_name(memory.kind));
  builder->next_hole_warning = MAX(HOLE_WARNING_SIZE, HOLE_WARNING_FACTOR * layout->frame_size);
  check_window(builder, window);
}

void dq_builder_clear(DqBuilder *builder) {
  g_array_unref(builder->finished);
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++)
    g_free(builder->moves[kind]);
  dq_pool_unref(builder->frames);
}

void dq_builder_widen(DqBuilder *builder, guint frames) {
  dq_pool_raise_limit(builder->frames, builder->frame_limit + frames);
}

static void deliver(DqBuilder *builder, DqFrame *frame, DqFence *ready) {
  if (frame->info->missing && builder->drop_incomplete) {
    builder->discont = TRUE;
    return;
  }
  frame->info->discont |= builder->discont;
  builder->discont = FALSE;
  frame->ready = dq_fence_ref(ready);
  dq_report_add(builder->report, DQ_REORDER_FRAMES, 1);
  const guint packets = frame->info->slots - frame->info->missing;
  builder->undelivered += builder->deliver(frame, builder->user_data) ? 0 : packets;
  *frame = (DqFrame){0};
}

void dq_builder_flush(DqBuilder *builder) {
  DqBackend *backend = builder->backend;
  GArray *finished = builder->finished;
  for (guint kind = 0; kind < DQ_SLOT_KINDS; kind++) {
    if (builder->counts[kind] && builder->status == DQ_OK)
      backend->move(backend, builder->moves[kind], builder->counts[kind],
                    builder->layout->in_size[kind]);
    builder->counts[kind] = 0;
  }
  g_autoptr(DqFence) ready =
      backend->stream && finished->len ? dq_stream_record_event(backend->stream) : NULL;
  if (builder->status == DQ_OK && backend->stream &&
      !dq_stream_check(backend->stream, &builder->error))
    builder->status = DQ_FAILED;
  if (builder->status != DQ_OK)
    builder->undelivered = dq_builder_finished_packets(builder);
  for (guint i = 0; i < finished->len && builder->status == DQ_OK; i++)
    deliver(builder, &g_array_index(finished, DqFrame, i), ready);
  g_array_set_size(finished, 0);
}

guint64 dq_builder_finished_packets(const DqBuilder *builder) {
  guint64 packets = builder->undelivered;
  for (guint i = 0; i < builder->finished->len; i++) {
    const DqFrameInfo *info = g_array_index(builder->finished, DqFrame, i).info;
    packets += info->slots - info->missing;
  }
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

void dq_builder_open(DqBuilder *builder, DqFrame *frame) {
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

static void fill_holes(DqBuilder *builder, DqFrame *frame) {
  const DqLayout *layout = builder->layout;
  const guint fast = layout->planar ? layout->places : layout->lanes;
  if (!frame->data)
    dq_builder_open(builder, frame);
  for (guint slot = 0, count; frame->data && (count = dq_frame_info_next_hole(frame->info, &slot));)
    for (; count > 0; count--, slot++)
      dq_builder_move(builder, frame, layout->planar ? slot % fast : slot / fast,
                      layout->planar ? slot / fast : slot % fast, NULL);
}

/* Two packets can make max-gap frames of zeros, long after the one warning about loss. */
static void warn_if_mostly_holes(DqBuilder *builder, const DqFrameInfo *info) {
  const gint64 excess = 2 * (gint64)info->missing - info->slots;
  const gint64 slot_size = (gint64)builder->layout->out_size[DQ_SLOT_FULL];
  builder->excess_holes = MAX(builder->excess_holes + excess * slot_size, 0);
  if ((guint64)builder->excess_holes < builder->next_hole_warning)
    return;
  dq_report_notice(builder->report, DQ_NOTICE_WARNING,
                   "The frames up to %lu are mostly holes: they have %lu MiB more of zeros than of "
                   "data. Check sequence and sequence-step, leave other senders out with match or "
                   "flows, lower max-gap, or set incomplete=drop.",
                   info->index, builder->next_hole_warning / DQ_MIB);
  builder->next_hole_warning *= HOLE_WARNING_FACTOR;
}

void dq_builder_skip(DqBuilder *builder, DqFrame *frame) {
  builder->skipped_discont |= frame->info->discont;
  dq_frame_clear(frame);
}

void dq_builder_finish(DqBuilder *builder, DqFrame *frame) {
  DqFrameInfo *info = frame->info;
  /* Filling a long gap can take hours without a single wait, so a stop is looked for here. */
  if (!frame->data && builder->status == DQ_OK && builder->waker &&
      dq_waker_is_raised(builder->waker, DQ_WAKE_UNLOCK))
    builder->status = DQ_INTERRUPTED;
  if (!builder->drop_incomplete && !builder->is_sparse && builder->status == DQ_OK)
    warn_if_mostly_holes(builder, info);
  if (info->missing && !builder->drop_incomplete)
    fill_holes(builder, frame);
  info->discont |= builder->skipped_discont;
  builder->skipped_discont = FALSE;
  /* A dropped frame waits too: moves into it may not be queued yet. */
  if (frame->data)
    g_array_append_val(builder->finished, *frame);
  else if (builder->finished->len)
    dq_builder_flush(builder);
  if (!frame->data) {
    builder->discont = TRUE;
    dq_frame_clear(frame);
  }
  *frame = (DqFrame){0};
}
