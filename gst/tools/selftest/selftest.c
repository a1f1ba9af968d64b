/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* gst-daqiri selftest: chooses the checks, shares the time among them, and sums up. */
#include "tools/commands.h"

#include "base/text.h"
#include "formats/json.h"
#include "tools/selftest/checks.h"
#include "tools/selftest/child.h"
#include "tools/selftest/process.h"
#include "tools/selftest/table.h"
#include "tools/selftest/versions.h"

#include <glib-unix.h>
#include <stdio.h>

/* With the time to kill a last check that hangs, this ends within a minute. */
#define DEFAULT_SECONDS 55.0
/* Beyond the time that a port takes to start, a check needs about this long. */
#define CHECK_SECONDS 2.0
/* A port may take this much longer to start than it did for the check before. */
#define START_MARGIN 1.5

typedef struct {
  Link link;
  const Options *options;
  GStrv chosen; /* Empty for all. */
  GCancellable *stop;
  GTimer *timer;
  double limit;
  double typical; /* How long the last plain check of the link took, or 0. */
  gboolean is_link_down;
  JsonObject *report, *counts, *versions; /* The first owns the others. */
} Selftest;

static gboolean check_uri(const char *uri, GError **error) {
  const char *name = strstr(uri, "://");
  return (name && name[3] && uri_is_among(uri, "xdp dpdk verbs udp roce")) ||
         dq_refuse(error,
                   "selftest cannot use \"%s\". Write xdp://INTERFACE, dpdk://DEVICE, "
                   "verbs://DEVICE, udp://HOST:PORT or roce://HOST:PORT.",
                   uri);
}

gboolean selftest_check_call(char **uris, const Options *options, GError **error) {
  g_auto(GStrv) chosen = dq_text_split(options->checks ? options->checks : "", ",");
  if (!check_uri(uris[0], error) || !check_uri(uris[1], error))
    return FALSE;
  if (!(uri_is_raw(uris[0]) && uri_is_raw(uris[1])) &&
      !uri_is_among(uris[0], g_uri_peek_scheme(uris[1])))
    return dq_refuse(error, "%s cannot send to %s. Give two raw links, two udp:// or two roce://.",
                     uris[0], uris[1]);
  if (options->local_address && !uri_is_roce(uris[0]))
    return dq_refuse(error, "--local-address is only for roce://. Leave it out.");
  if (options->eal_args && !uri_is_among(uris[0], "dpdk") && !uri_is_among(uris[1], "dpdk"))
    return dq_refuse(error, "--eal-args is only for dpdk://. Leave it out.");
  for (GStrv name = chosen; *name; name++) {
    if (check_find(*name))
      continue;
    g_autoptr(GString) names = g_string_new(checks[0].name);
    for (const Check *check = checks + 1; check->name; check++)
      g_string_append_printf(names, ", %s", check->name);
    return dq_refuse(error, "There is no check \"%s\". Choose from %s.", *name, names->str);
  }
  return TRUE;
}

static gboolean is_chosen(const Selftest *self, const Check *check) {
  return !*self->chosen || g_strv_contains((const char *const *)self->chosen, check->name);
}

/* The seconds that @check may take, or 0 if too few are left. Until a check has shown how fast this
 * machine and its link start, one may take half of the time. The search for the highest rate comes
 * last, and up to a quarter of the time is kept for it. */
static double find_timeout(const Selftest *self, const Check *check) {
  const Check *last = check_find("highest-rate");
  const double needed = START_MARGIN * self->typical + CHECK_SECONDS;
  const gboolean keeps_time = self->typical && check != last && is_chosen(self, last);
  const double kept = keeps_time ? MIN(needed + 1, self->limit / 4) : 0;
  const double left = self->limit - g_timer_elapsed(self->timer, NULL) - kept;
  if (left < needed)
    return 0;
  return MIN(left, self->typical ? MAX(self->limit / 3, 2 * needed) : self->limit / 2);
}

static void set_result(JsonObject *result, const char *outcome, const char *detail) {
  set_text_member(result, "result", outcome);
  set_text_member(result, "detail", detail);
}

static gboolean has_result(JsonObject *result, const char *outcome) {
  return g_str_equal(json_object_get_string_member(result, "result"), outcome);
}

static void run_in_process(Selftest *self, const Check *check, double timeout, JsonObject *result) {
  const double start = g_timer_elapsed(self->timer, NULL);
  process_run_check(check->name, &self->link, timeout, self->stop, result, self->versions);
  const double seconds = g_timer_elapsed(self->timer, NULL) - start;
  json_object_set_double_member(result, "seconds", seconds);
  const gboolean has_sent = json_object_has_member(result, "sink");
  if (has_sent && !has_result(result, RESULT_FAILED) && check->run != check_pacing)
    self->typical = seconds;
  /* The first check asks for nothing special, so no other can get a packet across if it cannot. */
  if (check == checks)
    self->is_link_down = json_object_has_member(result, "link");
  json_object_remove_member(result, "link");
}

static JsonObject *find_result(Selftest *self, const Check *check) {
  JsonObject *result = json_object_new();
  const double timeout = find_timeout(self, check);
  set_text_member(result, "name", check->name);
  if (!check_suits(check, &self->link))
    set_result(result, RESULT_UNAVAILABLE,
               check->lack ? check->lack : "This engine does not have it.");
  else if (g_cancellable_is_cancelled(self->stop))
    set_result(result, RESULT_NOT_RUN, "The run was interrupted.");
  else if (self->is_link_down)
    set_result(result, RESULT_NOT_RUN, "The first check got no packet across.");
  else if (!timeout)
    set_result(result, RESULT_NOT_RUN, "No time is left. Raise --seconds, or name it in --checks.");
  else
    run_in_process(self, check, timeout, result);
  return result;
}

static void run_checks(Selftest *self, JsonArray *results) {
  for (const Check *check = checks; check->name; check++) {
    const gboolean is_listed = *self->chosen || check_suits(check, &self->link) ||
                               (check->lack && !uri_is_roce(self->link.send_uri));
    if (!is_chosen(self, check) || !is_listed)
      continue;
    JsonObject *result = find_result(self, check);
    const char *outcome = json_object_get_string_member(result, "result");
    json_object_set_int_member(self->counts, outcome,
                               json_object_get_int_member(self->counts, outcome) + 1);
    json_array_add_object_element(results, result);
    if (!self->options->json)
      table_print_row(result);
  }
}

static void begin_report(Selftest *self, JsonArray *results) {
  static const char *const outcomes[] = {RESULT_PASSED, RESULT_FAILED, RESULT_UNAVAILABLE,
                                         RESULT_NOT_RUN};
  set_text_member(self->report, "send", self->link.send_uri);
  set_text_member(self->report, "receive", self->link.receive_uri);
  if (uri_is_among(self->link.send_uri, "udp"))
    set_text_member(self->report, "note",
                    "Packets for an address of this host stay in its kernel, and cross no cable.");
  else if (uri_is_roce(self->link.send_uri))
    set_text_member(self->report, "note",
                    "Both ends are on this host, so its routes decide whether a cable is crossed.");
  json_object_set_array_member(self->report, "checks", results);
  json_object_set_object_member(self->report, "counts", self->counts = json_object_new());
  json_object_set_object_member(self->report, "versions", self->versions = json_object_new());
  for (guint i = 0; i < G_N_ELEMENTS(outcomes); i++)
    json_object_set_int_member(self->counts, outcomes[i], 0);
  versions_add_host(self->versions);
  if (!self->options->json)
    table_print_head(self->report);
}

/* Returns whether the run is a success. */
static gboolean end_report(Selftest *self) {
  const gboolean ok = json_object_get_int_member(self->counts, RESULT_PASSED) > 0 &&
                      json_object_get_int_member(self->counts, RESULT_FAILED) == 0 &&
                      !g_cancellable_is_cancelled(self->stop);
  json_object_set_double_member(self->report, "seconds", g_timer_elapsed(self->timer, NULL));
  json_object_set_boolean_member(self->report, "ok", ok);
  if (self->options->json) {
    g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), self->report);
    g_autofree char *text = dq_json_to_text(node, TRUE);
    puts(text);
  } else {
    table_print_foot(self->report);
  }
  return ok;
}

static gboolean take_signal(gpointer stop) {
  g_cancellable_cancel(stop);
  return G_SOURCE_CONTINUE;
}

int selftest_run(const char *send_uri, const char *receive_uri, const Options *options) {
  g_auto(GStrv) chosen = dq_text_split(options->checks ? options->checks : "", ",");
  g_autoptr(GCancellable) stop = g_cancellable_new();
  g_autoptr(GTimer) timer = g_timer_new();
  g_autoptr(JsonObject) report = json_object_new();
  JsonArray *results = json_array_new();
  Selftest self = {.link = {.send_uri = send_uri,
                            .receive_uri = receive_uri,
                            .local_address = options->local_address,
                            .eal_args = options->eal_args},
                   .options = options,
                   .chosen = chosen,
                   .stop = stop,
                   .timer = timer,
                   .limit = options->seconds ? options->seconds : DEFAULT_SECONDS,
                   .report = report};
  const guint handlers[] = {g_unix_signal_add(SIGINT, take_signal, stop),
                            g_unix_signal_add(SIGTERM, take_signal, stop)};
  begin_report(&self, results);
  run_checks(&self, results);
  for (guint i = 0; i < G_N_ELEMENTS(handlers); i++)
    g_source_remove(handlers[i]);
  return end_report(&self) ? EXIT_SUCCESS : EXIT_FAILURE;
}
