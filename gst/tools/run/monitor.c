/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/monitor.h"

#include "base/lock.h"
#include "base/module.h"
#include "base/status.h"
#include "tools/run/metrics.h"
#include "tools/run/page.h"
#include "tools/run/preview.h"
#include "tools/run/server.h"
#include "tools/units.h"

#define DISK_WARNING 600

struct Monitor {
  const Options *options;
  Display *display;
  GTimer *timer;
  double next_report, next_tick;
  const ServerCalls *http;
  Server *server;
  GHashTable *previews; /* By element. They belong to the server's thread. */

  GMutex lock; /* The main thread changes what follows, and the server's thread reads it. */
  Meter *meter;
  History *history;
};

gboolean monitor_read_options(const char *disk_warning, Options *options, GError **error) {
  guint64 seconds = DISK_WARNING;
  if (disk_warning && !g_ascii_string_to_unsigned(disk_warning, 10, 0, G_MAXINT, &seconds, NULL))
    return dq_refuse(error,
                     "--disk-warning cannot be \"%s\". Give whole seconds, or 0 for no warning.",
                     disk_warning);
  options->disk_warning = (double)seconds;
  if (options->metrics_hosts && !options->metrics)
    return dq_refuse(error, "--metrics-host has no use without --metrics.");
  for (char **name = options->metrics_hosts; name && *name; name++)
    if (!**name || (*name)[strspn(*name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_")])
      return dq_refuse(error,
                       "--metrics-host cannot be \"%s\". Give one host name without a port, as in "
                       "daq1.example.org, and repeat the option for more.",
                       *name);
  return TRUE;
}

/* A short burst of writing is no reason to warn, so the fall must have lasted for the whole window,
 * or for as long as is left. Nor is a disk that outlasts --seconds. */
static void check_disk(Monitor *self, Row *row) {
  const Options *options = self->options;
  const double left = row->seconds_until_full;
  row->has_disk_warning &= left < 2 * options->disk_warning;
  if (row->has_disk_warning || left >= options->disk_warning ||
      row->forecast.span < MIN(left, FORECAST_WINDOW - 1) ||
      (options->seconds > 0 && self->meter->seconds + left > options->seconds))
    return;
  row->has_disk_warning = TRUE;
  display_say(self->display,
              "WARNING: %s: The disk of %s will be full in about %.0f %s, with %s free now. Make "
              "room, or record to another disk.",
              GST_OBJECT_NAME(row->element), row->location, left < 120 ? left : left / 60,
              left < 120 ? "s" : "min", quantity((double)row->disk_free, "B").text);
}

/* Whether the time @next has come. If so, it moves on by @period. */
static gboolean take_turn(double *next, double period, double now) {
  if (now < *next)
    return FALSE;
  *next = MAX(*next + period, now);
  return TRUE;
}

gboolean monitor_poll(Monitor *self) {
  const double now = g_timer_elapsed(self->timer, NULL);
  const gboolean is_report = take_turn(&self->next_report, self->options->interval, now);
  const gboolean is_tick = take_turn(&self->next_tick, 1, now);
  if (!is_report && !is_tick)
    return FALSE;
  g_mutex_lock(&self->lock);
  meter_read(self->meter, now, FALSE);
  if (is_report)
    meter_update_rates(self->meter, FOR_REPORTS, FALSE);
  if (is_tick)
    meter_update_rates(self->meter, FOR_PAGE, FALSE);
  history_add_loss(self->history, self->meter);
  g_mutex_unlock(&self->lock);
  EACH_ROW (self->meter)
    check_disk(self, row);
  return is_report;
}

void monitor_read_totals(Monitor *self) {
  DQ_LOCK(&self->lock);
  meter_read(self->meter, g_timer_elapsed(self->timer, NULL), TRUE);
  meter_update_rates(self->meter, FOR_REPORTS, TRUE);
}

static void keep_message(const char *text, gpointer data) {
  Monitor *self = data;
  DQ_LOCK(&self->lock);
  history_add_message(self->history, g_timer_elapsed(self->timer, NULL), text);
}

/* The rows' elements never change, so this needs no lock. */
static GBytes *request_preview(Monitor *self, const char *name) {
  EACH_ROW (self->meter)
    if (g_strcmp0(name, GST_OBJECT_NAME(row->element)) == 0 && preview_is_possible(row->element)) {
      if (!g_hash_table_contains(self->previews, row->element))
        g_hash_table_insert(self->previews, row->element, preview_new(row->element));
      return preview_request(g_hash_table_lookup(self->previews, row->element));
    }
  return NULL;
}

static GBytes *answer(const char *path, GHashTable *query, const char **type, gpointer data) {
  Monitor *self = data;
  if (g_str_equal(path, "/frame")) {
    *type = "application/octet-stream";
    return request_preview(self, query ? g_hash_table_lookup(query, "element") : NULL);
  }
  const gboolean is_metrics = g_str_equal(path, METRICS_PATH);
  if (!is_metrics && !g_str_equal(path, "/state"))
    return page_find_file(path, type);
  DQ_LOCK(&self->lock);
  char *text = is_metrics
                   ? metrics_write(self->meter)
                   : page_write_state(self->meter, self->history, self->options->disk_warning);
  *type = is_metrics ? "text/plain; version=0.0.4; charset=utf-8" : "application/json";
  return g_bytes_new_take(text, strlen(text));
}

Monitor *monitor_new(Meter *meter, GTimer *timer, const Options *options, Display *display) {
  Monitor *self = g_new(Monitor, 1);
  *self =
      (Monitor){.options = options,
                .display = display,
                .timer = timer,
                .next_tick = 1,
                .previews = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)preview_free),
                .meter = meter,
                .history = history_new()};
  g_mutex_init(&self->lock);
  meter_read(meter, 0, FALSE);
  return self;
}

gboolean monitor_serve(Monitor *self) {
  const ServerSettings settings = {.address = self->options->metrics,
                                   .hosts = self->options->metrics_hosts,
                                   .answer = answer,
                                   .data = self};
  g_auto(GStrv) urls = NULL;
  g_autoptr(GError) error = NULL;
  if (!settings.address)
    return TRUE;
  self->http = dq_module_load("metrics", "--metrics", G_STRINGIFY(SERVER_CALLS), &error);
  self->server = self->http ? self->http->start(&settings, &urls, &error) : NULL;
  if (self->server) {
    g_autofree char *list = g_strjoinv(METRICS_PATH " and ", urls);
    display_say(self->display, "note: The metrics are at %s" METRICS_PATH, list);
    display_say(self->display, "note: The live page is at %s/", urls[0]);
    self->display->listener = keep_message;
    self->display->listener_data = self;
  } else if (self->http) {
    display_say(self->display,
                "ERROR: --metrics cannot listen: %s. Give a free port, at an address of this host.",
                error->message);
  } else {
    display_say(self->display, "ERROR: %s", error->message);
  }
  return self->server != NULL;
}

void monitor_free(Monitor *self) {
  if (self->server)
    self->http->stop(self->server);
  self->display->listener = NULL;
  g_hash_table_unref(self->previews);
  history_free(self->history);
  g_mutex_clear(&self->lock);
  g_free(self);
}
