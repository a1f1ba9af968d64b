/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* gst-daqiri control: sends one request to a run, and waits for its answer. */
#include "tools/commands.h"

#include "base/status.h"
#include "formats/json.h"
#include "tools/control/socket.h"

#include <stdio.h>

/* An element's name may have dots, and a value may have anything. */
#define SETTING "^([^=]+)\\.([^.=]+)="

static void add_member(GString *request, const char *name, const char *value) {
  g_string_append_printf(request, "%c\"%s\":", request->len ? ',' : '{', name);
  dq_json_add_string(request, value);
}

static void add_setting(GString *request, const char *text) {
  g_auto(GStrv) parts = g_regex_split_simple(SETTING, text, 0, 0);
  add_member(request, "element", parts[1]);
  add_member(request, "property", parts[2]);
  add_member(request, "value", parts[3] ? parts[3] : "");
}

/* A relative location is meant from this program's folder, and the run has one of its own. */
static void add_location(GString *request, const char *location) {
  g_autofree char *folder = g_get_current_dir();
  g_autofree char *whole = !*location || g_path_is_absolute(location)
                               ? g_strdup(location)
                               : g_build_filename(folder, location, NULL);
  add_member(request, "location", whole);
}

gboolean control_check_call(char **words, const Options *options, GError **error) {
  words++; /* Past the socket. */
  const char *command = words[0];
  const gboolean is_next = g_str_equal(command, "next"), is_set = g_str_equal(command, "set");
  const gboolean is_trigger = g_str_equal(command, "start") || g_str_equal(command, "stop");
  const guint count = 1 + (is_next || is_set);
  g_autofree char *folder = g_get_current_dir();
  if (!is_next && !is_set && !is_trigger && !g_str_equal(command, "status") &&
      !g_str_equal(command, "quit"))
    return dq_refuse(error, "control has no command \"%s\".", command);
  if ((is_next || is_set) && !words[1])
    return dq_refuse(error, "%s needs %s.", command,
                     is_next ? "a LOCATION" : "ELEMENT.PROPERTY=VALUE");
  if (words[count] || (options->element && !is_next && !is_trigger))
    return dq_refuse(error, "%s has no use for \"%s\".", command,
                     words[count] ? words[count] : "--element");
  if (words[1] &&
      (!g_utf8_validate(words[1], -1, NULL) ||
       (is_next && !g_path_is_absolute(words[1]) && !g_utf8_validate(folder, -1, NULL))))
    return dq_refuse(error, "%s takes only text and paths that are valid UTF-8.", command);
  return !is_set || g_regex_match_simple(SETTING, words[1], 0, 0) ||
         dq_refuse(error, "\"%s\" sets no property. Write ELEMENT.PROPERTY=VALUE.", words[1]);
}

/* @words begin with the command, and have passed control_check_call(). */
static char *write_request(char **words, const Options *options) {
  GString *request = g_string_new(NULL);
  add_member(request, "command", words[0]);
  if (options->element)
    add_member(request, "element", options->element);
  if (g_str_equal(words[0], "next"))
    add_location(request, words[1]);
  if (g_str_equal(words[0], "set"))
    add_setting(request, words[1]);
  return g_string_free(g_string_append_c(request, '}'), FALSE);
}

static gboolean converse(GSocket *socket, char **words, const Options *options, GError **error) {
  g_autoptr(GSocketConnection) connection = g_socket_connection_factory_create_connection(socket);
  g_autoptr(GDataInputStream) input =
      g_data_input_stream_new(g_io_stream_get_input_stream(G_IO_STREAM(connection)));
  g_autofree char *request = write_request(words, options);
  /* A run that refuses the connection closes it, and its reason can still be read. */
  control_send_line(socket, request, NULL, NULL);
  g_autofree char *line = g_data_input_stream_read_line(input, NULL, NULL, NULL);
  g_autoptr(JsonNode) root = line ? dq_json_parse(line) : NULL;
  const char *refusal = dq_json_string(dq_json_object(root), "error");
  if (refusal || !dq_json_member(dq_json_object(root), "ok"))
    return dq_refuse(error, "%s", refusal ? refusal : "The run gave no answer. It may have ended.");
  if (g_str_equal(words[0], "status"))
    puts(line);
  /* The run closes the connection once its files are complete. */
  if (g_str_equal(words[0], "quit"))
    g_free(g_data_input_stream_read_line(input, NULL, NULL, NULL));
  return TRUE;
}

int control_run(char **words, const Options *options) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GSocket) socket = control_connect(words[0], &error);
  if (!socket)
    fprintf(stderr,
            "gst-daqiri: Cannot reach \"%s\": %s. Name the socket of a `gst-daqiri run --control` "
            "of yours.\n",
            words[0], error->message);
  else if (!converse(socket, words + 1, options, &error))
    fprintf(stderr, "gst-daqiri: %s\n", error->message);
  return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
