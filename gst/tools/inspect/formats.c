/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/formats.h"

#include "tools/inspect/catalog.h"
#include "tools/inspect/line.h"

#include <stdio.h>

/* The flows that are one stream in one format. */
typedef struct {
  const KnownPipeline *pipeline;
  const DqDescription *description;
  GPtrArray *flows; /* Of Flow, with the most bytes first. */
  DqRecognition recognition;
  guint packets; /* Those that were looked at. */
  Trial trial;
} Stream;

struct Formats {
  const Survey *survey;
  const char *source;
  GPtrArray *catalog, *streams;
};

static void free_stream(gpointer data) {
  Stream *stream = data;
  g_ptr_array_unref(stream->flows);
  dq_recognition_clear(&stream->recognition);
  trial_clear(&stream->trial);
  g_free(stream);
}

static Stream *find_group(const Formats *self, const DqDescription *description,
                          const char *group) {
  for (guint i = 0; group && i < self->streams->len; i++) {
    Stream *stream = self->streams->pdata[i];
    if (stream->description == description && g_strcmp0(stream->recognition.group, group) == 0)
      return stream;
  }
  return NULL;
}

static void match_flow(Formats *self, const KnownPipeline *pipeline, Flow *flow,
                       const GArray *packets) {
  for (guint i = 0; i < pipeline->described.descriptions->len; i++) {
    const DqDescription *description = pipeline->described.descriptions->pdata[i];
    g_auto(DqRecognition) recognition = {0};
    if (!dq_recognize(description, packets, TRUE, &recognition))
      continue;
    Stream *stream = find_group(self, description, recognition.group);
    if (!stream) {
      stream = g_new(Stream, 1);
      *stream = (Stream){.pipeline = pipeline,
                         .description = description,
                         .flows = g_ptr_array_new(),
                         .recognition = recognition,
                         .packets = packets->len};
      recognition = (DqRecognition){0};
      g_ptr_array_add(self->streams, stream);
    }
    g_ptr_array_add(stream->flows, flow);
  }
}

/* Applies the whole description to the flows of a group together. */
static gboolean match_group(const Formats *self, Stream *stream) {
  g_autoptr(GArray) packets = excerpt_list(self->survey->excerpt, stream->flows);
  stream->packets = packets->len;
  dq_recognition_clear(&stream->recognition);
  return dq_recognize(stream->description, packets, FALSE, &stream->recognition);
}

static gboolean has_variable(const Stream *stream, const char *name) {
  return g_hash_table_contains(stream->pipeline->described.variables, name);
}

static gboolean is_tunnelled(const Stream *stream) {
  for (guint i = 0; i < stream->flows->len; i++)
    if (((Flow *)stream->flows->pdata[i])->tunnel)
      return TRUE;
  return FALSE;
}

/* The setting of FLOWS, or NULL if none is needed. */
static char *write_flows(const Formats *self, const Stream *stream) {
  g_autoptr(GString) rules = g_string_new(NULL);
  if (stream->flows->len == self->survey->flows->len && !is_tunnelled(stream))
    return NULL;
  for (guint i = 0; i < stream->flows->len; i++) {
    g_autofree char *rule = write_rule(stream->flows->pdata[i], self->survey->flows);
    g_string_append_printf(rules, "%s%s", i ? ";" : "", rule ? rule : "all");
  }
  return g_strconcat(DQ_FLOWS_VARIABLE "=", rules->str, NULL);
}

/* NAME=VALUE for each variable that is filled in. */
static GStrv list_variables(const Formats *self, const Stream *stream, gboolean with_flows) {
  const Flow *flow = stream->flows->pdata[0];
  GPtrArray *words = g_ptr_array_new();
  char *flows =
      with_flows && has_variable(stream, DQ_FLOWS_VARIABLE) ? write_flows(self, stream) : NULL;
  g_ptr_array_add(words, g_strconcat(DQ_SOURCE_VARIABLE "=", self->source, NULL));
  if (flows)
    g_ptr_array_add(words, flows);
  if (flow->segment_size && has_variable(stream, DQ_SEGMENT_VARIABLE))
    g_ptr_array_add(words, g_strdup_printf(DQ_SEGMENT_VARIABLE "=%u", flow->segment_size));
  for (guint i = 0; i < stream->recognition.given->len; i++)
    g_ptr_array_add(words, g_strdup(stream->recognition.given->pdata[i]));
  g_ptr_array_add(words, NULL);
  return (GStrv)g_ptr_array_free(words, FALSE);
}

/* The excerpt has no tunnels, so a rule that looks into one is left out. A pipeline that cannot be
 * told its flows gets all that it would get from the source. */
static Trial try_stream(const Formats *self, const Stream *stream) {
  g_auto(GStrv) given = list_variables(self, stream, !is_tunnelled(stream));
  g_autoptr(GPtrArray) plain = g_ptr_array_new();
  for (guint i = 0; i < self->survey->flows->len; i++)
    if (!((Flow *)self->survey->flows->pdata[i])->tunnel)
      g_ptr_array_add(plain, self->survey->flows->pdata[i]);
  return trial_run(stream->pipeline->text, (const char *const *)given, self->survey->excerpt,
                   has_variable(stream, DQ_FLOWS_VARIABLE) ? stream->flows : plain);
}

Formats *formats_find(const Survey *survey, guint count, const char *source) {
  Formats *self = g_new(Formats, 1);
  *self = (Formats){.survey = survey,
                    .source = source,
                    .catalog = catalog_read(),
                    .streams = g_ptr_array_new_with_free_func(free_stream)};
  for (guint i = 0; i < count; i++) {
    g_autoptr(GPtrArray) flow = g_ptr_array_new();
    g_ptr_array_add(flow, survey->flows->pdata[i]);
    g_autoptr(GArray) packets = excerpt_list(survey->excerpt, flow);
    for (guint j = 0; j < self->catalog->len; j++)
      match_flow(self, self->catalog->pdata[j], flow->pdata[0], packets);
  }
  for (guint i = self->streams->len; i--;) {
    Stream *stream = self->streams->pdata[i];
    if (stream->recognition.group && !match_group(self, stream))
      g_ptr_array_remove_index(self->streams, i);
    else
      stream->trial = try_stream(self, stream);
  }
  return self;
}

void formats_free(Formats *self) {
  g_ptr_array_unref(self->streams);
  g_ptr_array_unref(self->catalog);
  g_free(self);
}

static void print_command(const Formats *self, const Stream *stream) {
  g_auto(GStrv) given = list_variables(self, stream, TRUE);
  g_autofree char *absolute = g_canonicalize_filename(stream->pipeline->path, NULL);
  g_autofree char *path = quote_value(absolute);
  printf("    gst-daqiri run %s", path);
  for (GStrv word = given; *word; word++) {
    const int name = (int)strcspn(*word, "=");
    g_autofree char *value = quote_value(*word + name + 1);
    printf(" %.*s=%s", name, *word, value);
  }
  putchar('\n');
}

static guint number_of(const Formats *self, const Flow *flow) {
  guint index = 0;
  g_ptr_array_find(self->survey->flows, flow, &index);
  return index + 1;
}

static gboolean suits(const Stream *stream) {
  const guint data = stream->recognition.data_packets;
  return !stream->trial.has_begun || trial_keeps(&stream->trial, data, data / 100);
}

/* A trial of several flows together cannot be compared with that of one, so it passes. */
gboolean formats_confirm(const Formats *self, guint index, const Trial *guess) {
  for (guint i = 0; i < self->streams->len; i++) {
    const Stream *stream = self->streams->pdata[i];
    const Trial *trial = &stream->trial;
    if (suits(stream) && g_ptr_array_find(stream->flows, self->survey->flows->pdata[index], NULL) &&
        (!guess || !trial->has_begun || stream->flows->len > 1 ||
         (trial->missing == guess->missing && trial->breaks == guess->breaks)))
      return TRUE;
  }
  return FALSE;
}

gboolean formats_know(const Formats *self, guint index) {
  return formats_confirm(self, index, NULL);
}

static void print_stream(const Formats *self, const Stream *stream) {
  const DqRecognition *recognition = &stream->recognition;
  const guint data = recognition->data_packets;
  const gboolean is_bad = !suits(stream);
  printf("  %s %s", is_bad ? "It resembles" : "Recognised as", stream->description->title);
  for (guint i = 1; i < stream->flows->len; i++)
    printf(i > 1                    ? ", %u"
           : stream->flows->len > 2 ? ", together with flows %u"
                                    : ", together with flow %u",
           number_of(self, stream->flows->pdata[i]));
  if (is_bad) {
    printf(", but %s does not suit it.\n", stream->pipeline->path);
    trial_print(&stream->trial, stream->packets, stream->flows);
    return;
  }
  puts(":");
  print_command(self, stream);
  trial_print(&stream->trial, stream->packets, stream->flows);
  if (data < stream->packets)
    printf("  By the format's description, %u of the packets %s not data.\n",
           stream->packets - data, stream->packets - data == 1 ? "is" : "are");
  if (recognition->unknown->len) {
    g_autofree char *names = g_strjoinv(", ", (GStrv)recognition->unknown->pdata);
    printf("  The packets do not show %s. Check the default in that file.\n", names);
  }
}

void formats_print(const Formats *self, guint index) {
  const Flow *flow = self->survey->flows->pdata[index];
  for (guint i = 0; i < self->streams->len; i++) {
    const Stream *stream = self->streams->pdata[i];
    if (stream->flows->pdata[0] == flow)
      print_stream(self, stream);
    else if (g_ptr_array_find(stream->flows, flow, NULL))
      printf("  It is part of the stream of flow %u.\n", number_of(self, stream->flows->pdata[0]));
  }
}
