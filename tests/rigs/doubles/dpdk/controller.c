/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Plays a pipeline from daqirisrc to fakesink, and emits the action signal that each line of
 * standard input names. It prints the time of each burst that the NIC has stamped. */
#include <gst/gst.h>
#include <stdio.h>

static void tell_time(GstElement *sink, GstBuffer *buffer, GstPad *pad, gpointer unused) {
  const GstReferenceTimestampMeta *meta = gst_buffer_get_reference_timestamp_meta(buffer, NULL);
  if (meta)
    g_printerr("double: time %" G_GUINT64_FORMAT "\n", meta->timestamp);
}

int main(int count, char **arguments) {
  gst_init(NULL, NULL);
  GstElement *pipeline = gst_parse_launchv((const char **)arguments + 1, NULL);
  GstElement *source = gst_bin_get_by_name(GST_BIN(pipeline), "daqirisrc0");
  GstElement *sink = gst_bin_get_by_name(GST_BIN(pipeline), "fakesink0");
  g_object_set(sink, "signal-handoffs", TRUE, "async", FALSE, NULL);
  g_signal_connect(sink, "handoff", G_CALLBACK(tell_time), NULL);
  gboolean is_done = gst_element_set_state(pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE;
  g_printerr("double: done play\n");
  for (char line[64]; is_done && fgets(line, sizeof line, stdin);) {
    g_signal_emit_by_name(source, g_strchomp(line), &is_done);
    g_printerr("double: done %s\n", line);
  }
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(sink);
  gst_object_unref(source);
  gst_object_unref(pipeline);
  return !is_done;
}
