/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/preview.h"

#include "base/clock.h"
#include "base/lock.h"
#include "private/caps.h"
#include "tools/run/meter.h"
#include "tools/run/thumbnail.h"

/* After a look, the next waits this long, and at least so many times as long as that look took. */
#define LEAST_REST (200 * DQ_MILLISECOND)
#define REST_FACTOR 50

struct Preview {
  GstPad *pad;
  gboolean is_power;
  GThreadPool *worker;

  GMutex lock; /* Of all that follows. */
  gulong probe;
  gint64 next_look; /* DQ_NEVER from a request until its thumbnail is made. */
  GBytes *thumbnail;
};

gboolean preview_is_possible(GstElement *element) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "src");
  g_autoptr(GstCaps) caps = pad ? gst_pad_get_current_caps(pad) : NULL;
  DqFrameType type;
  /* The caps of audio do not give the size of a frame. */
  return caps && (gst_structure_has_name(gst_caps_get_structure(caps, 0), "audio/x-raw") ||
                  gst_daqiri_caps_read(caps, 0, &type, NULL));
}

/* Takes @sample. A frame on a GPU goes back to its pool as soon as it has been downloaded. */
static GstDaqiriFrame *fetch(GstSample *sample, GError **error) {
  g_autoptr(GstDaqiriFrame) frame = gst_daqiri_frame_from_sample(sample, error);
  gst_sample_unref(sample);
  return frame ? gst_daqiri_frame_to_host(frame, error) : NULL;
}

static void look(gpointer sample, gpointer data) {
  Preview *self = data;
  const gint64 start = dq_now();
  g_autoptr(GError) error = NULL;
  GstDaqiriFrame *frame = fetch(sample, &error);
  GBytes *thumbnail = frame ? thumbnail_new(frame, self->is_power, &error) : NULL;
  g_clear_pointer(&frame, gst_daqiri_frame_unref);
  const gint64 end = dq_now();
  DQ_LOCK(&self->lock);
  g_bytes_unref(self->thumbnail);
  self->thumbnail = thumbnail ? thumbnail : thumbnail_new_failed(error);
  self->next_look = end + MAX(LEAST_REST, (end - start) * REST_FACTOR);
}

static GstPadProbeReturn take_buffer(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Preview *self = data;
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  DQ_LOCK(&self->lock);
  self->probe = 0;
  g_thread_pool_push(self->worker, gst_sample_new(info->data, caps, NULL, NULL), NULL);
  return GST_PAD_PROBE_REMOVE;
}

Preview *preview_new(GstElement *element) {
  Preview *self = g_new(Preview, 1);
  *self = (Preview){.pad = gst_element_get_static_pad(element, "src"),
                    .is_power = g_str_equal(factory_of(element), "daqirispectrum"),
                    .worker = g_thread_pool_new(look, self, 1, TRUE, NULL),
                    .thumbnail = g_bytes_new(NULL, 0)};
  g_mutex_init(&self->lock);
  return self;
}

void preview_free(Preview *self) {
  if (self->probe)
    gst_pad_remove_probe(self->pad, self->probe);
  g_thread_pool_free(self->worker, FALSE, TRUE);
  gst_object_unref(self->pad);
  g_bytes_unref(self->thumbnail);
  g_mutex_clear(&self->lock);
  g_free(self);
}

GBytes *preview_request(Preview *self) {
  DQ_LOCK(&self->lock);
  if (dq_now() >= self->next_look) {
    self->next_look = DQ_NEVER;
    self->probe = gst_pad_add_probe(self->pad, GST_PAD_PROBE_TYPE_BUFFER, take_buffer, self, NULL);
  }
  return g_bytes_ref(self->thumbnail);
}
