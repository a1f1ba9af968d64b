/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* filesrc-gds: replays a recording as frames, or a file of equal packets as bursts.
 *
 *   gst-launch-1.0 filesrc-gds location=run.npy memory=device ! fakesink
 *   gst-launch-1.0 filesrc-gds location='run.*.npy' ! fakesink
 *   gst-launch-1.0 filesrc-gds location=sample.vdif packet-size=5032 \
 *     ! cudareorder payload-offset=32 packets-per-frame=8 ! fakesink
 */
#include "elements.h"

#include "base/lock.h"
#include "base/log.h"
#include "private/downstream.h"
#include "record/loop.h"
#include "record/replay.h"
#include "reorder/layout.h"

#define NO_FRAME G_MAXUINT64

struct _GstFileSrcGds {
  GstDaqiriSource parent;
  DqReplaySettings settings;
  guint loops;

  GMutex lock; /* Keeps @replay alive for queries. */
  DqReplay *replay;
  guint64 next;   /* The number of the frame to read next. */
  guint64 wanted; /* The frame that a seek by number asks for, or NO_FRAME. */
  gboolean has_jumped, is_reconfigured;
  DqLoop loop;

  GstCaps *recorded, *caps; /* As they were recorded, and as downstream gets them. */
  const char *recorded_text;
};
G_DEFINE_TYPE(GstFileSrcGds, gst_file_src_gds, gst_daqiri_source_get_type())

static void set_replay(GstFileSrcGds *self, DqReplay *replay) {
  DQ_LOCK(&self->lock);
  g_clear_pointer(&self->replay, dq_replay_free);
  self->replay = replay;
}

static gboolean check(GstElement *element, GError **error) {
  const GstFileSrcGds *self = GST_FILE_SRC_GDS(element);
  if (self->loops != 1 && self->settings.packet_size)
    return dq_refuse(error,
                     "loops=%u is for frames, because the counters in packets would not go on. "
                     "Leave packet-size or loops out.",
                     self->loops);
  return dq_replay_check(&self->settings, error);
}

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  self->wanted = NO_FRAME;
  self->recorded_text = NULL;
  if (!check(GST_ELEMENT(self), error))
    return FALSE;
  set_replay(self,
             dq_replay_new(&self->settings, memory, &source->stats.report, &source->waker, error));
  return self->replay != NULL;
}

static void stop(GstDaqiriSource *source) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  set_replay(self, NULL);
  gst_clear_caps(&self->recorded);
  gst_clear_caps(&self->caps);
}

static GstCaps *describe(GstFileSrcGds *self, const DqRecord *record) {
  if (record->caps && record->caps == self->recorded_text)
    return gst_caps_ref(self->recorded);
  self->recorded_text = record->caps;
  GstCaps *caps = record->caps         ? gst_daqiri_caps_parse(record->caps)
                  : record->frame.type ? gst_daqiri_caps_new_frames(record->frame.type)
                                       : NULL;
  return caps ? caps
              : gst_caps_new_empty_simple(self->settings.packet_size ? GST_DAQIRI_BURST_CAPS
                                                                     : "application/octet-stream");
}

/* Downstream gets the recorded caps if it takes them. @size is that of a frame. */
static gboolean choose_caps(GstFileSrcGds *self, gsize size, GError **error) {
  GstPad *pad = GST_BASE_SRC_PAD(self);
  GstCaps *recorded = self->recorded;
  DqFrameType type;
  gst_clear_caps(&self->caps);
  g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(pad, NULL);
  const gboolean is_frame = gst_daqiri_caps_read(recorded, size, &type, NULL);
  if (!is_frame &&
      gst_structure_has_name(gst_caps_get_structure(recorded, 0), GST_DAQIRI_FRAME_CAPS))
    return gst_daqiri_caps_read(recorded, size, &type, error);
  const gboolean is_kept = !is_frame || gst_caps_can_intersect(recorded, wanted);
  self->caps = is_kept ? gst_caps_ref(recorded) : gst_daqiri_media_negotiate(pad, &type, error);
  if (!self->caps)
    return FALSE;
  g_autofree char *text = gst_caps_to_string(self->caps);
  dq_log_info(&self->parent.stats.report, "Giving %s, because %s", text,
              !is_frame ? "the data has no other description"
              : is_kept ? "downstream takes the recorded caps"
                        : "downstream refuses the recorded caps");
  return TRUE;
}

static gboolean update_caps(GstFileSrcGds *self, const DqRecord *record, GError **error) {
  g_autoptr(GstCaps) recorded = describe(self, record);
  const gboolean is_wanted =
      !self->is_reconfigured || gst_daqiri_downstream_agrees(GST_BASE_SRC_PAD(self));
  self->is_reconfigured = FALSE;
  if (self->caps && is_wanted && gst_caps_is_strictly_equal(recorded, self->recorded))
    return TRUE;
  gst_caps_replace(&self->recorded, recorded);
  return choose_caps(self, record->frame.size, error);
}

/* The caps are set for each buffer, because a flush may have kept them from downstream. */
static gboolean apply_caps(GstFileSrcGds *self, GstBuffer *buffer, GstClockTime duration,
                           GError **error) {
  gst_base_src_set_caps(GST_BASE_SRC(self), self->caps);
  if (!gst_daqiri_media_mark(buffer, self->caps, error))
    return FALSE;
  if (!GST_BUFFER_DURATION_IS_VALID(buffer))
    GST_BUFFER_DURATION(buffer) = duration;
  return TRUE;
}

static gboolean renegotiate(GstDaqiriSource *source, GstBuffer *buffer, GError **error) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  return choose_caps(self, gst_buffer_get_size(buffer), error) &&
         apply_caps(self, buffer, GST_BUFFER_DURATION(buffer), error);
}

static DqStatus next(GstDaqiriSource *source, GstBuffer **buffer, GError **error) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  DqFrameIndex *frames = dq_replay_frame_index(self->replay);
  DqRecord record;
  if (self->next == frames->count && !frames->failure && self->loop.turn + 1 != self->loops &&
      self->loop.has_frames) {
    self->loop.turn++;
    self->next = 0;
  }
  if (dq_waker_is_raised(&source->waker, DQ_WAKE_FINISH) ||
      (self->next < frames->count &&
       (guint64)frames->find_pts(frames, self->next) >= GST_BASE_SRC(self)->segment.stop))
    return DQ_END;
  const DqStatus status = dq_replay_read(self->replay, self->next, &record, error);
  if (status != DQ_OK)
    return status == DQ_INTERRUPTED && dq_waker_is_raised(&source->waker, DQ_WAKE_FINISH) ? DQ_END
                                                                                          : status;
  dq_loop_shift(&self->loop, &record, self->next == 0, frames->end_pts);
  if (record.frame.info)
    record.frame.info->discont |= self->has_jumped;
  const gboolean has_caps = update_caps(self, &record, error);
  g_autoptr(GstBuffer) made = record.burst ? gst_daqiri_buffer_new_burst(record.burst)
                                           : gst_daqiri_buffer_new_frame(&record.frame);
  const GstClockTime duration =
      record.duration ? (GstClockTime)record.duration : GST_CLOCK_TIME_NONE;
  if (!has_caps || !apply_caps(self, made, duration, error))
    return DQ_FAILED;
  GST_BUFFER_PTS(made) = GST_BUFFER_DTS(made) = record.pts;
  self->next++;
  self->has_jumped = FALSE;
  *buffer = g_steal_pointer(&made);
  return DQ_OK;
}

/* The caps depend on the next frame, so they are chosen when that has been read. */
static gboolean negotiate(GstBaseSrc *base) {
  return GST_FILE_SRC_GDS(base)->is_reconfigured = TRUE;
}

static gboolean is_seekable(GstBaseSrc *base) {
  return TRUE;
}

/* Frames can share a PTS, so the number of a seek by number is kept. */
static gboolean prepare_seek(GstBaseSrc *base, GstEvent *seek, GstSegment *segment) {
  GstFormat format;
  GstSeekType type;
  gint64 start;
  gst_event_parse_seek(seek, NULL, &format, NULL, &type, &start, NULL, NULL);
  if (format != GST_FORMAT_DEFAULT ||
      !GST_BASE_SRC_CLASS(gst_file_src_gds_parent_class)->prepare_seek_segment(base, seek, segment))
    return FALSE;
  GST_FILE_SRC_GDS(base)->wanted = type == GST_SEEK_TYPE_SET ? (guint64)start : NO_FRAME;
  return TRUE;
}

/* The segment begins with a frame, so that no sink waits for the first or clips it. */
static gboolean seek(GstBaseSrc *base, GstSegment *segment) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(base);
  DqFrameIndex *frames = dq_replay_frame_index(self->replay);
  const guint64 wanted = self->wanted, before = self->next;
  self->wanted = NO_FRAME;
  self->loop = (DqLoop){0};
  dq_waker_lower(&self->parent.waker, DQ_WAKE_FINISH);
  self->next =
      wanted == NO_FRAME ? dq_replay_find(self->replay, (gint64)segment->position) : wanted;
  self->has_jumped = self->caps && self->next != before;
  if (self->next < frames->count)
    segment->start = segment->position =
        MIN((guint64)frames->find_pts(frames, self->next), segment->stop);
  segment->time = segment->start;
  segment->duration = frames->end_pts;
  return TRUE;
}

static gboolean convert(GstFileSrcGds *self, GstQuery *query) {
  DqFrameIndex *frames = dq_replay_frame_index(self->replay);
  GstFormat from, to;
  gint64 value, result;
  gst_query_parse_convert(query, &from, &value, &to, NULL);
  if (from == GST_FORMAT_DEFAULT && to == GST_FORMAT_TIME && value >= 0)
    result = (guint64)value < frames->count ? frames->find_pts(frames, value) : frames->end_pts;
  else if (from == GST_FORMAT_TIME && to == GST_FORMAT_DEFAULT && value >= 0)
    result = (gint64)dq_replay_find(self->replay, value);
  else
    return FALSE;
  gst_query_set_convert(query, from, value, to, result);
  return TRUE;
}

static gboolean handle_query(GstBaseSrc *base, GstQuery *query) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(base);
  g_mutex_lock(&self->lock);
  const gboolean is_answered =
      GST_QUERY_TYPE(query) == GST_QUERY_CONVERT && self->replay && convert(self, query);
  g_mutex_unlock(&self->lock);
  return is_answered || GST_BASE_SRC_CLASS(gst_file_src_gds_parent_class)->query(base, query);
}

static guint64 read_progress(GstDaqiriSource *source, gboolean all) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  DQ_LOCK(&self->lock);
  return self->replay ? dq_replay_progress(self->replay, all) : 0;
}

static void finalize(GObject *object) {
  g_mutex_clear(&GST_FILE_SRC_GDS(object)->lock);
  G_OBJECT_CLASS(gst_file_src_gds_parent_class)->finalize(object);
}

static gboolean is_replayable(const DqFileFormat *format) {
  return format->list_frames != NULL;
}

#define AT(member) klass, offsetof(GstFileSrcGds, settings.member)

static void gst_file_src_gds_class_init(GstFileSrcGdsClass *klass) {
  GstDaqiriSourceClass *source = &klass->parent_class;
  GstBaseSrcClass *base = GST_BASE_SRC_CLASS(klass);
  source->counters = dq_replay_counters;
  source->start = start;
  source->stop = stop;
  source->next = next;
  source->renegotiate = renegotiate;
  source->read_progress = read_progress;
  base->negotiate = negotiate;
  base->is_seekable = is_seekable;
  base->prepare_seek_segment = prepare_seek;
  base->do_seek = seek;
  base->query = handle_query;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  gst_daqiri_set_check(klass, check);
  gst_daqiri_add_string(
      AT(location), "location", NULL,
      "The recording to read, or a pattern such as run.*.npy for several files as one stream");
  gst_daqiri_add_recording_format(AT(format), "GstFileSrcGdsFormat", is_replayable);
  gst_daqiri_add_string(AT(dataset), "dataset", NULL,
                        "In an HDF5 file: the dataset to read, without any index (empty: find it)");
  gst_daqiri_add_uint(AT(packet_size), "packet-size", 0,
                      "Read the file as packets of so many bytes (0: as frames)");
  gst_daqiri_add_uint(AT(burst_size), "burst-size", 1024, "The most packets in a buffer");
  gst_daqiri_add_uint64(AT(frame_samples), "frame-samples", 65536,
                        "Samples a frame, for other people's SigMF and arrays of one axis");
  gst_daqiri_add_uint(
      klass, offsetof(GstFileSrcGds, loops), "loops", 1,
      "Play the frames so many times, with indices and times that go on (0: no end)");
  gst_daqiri_set_range(klass, "packet-size", 0, DQ_MAX_PAYLOAD);
  gst_daqiri_set_range(klass, "burst-size", 1, DQ_MAX_BURST);
  gst_daqiri_set_range(klass, "frame-samples", 1, DQ_GIB);
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, "ANY");
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Player", "Source/File",
      "Replays a recording with its caps, times and masks, into host or GPU memory", AUTHOR);
}

static void gst_file_src_gds_init(GstFileSrcGds *self) {
  g_mutex_init(&self->lock);
  self->settings.read_type = gst_daqiri_caps_read_text;
}
