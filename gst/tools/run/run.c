/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Running a pipeline to its end, and ending it so that nothing is lost. */
#include "private/source.h"
#include "tools/commands.h"

#include "tools/control/service.h"
#include "tools/run/display.h"
#include "tools/run/monitor.h"
#include "tools/run/notifier.h"

#include <glib-unix.h>
#include <gst/base/gstbasesrc.h>

/* For packets that are on their way from a sender in the same pipeline. */
#define RECEIVERS_LAG 0.5
#define TIMEOUT 30.0
#define TIMEOUT_AFTER_ERROR 1.0
/* One Ctrl-C may come twice: from the terminal, and through a program such as timeout. */
#define SAME_SIGNAL 1.0
#define TICK_MS 20

typedef struct {
  GstElement *pipeline;
  const Options *options;
  Meter meter;
  Display display;
  Monitor *monitor;
  ControlService *control; /* Or NULL. */
  Controlled controlled;
  Notifier notifier;
  GTimer *timer;
  gboolean is_over, has_failed;

  gboolean is_ending, receivers_end;
  double receivers_due, signal_time, active_time;
  guint64 activity;
} Run;

static double now(const Run *self) {
  return g_timer_elapsed(self->timer, NULL);
}

static void send_eos(GstElement *source, gpointer data) {
  gst_element_send_event(source, gst_event_new_eos());
}

/* Returns how many sources it has told to end. A stock source waits for its streaming thread, so
 * another thread tells it. Ours never wait, and so get the event before anything can stop them. */
static guint end_sources(Run *self, gboolean live) {
  guint count = 0;
  for (guint i = 0; i < self->meter.sources->len; i++) {
    GstElement *source = self->meter.sources->pdata[i];
    if ((GST_IS_BASE_SRC(source) && gst_base_src_is_live(GST_BASE_SRC(source))) == live) {
      if (G_TYPE_CHECK_INSTANCE_TYPE(source, gst_daqiri_source_get_type()))
        send_eos(source, NULL);
      else
        gst_element_call_async(source, send_eos, NULL, NULL);
      count++;
    }
  }
  return count;
}

static void begin_ending(Run *self) {
  if (self->is_ending)
    return;
  self->is_ending = TRUE;
  g_atomic_int_set(&self->controlled.is_ending, TRUE);
  notifier_announce_end();
  self->active_time = now(self);
  self->receivers_due = now(self) + (end_sources(self, FALSE) ? RECEIVERS_LAG : 0);
}

static void give_up(Run *self, const char *why) {
  if (!self->has_failed)
    display_say(
        &self->display,
        "ERROR: Stopped before the end of the stream, because %s. The last data may be missing.",
        why);
  self->has_failed = self->is_over = TRUE;
}

static void follow_ending(Run *self) {
  const guint64 activity = meter_activity(&self->meter);
  if (!self->receivers_end && now(self) >= self->receivers_due) {
    self->receivers_end = TRUE;
    end_sources(self, TRUE);
  }
  self->active_time = activity == self->activity ? self->active_time : now(self);
  self->activity = activity;
  if (now(self) - self->active_time > (self->has_failed ? TIMEOUT_AFTER_ERROR : TIMEOUT))
    give_up(self, "nothing has moved for 30 s");
}

static gboolean take_signal(gpointer data) {
  Run *self = data;
  if (self->signal_time < 0) {
    display_say(&self->display, "Ending the stream. Press Ctrl-C again to stop at once.");
    self->signal_time = now(self);
    begin_ending(self);
  } else if (now(self) > self->signal_time + SAME_SIGNAL) {
    give_up(self, "a second signal came");
  }
  return G_SOURCE_CONTINUE;
}

static gboolean tell_recorders(Run *self, const char *signal) {
  const GPtrArray *recorders = self->meter.recorders;
  for (guint i = 0; i < recorders->len; i++)
    g_signal_emit_by_name(recorders->pdata[i], signal);
  display_say(&self->display, "note: %s goes to %u elements.", signal, recorders->len);
  return G_SOURCE_CONTINUE;
}

static gboolean start_recording(gpointer data) {
  return tell_recorders(data, "start-recording");
}

static gboolean stop_recording(gpointer data) {
  return tell_recorders(data, "stop-recording");
}

static void tell(Run *self, GstMessage *message, const char *level,
                 void (*parse)(GstMessage *, GError **, char **)) {
  g_autoptr(GError) error = NULL;
  parse(message, &error, NULL);
  display_say(&self->display, "%s: %s: %s", level, GST_MESSAGE_SRC_NAME(message), error->message);
}

static void take_message(Run *self, GstMessage *message) {
  switch (GST_MESSAGE_TYPE(message)) {
  case GST_MESSAGE_EOS: self->is_over = TRUE; break;
  case GST_MESSAGE_INFO: tell(self, message, "note", gst_message_parse_info); break;
  case GST_MESSAGE_WARNING: tell(self, message, "WARNING", gst_message_parse_warning); break;
  case GST_MESSAGE_LATENCY: gst_bin_recalculate_latency(GST_BIN(self->pipeline)); break;
  case GST_MESSAGE_ERROR: {
    g_autoptr(GError) error = NULL;
    gst_message_parse_error(message, &error, NULL);
    /* Base classes add errors of their own to the one that has the cause. */
    if (!self->has_failed || (error->domain != GST_STREAM_ERROR && error->domain != GST_CORE_ERROR))
      tell(self, message, "ERROR", gst_message_parse_error);
    self->has_failed = TRUE;
    break;
  }
  default:
    if (gst_message_has_name(message, "daqiri-ring")) {
      g_autofree char *text = gst_structure_to_string(gst_message_get_structure(message));
      display_say(&self->display, "note: %s: %s", GST_MESSAGE_SRC_NAME(message), text);
    }
  }
}

static void take_messages(Run *self, GstClockTime wait) {
  for (GstMessage *message; (message = gst_bus_timed_pop(GST_ELEMENT_BUS(self->pipeline), wait));
       wait = 0) {
    take_message(self, message);
    gst_message_unref(message);
  }
}

static void watch(Run *self) {
  while (!self->is_over) {
    g_main_context_iteration(NULL, FALSE);
    notifier_feed_watchdog(&self->notifier);
    if (self->has_failed || g_atomic_int_get(&self->controlled.must_quit) ||
        (self->options->seconds > 0 && now(self) >= self->options->seconds))
      begin_ending(self);
    if (self->is_ending)
      follow_ending(self);
    if (monitor_poll(self->monitor)) {
      display_show(&self->display, &self->meter, FALSE);
      notifier_show(&self->meter);
      g_atomic_int_set(&self->controlled.has_loss, self->meter.has_loss);
    }
    take_messages(self, TICK_MS * GST_MSECOND);
  }
}

/* A trigger signal that comes too early or too late must not kill the process. */
static void ignore_triggers(void) {
  signal(SIGUSR1, SIG_IGN);
  signal(SIGUSR2, SIG_IGN);
}

static void announce_readiness(Run *self) {
  self->controlled = (Controlled){.pipeline = self->pipeline,
                                  .recorders = self->meter.recorders,
                                  .start_time = g_get_monotonic_time()};
  if (self->control)
    control_service_start(self->control, &self->controlled);
  notifier_start(&self->notifier);
}

/* Other signals have their usual effect before and after, when a change of state may block. */
static gboolean play(Run *self) {
  if (gst_element_set_state(self->pipeline, GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE)
    return FALSE;
  const guint handlers[] = {
      g_unix_signal_add(SIGINT, take_signal, self), g_unix_signal_add(SIGTERM, take_signal, self),
      g_unix_signal_add(SIGUSR1, start_recording, self),
      g_unix_signal_add(SIGUSR2, stop_recording, self),
      signal(SIGHUP, SIG_IGN) == SIG_IGN ? 0 : g_unix_signal_add(SIGHUP, take_signal, self)};
  g_timer_start(self->timer);
  self->has_failed =
      gst_element_set_state(self->pipeline, GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE;
  take_messages(self, 0);
  if (!self->has_failed)
    announce_readiness(self);
  watch(self);
  if (!self->is_ending)
    notifier_announce_end();
  g_timer_stop(self->timer);
  /* Sources that have stopped no longer tell their progress. */
  monitor_read_totals(self->monitor);
  for (guint i = 0; i < G_N_ELEMENTS(handlers) && handlers[i]; i++)
    g_source_remove(handlers[i]);
  ignore_triggers();
  return TRUE;
}

static gboolean open_control(Run *self) {
  g_autoptr(GError) error = NULL;
  const char *path = self->options->control;
  if (path && !(self->control = control_service_new(path, &error)))
    display_say(&self->display,
                "ERROR: --control cannot listen at \"%s\": %s. Choose another path.", path,
                error->message);
  self->has_failed = error != NULL;
  return !self->has_failed;
}

static void print_summary(Run *self) {
  monitor_read_totals(self->monitor);
  display_show(&self->display, &self->meter, TRUE);
  EACH_ROW (&self->meter)
    if (g_ptr_array_find(self->meter.sources, row->element, NULL) && !self->has_failed &&
        !counter_of(row->stats, "bytes") && !counter_of(row->stats, "packets"))
      display_say(&self->display, "WARNING: %s: No data came.", GST_OBJECT_NAME(row->element));
  if (self->options->fail_on_loss && self->meter.has_loss) {
    display_say(&self->display, "ERROR: Data was lost, and --fail-on-loss is given.");
    self->has_failed = TRUE;
  }
}

int run_pipeline(GstElement *pipeline, const Options *options) {
  g_autoptr(GTimer) timer = g_timer_new();
  Run self = {pipeline, options, .timer = timer, .signal_time = -1};
  /* A reader of the reports that goes away must not end a recording. */
  signal(SIGPIPE, SIG_IGN);
  ignore_triggers();
  meter_init(&self.meter, pipeline);
  display_init(&self.display, &self.meter, options->json);
  gst_pipeline_set_auto_flush_bus(GST_PIPELINE(pipeline), FALSE);
  self.monitor = monitor_new(&self.meter, timer, options, &self.display);
  self.has_failed = !open_control(&self) || !monitor_serve(self.monitor);
  const gboolean has_played = !self.has_failed && play(&self);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  take_messages(&self, 0);
  if (has_played)
    print_summary(&self);
  else if (!self.has_failed)
    display_say(&self.display, "ERROR: The pipeline does not start. GST_DEBUG=2 may show why.");
  monitor_free(self.monitor);
  g_clear_pointer(&self.control, control_service_free);
  display_clear(&self.display);
  meter_clear(&self.meter);
  return has_played && !self.has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
