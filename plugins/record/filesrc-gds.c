/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* filesrc-gds: replays a recording as frames, or a file of equal packets as bursts.
 *
 *   gst-launch-1.0 filesrc-gds location=run.npy memory=device ! fakesink
 *   gst-launch-1.0 filesrc-gds location=sample.vdif packet-size=5032 \
 *     ! cudareorder payload-offset=32 packets-per-frame=8 ! fakesink
 */
#include "elements.h"

#include "base/lock.h"
#include "private/downstream.h"
#include "record/replay.h"

#define NO_FRAME G_MAXUINT64

struct _GstFileSrcGds {
  GstDaqiriSource parent;
  DqReplaySettings settings;

  GMutex lock; /* Keeps @replay alive for queries. */
  DqReplay *replay;
  guint64 next, wanted; /* The second is of a seek by number. */
  gboolean has_jumped, is_reconfigured;

  GstCaps *recorded, *caps; /* The second is what downstream gets for the first. */
  const char *recorded_text;
};
G_DEFINE_TYPE(GstFileSrcGds, gst_file_src_gds, gst_daqiri_source_get_type())

static void set_replay(GstFileSrcGds *self, DqReplay *replay) {
  DQ_LOCK(&self->lock);
  g_clear_pointer(&self->replay, dq_replay_free);
  self->replay = replay;
}

static gboolean start(GstDaqiriSource *source, DqMemory memory, GError **error) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  self->wanted = NO_FRAME;
  self->recorded_text = NULL;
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

static GstCaps *describe(GstFileSrcGds *self, const DqListing *listing) {
  if (listing->caps && listing->caps == self->recorded_text)
    return gst_caps_ref(self->recorded);
  self->recorded_text = listing->caps;
  GstCaps *caps = listing->caps        ? gst_daqiri_caps_parse(listing->caps)
                  : listing->type.bits ? gst_daqiri_caps_new_frames(&listing->type)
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
  self->caps = !is_frame || gst_caps_can_intersect(recorded, wanted)
                   ? gst_caps_ref(recorded)
                   : gst_daqiri_media_negotiate(pad, &type, error);
  return self->caps != NULL;
}

static gboolean announce(GstFileSrcGds *self, const DqListing *listing, GError **error) {
  g_autoptr(GstCaps) recorded = describe(self, listing);
  const gboolean is_wanted =
      !self->is_reconfigured || gst_daqiri_downstream_agrees(GST_BASE_SRC_PAD(self));
  self->is_reconfigured = FALSE;
  if (self->caps && is_wanted && gst_caps_is_strictly_equal(recorded, self->recorded))
    return TRUE;
  gst_caps_replace(&self->recorded, recorded);
  return choose_caps(self, listing->size, error);
}

static gboolean renegotiate(GstDaqiriSource *source, GstBuffer *buffer, GError **error) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  if (!choose_caps(self, gst_buffer_get_size(buffer), error))
    return FALSE;
  gst_base_src_set_caps(GST_BASE_SRC(self), self->caps);
  gst_daqiri_media_mark(buffer, self->caps);
  return TRUE;
}

static DqStatus next(GstDaqiriSource *source, GstBuffer **buffer, GError **error) {
  GstFileSrcGds *self = GST_FILE_SRC_GDS(source);
  DqFrameIndex *contents = dq_replay_contents(self->replay);
  DqListing listing;
  DqFrame frame;
  DqBurst *burst;
  if (dq_waker_is_raised(&source->waker, DQ_WAKE_FINISH) ||
      (self->next < contents->count &&
       (guint64)contents->find_pts(contents, self->next) >= GST_BASE_SRC(self)->segment.stop))
    return DQ_END;
  const DqStatus status = dq_replay_read(self->replay, self->next, &listing, &frame, &burst, error);
  if (status != DQ_OK)
    return status == DQ_INTERRUPTED && dq_waker_is_raised(&source->waker, DQ_WAKE_FINISH) ? DQ_END
                                                                                          : status;
  if (frame.info)
    frame.info->discont |= self->has_jumped;
  g_autoptr(GstBuffer) made =
      burst ? gst_daqiri_buffer_new_burst(burst) : gst_daqiri_buffer_new_frame(&frame);
  if (!announce(self, &listing, error))
    return DQ_FAILED;
  /* Each time, since a flush may have kept them back. */
  gst_base_src_set_caps(GST_BASE_SRC(self), self->caps);
  gst_daqiri_media_mark(made, self->caps);
  GST_BUFFER_PTS(made) = GST_BUFFER_DTS(made) = listing.pts;
  self->next++;
  self->has_jumped = FALSE;
  *buffer = g_steal_pointer(&made);
  return DQ_OK;
}

/* The caps come with each frame. */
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
  DqFrameIndex *contents = dq_replay_contents(self->replay);
  const guint64 wanted = self->wanted, before = self->next;
  self->wanted = NO_FRAME;
  dq_waker_lower(&self->parent.waker, DQ_WAKE_FINISH);
  self->next =
      wanted == NO_FRAME ? dq_replay_find(self->replay, (gint64)segment->position) : wanted;
  self->has_jumped = self->caps && self->next != before;
  if (self->next < contents->count)
    segment->start = segment->position =
        MIN((guint64)contents->find_pts(contents, self->next), segment->stop);
  segment->time = segment->start;
  segment->duration = contents->end_pts;
  return TRUE;
}

static gboolean convert(GstFileSrcGds *self, GstQuery *query) {
  DqFrameIndex *contents = dq_replay_contents(self->replay);
  GstFormat from, to;
  gint64 value, result;
  gst_query_parse_convert(query, &from, &value, &to, NULL);
  if (from == GST_FORMAT_DEFAULT && to == GST_FORMAT_TIME && value >= 0)
    result =
        (guint64)value < contents->count ? contents->find_pts(contents, value) : contents->end_pts;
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

static gboolean check(GstElement *element, GError **error) {
  return dq_replay_check(&GST_FILE_SRC_GDS(element)->settings, error);
}

static void finalize(GObject *object) {
  g_mutex_clear(&GST_FILE_SRC_GDS(object)->lock);
  G_OBJECT_CLASS(gst_file_src_gds_parent_class)->finalize(object);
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
  gst_daqiri_add_string(AT(location), "location", NULL, "The recording to read");
  gst_daqiri_add_recording_format(AT(format), "GstFileSrcGdsFormat", DQ_RECORDING_SIGMF);
  gst_daqiri_add_uint(AT(packet_size), "packet-size", 0,
                      "Read the file as packets of so many bytes (0: as frames)");
  gst_daqiri_add_uint(AT(burst_size), "burst-size", 1024, "The most packets in a buffer");
  gst_daqiri_add_uint64(AT(frame_samples), "frame-samples", 65536,
                        "Samples a frame, for other people's SigMF and arrays of one axis");
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, "ANY");
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "Player", "Source/File",
      "Replays a recording with its caps, times and masks, into host or GPU memory", AUTHOR);
}

static void gst_file_src_gds_init(GstFileSrcGds *self) {
  g_mutex_init(&self->lock);
  self->settings.read_type = gst_daqiri_caps_read_text;
}
