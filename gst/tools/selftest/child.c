/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/child.h"

#include "formats/json.h"
#include "tools/commands.h"
#include "tools/selftest/checks.h"
#include "tools/selftest/versions.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

void set_text_member(JsonObject *object, const char *key, const char *text) {
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  json_object_set_string_member(object, key, valid);
}

static void write_line(JsonObject *object) {
  g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);
  g_autofree char *line = dq_json_to_text(node, FALSE);
  dprintf(CHILD_RESULTS_FD, "%s\n", line);
}

void child_report(const char *key, const char *text) {
  g_autoptr(JsonObject) object = json_object_new();
  set_text_member(object, key, text);
  write_line(object);
}

void child_report_node(const char *key, JsonNode *value) {
  g_autoptr(JsonObject) object = json_object_new();
  json_object_set_member(object, key, value);
  write_line(object);
}

void child_report_version(const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autoptr(JsonObject) versions = json_object_new();
  set_text_member(versions, name, text);
  child_report_node("versions", json_node_init_object(json_node_alloc(), versions));
}

/* Starting a program that has file capabilities clears the signal for a parent's death, so it is
 * asked for here. Standard input is a pipe from the parent, which shows if that was too late. */
static gboolean die_with_parent(void) {
  struct pollfd parent = {.fd = STDIN_FILENO, .events = POLLIN};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return poll(&parent, 1, 0) == 0;
}

int selftest_run_child(const char *send_uri, const char *receive_uri, const Options *options) {
  const Check *check = check_find(options->child);
  const Link link = {.send_uri = send_uri,
                     .receive_uri = receive_uri,
                     .local_address = options->local_address,
                     .eal_args = options->eal_args,
                     .deadline = dq_now() + (gint64)(options->seconds * DQ_SECOND)};
  g_autoptr(GError) error = NULL;
  if (!check || !die_with_parent())
    return EXIT_USAGE;
  g_autofree char *detail = check_run(check, &link, &error);
  versions_report_libraries();
  child_report("detail", detail ? detail : error->message);
  child_report("result", detail                               ? RESULT_PASSED
                         : error->domain == CHECK_UNAVAILABLE ? RESULT_UNAVAILABLE
                                                              : RESULT_FAILED);
  return EXIT_SUCCESS;
}
