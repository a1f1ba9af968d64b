/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/history.h"

#define BINS 120
#define MOST_MESSAGES 100

/* One loss counter of one element. */
typedef struct {
  GstElement *element;
  const char *counter; /* Interned. */
  guint64 total, bins[BINS];
} Series;

typedef struct {
  double seconds;
  char text[];
} Message;

struct History {
  GPtrArray *series;
  guint bin_seconds; /* It doubles whenever the run outgrows the bins. */
  GQueue messages;   /* Newest first. */
};

History *history_new(void) {
  const History self = {.series = g_ptr_array_new_with_free_func(g_free), .bin_seconds = 1};
  return g_memdup2(&self, sizeof self);
}

void history_free(History *self) {
  g_ptr_array_unref(self->series);
  g_queue_clear_full(&self->messages, g_free);
  g_free(self);
}

static Series *find_series(History *self, GstElement *element, const char *counter) {
  const Series wanted = {.element = element, .counter = g_intern_string(counter)};
  for (guint i = 0; i < self->series->len; i++) {
    Series *series = self->series->pdata[i];
    if (series->element == element && series->counter == wanted.counter)
      return series;
  }
  g_ptr_array_add(self->series, g_memdup2(&wanted, sizeof wanted));
  return self->series->pdata[self->series->len - 1];
}

static void merge_bins(gpointer data, gpointer unused) {
  guint64 *bins = ((Series *)data)->bins;
  for (gsize i = 0; i < BINS; i++)
    bins[i] = i < BINS / 2 ? bins[2 * i] + bins[2 * i + 1] : 0;
}

void history_add_loss(History *self, const Meter *meter) {
  for (; meter->seconds >= (double)self->bin_seconds * BINS; self->bin_seconds *= 2)
    g_ptr_array_foreach(self->series, merge_bins, NULL);
  EACH_ROW (meter)
    for (int i = 0; i < gst_structure_n_fields(row->loss); i++) {
      const char *counter = gst_structure_nth_field_name(row->loss, i);
      Series *series = find_series(self, row->element, counter);
      const guint64 total = MAX(counter_of(row->loss, counter), series->total);
      series->bins[(guint)meter->seconds / self->bin_seconds] += total - series->total;
      series->total = total;
    }
}

void history_add_message(History *self, double seconds, const char *text) {
  const gsize size = strlen(text) + 1;
  Message *message = g_malloc(sizeof *message + size);
  message->seconds = seconds;
  memcpy(message->text, text, size);
  g_queue_push_head(&self->messages, message);
  if (self->messages.length > MOST_MESSAGES)
    g_free(g_queue_pop_tail(&self->messages));
}

static void write_series(gpointer data, gpointer list) {
  const Series *series = data;
  JsonObject *object = json_object_new();
  JsonArray *bins = json_array_sized_new(BINS);
  for (guint i = 0; i < BINS; i++)
    json_array_add_int_element(bins, (gint64)series->bins[i]);
  json_object_set_string_member(object, "element", GST_OBJECT_NAME(series->element));
  json_object_set_string_member(object, "counter", series->counter);
  json_object_set_array_member(object, "bins", bins);
  json_array_add_object_element(list, object);
}

void history_write(const History *self, JsonObject *state) {
  JsonArray *loss = json_array_new(), *messages = json_array_new();
  g_ptr_array_foreach(self->series, write_series, loss);
  for (const GList *link = self->messages.head; link; link = link->next) {
    const Message *message = link->data;
    JsonObject *object = json_object_new();
    json_object_set_double_member(object, "seconds", message->seconds);
    json_object_set_string_member(object, "text", message->text);
    json_array_add_object_element(messages, object);
  }
  json_object_set_array_member(state, "loss", loss);
  json_object_set_int_member(state, "bin-seconds", self->bin_seconds);
  json_object_set_array_member(state, "messages", messages);
}
