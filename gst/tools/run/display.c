/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/display.h"

#include "base/text.h"
#include "formats/json.h"
#include "setup/variables.h"
#include "tools/units.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MOST_WAITING 64
#define BAR "##############################"

typedef struct {
  FILE *to;
  char *text;
} Batch;

static void deliver(gpointer data, gpointer unused) {
  Batch *batch = data;
  fputs(batch->text, batch->to);
  fflush(batch->to);
  g_free(batch->text);
  g_free(batch);
}

/* Takes @text. */
static void post(Display *self, FILE *to, char *text) {
  g_thread_pool_push(self->writer, g_memdup2(&(Batch){to, text}, sizeof(Batch)), NULL);
}

void display_init(Display *self, const Meter *meter, gboolean json) {
  g_auto(DqVariables) variables = {0};
  guint64 rank, ranks;
  dq_variables_init(&variables, NULL);
  const char *own = dq_variables_get(&variables, "RANK"),
             *all = dq_variables_get(&variables, "RANKS");
  const gboolean is_one_of_many = own && all && dq_text_to_number(own, G_MAXINT, &rank) &&
                                  dq_text_to_number(all, G_MAXINT, &ranks) && ranks > 1;
  *self = (Display){.out = meter->writes_stdout ? stderr : stdout,
                    is_one_of_many ? g_strdup_printf("%lu", rank) : NULL};
  /* mpirun gives each rank a terminal, and joins them. */
  const gboolean can_draw =
      isatty(fileno(self->out)) && !self->rank && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
  self->writer = g_thread_pool_new(deliver, NULL, 1, TRUE, NULL);
  self->style = json ? DISPLAY_JSON : can_draw ? DISPLAY_TABLE : DISPLAY_LINES;
}

void display_clear(Display *self) {
  g_thread_pool_free(self->writer, FALSE, TRUE);
  g_free(self->rank);
}

static void erase(Display *self) {
  if (self->drawn)
    post(self, self->out, g_strdup_printf("\r\033[%uA\033[J", self->drawn));
  self->drawn = 0;
}

void display_say(Display *self, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  if (self->listener)
    self->listener(text, self->listener_data);
  erase(self);
  post(self, stderr,
       self->rank ? g_strdup_printf("rank %s: %s\n", self->rank, text)
                  : g_strconcat(text, "\n", NULL));
}

static void append_counters(GString *text, const char *title, const GstStructure *counters) {
  for (int i = 0; i < gst_structure_n_fields(counters); i++) {
    const char *name = gst_structure_nth_field_name(counters, i);
    g_string_append_printf(text, "%s%s %s %lu",
                           i           ? ","
                           : text->len ? "; "
                                       : "",
                           i ? "" : title, name, counter_of(counters, name));
  }
}

static char *describe_state(const Row *row, gboolean is_final) {
  GString *text = g_string_new(NULL);
  const double hours = row->seconds_until_full / 3600;
  append_counters(text, "LOST", row->loss);
  if (!text->len && !row->location)
    g_string_append(text, "no loss");
  append_counters(text, "besides", row->other);
  if (row->disk_free >= 0)
    g_string_append_printf(text, "%s%s free", text->len ? "; " : "",
                           quantity((double)row->disk_free, "B").text);
  if (row->disk_free >= 0 && hours < 100 && !is_final)
    g_string_append_printf(text, ", full in %.0f %s", hours < 2 ? hours * 60 : hours,
                           hours < 2 ? "min" : "h");
  return g_string_free(text, FALSE);
}

enum { RATE, PACKETS, BYTES, FRAMES, CELLS };

static void fill_cells(const Row *row, Quantity *cells) {
  const GstStructure *stats = row->stats;
  if (gst_structure_has_field(stats, "bytes")) {
    cells[RATE] = quantity(row->rates[FOR_REPORTS].bits_per_second, "b/s");
    cells[BYTES] = quantity((double)counter_of(stats, "bytes"), "B");
  }
  if (gst_structure_has_field(stats, "packets"))
    cells[PACKETS] = quantity(row->rates[FOR_REPORTS].packets_per_second, "pps");
  if (gst_structure_has_field(stats, "frames"))
    g_snprintf(cells[FRAMES].text, sizeof cells->text, "%lu", counter_of(stats, "frames"));
}

static void write_lines(const Display *self, const Meter *meter, gboolean is_final, GString *text) {
  g_autofree char *start =
      g_strdup_printf("%s%s%s%s%.1f s", self->rank ? "rank " : "", self->rank ? self->rank : "",
                      self->rank ? ": " : "", is_final ? "in all " : "", meter->seconds);
  if (meter->progress >= 0)
    g_string_append_printf(text, "%s progress: %d%%\n", start, (int)(meter->progress * 100));
  EACH_ROW (meter) {
    g_autofree char *state = describe_state(row, is_final);
    Quantity cells[CELLS] = {0};
    fill_cells(row, cells);
    g_string_append_printf(text, "%s %s:", start, GST_OBJECT_NAME(row->element));
    for (guint i = 0; i < CELLS; i++)
      if (*cells[i].text)
        g_string_append_printf(text, " %s%s,", cells[i].text, i == FRAMES ? " frames" : "");
    g_string_truncate(text, text->len - !*state);
    g_string_append_printf(text, "%s%s\n", *state ? " " : "", state);
  }
}

static void write_table(const Meter *meter, gboolean is_final, GString *text) {
  const guint64 seconds = (guint64)meter->seconds;
  const int full = strlen(BAR);
  int width = strlen("element");
  EACH_ROW (meter)
    width = MAX(width, (int)strlen(GST_OBJECT_NAME(row->element)));
  g_string_append_printf(text, "%lu:%02lu:%02lu", seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (meter->progress >= 0)
    g_string_append_printf(text, "  [%-*.*s] %d%%", full, (int)(meter->progress * full), BAR,
                           (int)(meter->progress * 100));
  g_string_append_printf(text, "\n%-*s %10s %10s %8s %8s  loss, disk\n", width, "element",
                         is_final ? "mean rate" : "rate", "packets", "total", "frames");
  EACH_ROW (meter) {
    g_autofree char *state = describe_state(row, is_final);
    Quantity cells[CELLS] = {0};
    fill_cells(row, cells);
    g_string_append_printf(text, "%-*s %10s %10s %8s %8s  %s\n", width,
                           GST_OBJECT_NAME(row->element), cells[RATE].text, cells[PACKETS].text,
                           cells[BYTES].text, cells[FRAMES].text, state);
  }
}

/* With those that the terminal wraps. The table is ASCII. */
static guint count_screen_lines(const Display *self, const char *text) {
  struct winsize screen = {0};
  guint lines = 0;
  ioctl(fileno(self->out), TIOCGWINSZ, &screen);
  for (gsize length; *text; text += length + 1) {
    length = strcspn(text, "\n");
    lines += 1 + (screen.ws_col && length ? (length - 1) / screen.ws_col : 0);
  }
  return lines;
}

static JsonObject *lane_losses_to_json(const GstStructure *stats) {
  JsonObject *object = json_object_new();
  for (guint i = 0; lane_loss_at(stats, i); i++)
    json_object_set_int_member(object, gst_structure_get_string(lane_loss_at(stats, i), "lane"),
                               (gint64)counter_of(lane_loss_at(stats, i), "lost"));
  return object;
}

static JsonObject *to_json(const GstStructure *structure) {
  JsonObject *object = json_object_new();
  for (int i = 0; i < gst_structure_n_fields(structure); i++) {
    const char *name = gst_structure_nth_field_name(structure, i);
    if (gst_structure_has_field_typed(structure, name, G_TYPE_STRING))
      json_object_set_string_member(object, name, gst_structure_get_string(structure, name));
    else if (g_str_equal(name, LANE_LOSS))
      json_object_set_object_member(object, name, lane_losses_to_json(structure));
    else
      json_object_set_int_member(object, name, (gint64)counter_of(structure, name));
  }
  return object;
}

JsonObject *display_make_report(const Meter *meter, Audience audience, gboolean is_final) {
  JsonObject *report = json_object_new(), *elements = json_object_new();
  json_object_set_double_member(report, "seconds", meter->seconds);
  json_object_set_boolean_member(report, "final", is_final);
  json_object_set_boolean_member(report, "lost", meter->has_loss);
  if (meter->progress >= 0)
    json_object_set_double_member(report, "progress", meter->progress);
  json_object_set_object_member(report, "elements", elements);
  EACH_ROW (meter) {
    const Rates *rates = &row->rates[audience];
    JsonObject *element = to_json(row->stats);
    if (gst_structure_has_field(row->stats, "bytes"))
      json_object_set_int_member(element, "bits-per-second", (gint64)rates->bits_per_second);
    if (gst_structure_has_field(row->stats, "packets"))
      json_object_set_int_member(element, "packets-per-second", (gint64)rates->packets_per_second);
    if (row->disk_free >= 0)
      json_object_set_int_member(element, "disk-free", row->disk_free);
    if (isfinite(row->seconds_until_full))
      json_object_set_double_member(element, "seconds-until-full", row->seconds_until_full);
    json_object_set_object_member(element, "loss", to_json(row->loss));
    json_object_set_object_member(elements, GST_OBJECT_NAME(row->element), element);
  }
  return report;
}

static void write_json(const Display *self, const Meter *meter, gboolean is_final, GString *text) {
  g_autoptr(JsonObject) report = display_make_report(meter, FOR_REPORTS, is_final);
  g_autoptr(JsonNode) root = json_node_init_object(json_node_alloc(), report);
  if (self->rank)
    json_object_set_int_member(report, "rank", g_ascii_strtoll(self->rank, NULL, 10));
  g_autofree char *line = dq_json_to_text(root, FALSE);
  g_string_append_printf(text, "%s\n", line);
}

void display_show(Display *self, const Meter *meter, gboolean is_final) {
  if (!is_final && g_thread_pool_unprocessed(self->writer) > MOST_WAITING)
    return;
  GString *text = g_string_new(NULL);
  erase(self);
  switch (self->style) {
  case DISPLAY_LINES: write_lines(self, meter, is_final, text); break;
  case DISPLAY_JSON: write_json(self, meter, is_final, text); break;
  case DISPLAY_TABLE:
    write_table(meter, is_final, text);
    self->drawn = is_final ? 0 : count_screen_lines(self, text->str);
  }
  post(self, self->out, g_string_free(text, FALSE));
}
