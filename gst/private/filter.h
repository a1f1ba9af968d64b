/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The base of elements that take packets or frames in, and give buffers out at a pace of their own.
 *
 * Its virtual functions are called one at a time, under the filter's lock once the element runs. A
 * flush stops and starts the subclass, and keeps the counters. */
#pragma once

#include "base/waker.h"
#include "data/burst.h"
#include "private/output.h"
#include "private/properties.h"

#define GST_DAQIRI_MAX_INPUTS 1024

/* A sink pad. `sink` is input 0, and so is `sink_0`. */
typedef struct {
  GstPad parent;
  guint number;
  /* With the filter's lock. */
  gboolean is_known; /* The subclass has been told of it. */
  gboolean has_ended;
  int is_flushing;  /* Atomic. */
  gboolean is_full; /* Its thread waits. This is also with the lock of the filter's @room. */
  gint64 epoch;
  gpointer own; /* The subclass's, on the input's thread. It lasts as long as the pad. */
  GDestroyNotify free_own;
} GstDaqiriInput;

typedef struct {
  GstElement parent;
  GstPad *sinkpad, *srcpad;
  GstDaqiriStats stats;
  DqWaker waker;
  GstDaqiriOutput output;

  /* The GPU that will read the packets, or NULL. The subclass sets it, with the object lock. */
  DqGpu *gpu;
  /* For process(): the input of its burst, and whether that came with DISCONT. */
  GstDaqiriInput *input;
  gboolean follows_gap;

  /* The rest is the base's own. */
  GRecMutex lock;
  gboolean started, broken, has_sent_eos;
  GPtrArray *inputs; /* Of GstDaqiriInput: those that are linked. */
  int has_new_links; /* Atomic. */
  /* The inputs whose stream start, segments and other sticky events go downstream, or NULL. */
  GstDaqiriInput *leaders[3];
  int flushing; /* Atomic: how many inputs are. */
  struct {
    GMutex lock;
    GCond cond;
  } room;
  GstDaqiriChanges changes;
  GstDaqiriTimer timer;
  gint64 deadline;
  int is_poked; /* Atomic. */
  gboolean timed;
  guint timed_input; /* The lowest that has given a PTS. */
  gint64 pts_offset; /* A PTS is a packet's time plus this, if the input is @timed. */
} GstDaqiriFilter;

typedef struct {
  GstElementClass parent;
  const char *const *counters;
  DqStatus (*process)(GstDaqiriFilter *filter, DqBurst *burst, GError **error);
  /* In place of that, for a class that takes frames. It borrows @buffer. */
  DqStatus (*process_buffer)(GstDaqiriFilter *filter, GstBuffer *buffer, GError **error);

  /* Optional. */
  /* Called before process() on the input's thread, and without the lock, so it must not touch the
   * element. @burst is NULL for a buffer that is no burst yet. */
  void (*prepare)(GstDaqiriInput *input, const DqBurst *burst);
  gboolean (*start)(GstDaqiriFilter *filter, GError **error);
  void (*stop)(GstDaqiriFilter *filter);
  /* Called before each serialized event. It passes on what it holds only to make a larger batch, or
   * with @end all that it holds. */
  DqStatus (*drain)(GstDaqiriFilter *filter, gboolean end, GError **error);
  /* The deadline has passed. */
  DqStatus (*expire)(GstDaqiriFilter *filter, GError **error);
  /* Downstream has refused @buffer, and wants other caps. It sets them, and fits @buffer to them.
   * @buffer is NULL for a list. */
  void (*renegotiate)(GstDaqiriFilter *filter, GstBuffer *buffer);
  /* The last input has reached end of stream, and drain() has been called. */
  void (*conclude)(GstDaqiriFilter *filter);

  /* For a class with request pads. It is told of each linked input before any data comes, and of
   * each that ends before the last. The thread of a full input waits until it is no longer. */
  void (*add_input)(GstDaqiriFilter *filter, GstDaqiriInput *input);
  DqStatus (*end_input)(GstDaqiriFilter *filter, guint input, GError **error);
  gboolean (*is_full)(GstDaqiriFilter *filter, guint input);
} GstDaqiriFilterClass;

GType gst_daqiri_filter_get_type(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstDaqiriFilter, gst_object_unref)

/* Gives the class the request pads sink_%u. */
void gst_daqiri_filter_allow_inputs(GstDaqiriFilterClass *klass);
/* The numbers of the linked inputs, as guint, or NULL for links that cannot be. On any thread. */
GArray *gst_daqiri_filter_list_inputs(GstDaqiriFilter *filter, GError **error);

/* Has expire() called soon, whatever the deadline. On any thread. */
void gst_daqiri_filter_poke(GstDaqiriFilter *filter);

/* The rest are for the virtual functions. */

/* The time on the clock of the element's timeouts. */
static inline gint64 gst_daqiri_filter_now(const GstDaqiriFilter *filter) {
  return gst_daqiri_timer_now(&filter->timer);
}
/* Has expire() called at that time. DQ_NEVER cancels the call. */
void gst_daqiri_filter_set_deadline(GstDaqiriFilter *filter, gint64 deadline);
/* Gives @buffer the PTS of a packet's @time, and never one below the last. */
void gst_daqiri_filter_stamp(GstDaqiriFilter *filter, GstBuffer *buffer, gint64 time);
