/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/sigmf/annotations.h"

#include "data/validity.h"
#include "formats/fixed-framing.h"
#include "formats/sensor-json.h"

/* Header values have limits of their own, because a counter among them changes with every frame. */
#define MOST_FIELD_RUNS 10000
#define MOST_FIELD_TEXT DQ_MIB

typedef struct {
  guint64 begin, end;
  char *values; /* As JSON. NULL for the last run, if that is too much to list. */
} FieldRun;

struct DqSigmfAnnotations {
  DqSigmfLimit *limit;
  guint64 sample_size;
  GArray *holes, *runs;
  gsize text_size; /* Of all runs' values. */
};

static void clear_run(gpointer run) {
  g_free(((FieldRun *)run)->values);
}

DqSigmfAnnotations *dq_sigmf_annotations_new(DqSigmfLimit *limit, guint64 sample_size) {
  DqSigmfAnnotations *self = g_new(DqSigmfAnnotations, 1);
  *self = (DqSigmfAnnotations){.limit = limit,
                               .sample_size = sample_size,
                               .holes = g_array_new(FALSE, FALSE, sizeof(DqFileHole)),
                               .runs = g_array_new(FALSE, FALSE, sizeof(FieldRun))};
  g_array_set_clear_func(self->runs, clear_run);
  return self;
}

void dq_sigmf_annotations_free(DqSigmfAnnotations *self) {
  g_array_unref(self->holes);
  g_array_unref(self->runs);
  g_free(self);
}

/* @offset is that of the frame which has the hole. */
static void add_hole(DqSigmfAnnotations *self, guint64 offset, DqFileHole hole) {
  DqFileHole *last =
      self->holes->len ? &g_array_index(self->holes, DqFileHole, self->holes->len - 1) : NULL;
  if (last && last->end == hole.begin && last->is_unknown == hole.is_unknown)
    last->end = hole.end;
  else if (dq_sigmf_limit_take(self->limit, offset))
    g_array_append_val(self->holes, hole);
}

static void add_holes(DqSigmfAnnotations *self, const DqFrame *frame, guint64 offset) {
  if (!frame->info->slots)
    add_hole(self, offset,
             (DqFileHole){.begin = offset, .end = offset + frame->size, .is_unknown = TRUE});
  g_autoptr(GArray) holes = frame->info->missing ? dq_validity_get_holes(frame) : NULL;
  for (guint i = 0; holes && i < holes->len; i++) {
    const DqHole hole = g_array_index(holes, DqHole, i);
    add_hole(self, offset,
             (DqFileHole){.begin = offset + hole.offset, .end = offset + hole.offset + hole.size});
  }
}

static void add_fields(DqSigmfAnnotations *self, const DqFrame *frame, guint64 offset) {
  FieldRun *last =
      self->runs->len ? &g_array_index(self->runs, FieldRun, self->runs->len - 1) : NULL;
  FieldRun run = {.begin = offset, .end = offset + frame->size};
  if (last && !last->values) {
    last->end = run.end;
    return;
  }
  g_autoptr(GString) values = g_string_new(NULL);
  dq_sensor_json_add_fields(values, frame->info);
  if (last && last->end == offset && g_str_equal(last->values, values->str)) {
    last->end = run.end;
    return;
  }
  self->text_size += values->len;
  if (self->runs->len < MOST_FIELD_RUNS && self->text_size <= MOST_FIELD_TEXT)
    run.values = g_strdup(values->str);
  else
    dq_report_notice(self->limit->report, DQ_NOTICE_INFO,
                     "SigMF's metadata has no room for more header values. From sample %lu on, "
                     "only the index lists them.",
                     offset / self->sample_size);
  g_array_append_val(self->runs, run);
}

void dq_sigmf_annotations_add(DqSigmfAnnotations *self, const DqFrame *frame, guint64 offset) {
  add_holes(self, frame, offset);
  if (frame->info->fields)
    add_fields(self, frame, offset);
}

/* It leaves the object open. */
static void begin_annotation(const DqSigmfAnnotations *self, GString *text, guint64 begin,
                             guint64 end, const char *label) {
  const guint64 first = begin / self->sample_size;
  dq_sigmf_begin_entry(text, first);
  g_string_append_printf(text, ", \"core:sample_count\": %lu, \"core:label\": \"%s\"",
                         (end + self->sample_size - 1) / self->sample_size - first, label);
}

void dq_sigmf_annotations_write(const DqSigmfAnnotations *self, GString *text, guint64 end) {
  const DqFileHole *holes = (const DqFileHole *)self->holes->data;
  const FieldRun *runs = (const FieldRun *)self->runs->data;
  for (guint hole = 0, run = 0;; g_string_append_c(text, '}')) {
    const guint64 hole_begin = hole < self->holes->len ? holes[hole].begin : end;
    const guint64 run_begin = run < self->runs->len ? runs[run].begin : end;
    if (MIN(hole_begin, run_begin) >= end)
      return;
    if (hole_begin < run_begin) {
      const DqFileHole *next = &holes[hole++];
      begin_annotation(self, text, next->begin, MIN(next->end, end),
                       next->is_unknown ? DQ_SIGMF_HOLES_UNKNOWN : DQ_SIGMF_MISSING);
      continue;
    }
    const FieldRun *next = &runs[run++];
    begin_annotation(self, text, next->begin, MIN(next->end, end),
                     next->values ? "fields" : "fields-unlisted");
    if (next->values)
      g_string_append_printf(text, ", \"" DQ_SIGMF_FIELDS "\": %s", next->values);
  }
}
