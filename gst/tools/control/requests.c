/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/control/requests.h"

#include "formats/json.h"
#include "private/values.h"

/* It finds a \u escape that is cut short, is zero, or is half of a surrogate pair. JSON-GLib would
 * end the string there, or abort. */
#define BAD_ESCAPE                                                                                 \
  "\\\\(?:[^u]|u(?i:d[89ab][0-9a-f]{2})\\\\u(?i:d[c-f][0-9a-f]{2})|u(?i:(?!0000|d[89a-f])[0-9a-f]" \
  "{4}))"                                                                                          \
  "(*SKIP)(*FAIL)|\\\\u"

typedef struct {
  Controlled *run;
  JsonObject *members;
  GString *answer; /* A command may append members, each after a comma. */
} Request;

static void add_key(GString *text, const char *key) {
  if (text->str[text->len - 1] != '{')
    g_string_append_c(text, ',');
  dq_json_add_string(text, key);
  g_string_append_c(text, ':');
}

static void add_string(GString *text, const char *key, const char *value) {
  add_key(text, key);
  dq_json_add_string(text, value ? value : "");
}

static void add_boolean(GString *text, const char *key, gboolean value) {
  add_key(text, key);
  g_string_append(text, value ? "true" : "false");
}

static void add_element(const GValue *item, gpointer data) {
  GstElement *element = g_value_get_object(item);
  GString *text = data;
  g_autoptr(GstStructure) stats = read_stats(element);
  if (!gst_structure_n_fields(stats))
    return;
  add_key(text, GST_OBJECT_NAME(element));
  g_string_append_c(text, '{');
  for (int i = 0; i < gst_structure_n_fields(stats); i++) {
    const char *name = gst_structure_nth_field_name(stats, i);
    if (gst_structure_has_field_typed(stats, name, G_TYPE_STRING)) {
      add_string(text, name, gst_structure_get_string(stats, name));
    } else if (gst_structure_has_field_typed(stats, name, G_TYPE_UINT64)) {
      add_key(text, name);
      g_string_append_printf(text, "%lu", counter_of(stats, name));
    }
  }
  if (has_property(element, "current-location", G_TYPE_STRING)) {
    g_autofree char *location = NULL;
    gboolean is_recording;
    g_object_get(element, "current-location", &location, "recording", &is_recording, NULL);
    add_string(text, "location", location);
    add_boolean(text, "recording", is_recording);
  }
  g_string_append_c(text, '}');
}

static gboolean status(const Request *self, GError **error) {
  g_autoptr(GstIterator) elements = gst_bin_iterate_recurse(GST_BIN(self->run->pipeline));
  add_key(self->answer, "seconds");
  dq_json_add_real(self->answer,
                   (double)(g_get_monotonic_time() - self->run->start_time) / G_USEC_PER_SEC);
  add_boolean(self->answer, "ending",
              g_atomic_int_get(&self->run->is_ending) || g_atomic_int_get(&self->run->must_quit));
  add_boolean(self->answer, "lost", g_atomic_int_get(&self->run->has_loss));
  g_string_append(self->answer, ",\"elements\":{");
  gst_iterator_foreach(elements, add_element, self->answer);
  g_string_append_c(self->answer, '}');
  return TRUE;
}

/* The recorder that the request names, or else all of them. NULL if that leaves none. */
static GPtrArray *choose_recorders(const Request *self, GError **error) {
  const char *name = dq_json_string(self->members, "element");
  const GPtrArray *all = self->run->recorders;
  g_autoptr(GPtrArray) chosen = g_ptr_array_new();
  for (guint i = 0; i < all->len; i++)
    if (!name || g_str_equal(name, GST_OBJECT_NAME(all->pdata[i])))
      g_ptr_array_add(chosen, all->pdata[i]);
  if (chosen->len)
    return g_steal_pointer(&chosen);
  if (name)
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND, "The pipeline has no recorder named \"%s\".",
                name);
  else
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "The pipeline has no recorder, such as filesink-gds.");
  return NULL;
}

static gboolean trigger(const Request *self, const char *signal, GError **error) {
  g_autoptr(GPtrArray) recorders = choose_recorders(self, error);
  for (guint i = 0; recorders && i < recorders->len; i++)
    g_signal_emit_by_name(recorders->pdata[i], signal);
  return recorders != NULL;
}

static gboolean start(const Request *self, GError **error) {
  return trigger(self, "start-recording", error);
}

static gboolean stop(const Request *self, GError **error) {
  return trigger(self, "stop-recording", error);
}

static gboolean next(const Request *self, GError **error) {
  g_autoptr(GPtrArray) recorders = choose_recorders(self, error);
  g_autofree char *refusal = NULL;
  if (!recorders)
    return FALSE;
  if (recorders->len > 1)
    return dq_refuse(error,
                     "The pipeline has %u recorders. Name one as the element, such as \"%s\".",
                     recorders->len, GST_OBJECT_NAME(recorders->pdata[0]));
  if (!g_signal_lookup("next-location", G_OBJECT_TYPE(recorders->pdata[0])))
    return dq_refuse(error, "%s cannot change its location.", GST_OBJECT_NAME(recorders->pdata[0]));
  g_signal_emit_by_name(recorders->pdata[0], "next-location",
                        dq_json_string(self->members, "location"), &refusal);
  return !refusal || dq_refuse(error, "%s", refusal);
}

/* An element refuses a value with a warning, which it posts on the thread that sets the value. */
static _Thread_local GError **refusal_of_value;

static void catch_warning(GstBus *bus, GstMessage *message, gpointer unused) {
  if (refusal_of_value && !*refusal_of_value)
    gst_message_parse_warning(message, refusal_of_value, NULL);
}

void requests_prepare(GstElement *pipeline) {
  gst_bus_enable_sync_message_emission(GST_ELEMENT_BUS(pipeline));
  g_signal_connect(GST_ELEMENT_BUS(pipeline), "sync-message::warning", G_CALLBACK(catch_warning),
                   NULL);
}

static gboolean set(const Request *self, GError **error) {
  const char *name = dq_json_string(self->members, "element");
  const DqSetting setting = {.name = (char *)dq_json_string(self->members, "property"),
                             .value = (char *)dq_json_string(self->members, "value")};
  g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(self->run->pipeline), name);
  g_auto(DqDiagnostics) diagnostics = {0};
  g_auto(GValue) value = G_VALUE_INIT;
  if (!element)
    return dq_refuse(
        error, "The pipeline has no element named \"%s\". The command status lists the names.",
        name);
  dq_diagnostics_init(&diagnostics, name);
  GParamSpec *spec = gst_daqiri_read_value(G_OBJECT_GET_CLASS(element), "this element", &setting,
                                           &value, &diagnostics);
  if (!spec)
    return dq_diagnostics_pass(&diagnostics, error);
  if (!(spec->flags & (GST_PARAM_MUTABLE_PLAYING | GST_PARAM_CONTROLLABLE)))
    return dq_refuse(error, "%s of %s cannot change while the pipeline runs.%s", spec->name, name,
                     g_str_equal(spec->name, "location") ? " A recorder takes the command next."
                                                         : "");
  refusal_of_value = error;
  g_object_set_property(G_OBJECT(element), spec->name, &value);
  refusal_of_value = NULL;
  return !*error;
}

static gboolean quit(const Request *self, GError **error) {
  g_atomic_int_set(&self->run->must_quit, TRUE);
  return TRUE;
}

typedef struct {
  const char *name;
  gboolean (*call)(const Request *request, GError **error);
  const char *members[4];
  guint required; /* So many of the first members. */
} Command;

static const Command commands[] = {
    {.name = "status", .call = status},
    {.name = "start", .call = start, .members = {"element"}},
    {.name = "stop", .call = stop, .members = {"element"}},
    {.name = "next", .call = next, .members = {"location", "element"}, .required = 1},
    {.name = "set", .call = set, .members = {"element", "property", "value"}, .required = 3},
    {.name = "quit", .call = quit},
};

static gboolean check_members(const Command *command, JsonObject *members, GError **error) {
  g_autoptr(GList) names = json_object_get_members(members);
  for (const GList *name = names; name; name = name->next) {
    if (!g_str_equal(name->data, "command") && !g_strv_contains(command->members, name->data))
      return dq_refuse(error, "%s has no use for \"%s\".", command->name, (char *)name->data);
    if (!dq_json_string(members, name->data))
      return dq_refuse(error, "\"%s\" must be a string. Put it in quotes.", (char *)name->data);
  }
  for (guint i = 0; i < command->required; i++)
    if (!dq_json_member(members, command->members[i]))
      return dq_refuse(error, "%s needs \"%s\".", command->name, command->members[i]);
  return TRUE;
}

static gboolean carry_out(Request *self, const char *line, gsize size, GError **error) {
  if (!g_utf8_validate_len(line, size, NULL) || g_regex_match_simple(BAD_ESCAPE, line, 0, 0))
    return dq_refuse(error, "The request is not valid UTF-8, or it has a zero or a broken escape.");
  g_autoptr(JsonNode) root = gst_daqiri_has_few_brackets(line) ? dq_json_parse(line) : NULL;
  self->members = dq_json_object(root);
  const char *name = dq_json_string(self->members, "command");
  if (!name)
    return dq_refuse(error,
                     "A request is one line with a JSON object, such as {\"command\":\"status\"}.");
  for (const Command *command = commands; command < commands + G_N_ELEMENTS(commands); command++)
    if (g_str_equal(name, command->name))
      return check_members(command, self->members, error) && command->call(self, error);
  return dq_refuse(
      error, "There is no command \"%s\". Give status, start, stop, next, set or quit.", name);
}

char *requests_refuse(const char *why) {
  GString *answer = g_string_new("{\"ok\":false");
  add_string(answer, "error", why);
  return g_string_free(g_string_append_c(answer, '}'), FALSE);
}

char *requests_answer(Controlled *run, const char *line, gsize size) {
  g_autoptr(GString) answer = g_string_new("{\"ok\":true");
  g_autoptr(GError) error = NULL;
  return carry_out(&(Request){.run = run, .answer = answer}, line, size, &error)
             ? g_strconcat(answer->str, "}", NULL)
             : requests_refuse(error->message);
}
