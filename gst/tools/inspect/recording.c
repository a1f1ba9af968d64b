/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/recording.h"

#include "formats/names.h"
#include "private/caps.h"
#include "record/replay.h"
#include "tools/inspect/survey.h"
#include "tools/units.h"

#include <stdio.h>

#define INDEX_ENDING ".index.jsonl"
#define SHOWN_RUNS 8
#define SHOWN_HOLES 8
#define MOST_FIELDS 32
/* Other people's files have no frames, and are cut as filesrc-gds cuts them by default. */
#define FRAME_SAMPLES 65536

typedef struct {
  gint64 first, last; /* In nanoseconds since 1970. */
  guint64 frames;     /* That have such a time. */
} TimeSpan;

typedef struct {
  guint64 first, last; /* The indices of its frames. */
  guint64 frames;
} Run;

typedef struct {
  char name[DQ_MAX_FIELD_NAME + 1];
  guint64 first, last, least, most, values, absent;
} HeaderValue;

typedef struct {
  guint64 frames, bytes, runs, skipped;
  guint64 slots, missing, holes, incomplete, unmasked;
  guint64 type_changes, retunes;
  double seconds;
  DqFrameType first_type, last_type;
  gboolean has_type;
  DqRetune tuning; /* At the end of the last frame. */
  Run run;         /* The last so far. */
  TimeSpan arrival, sensor;
  GString *run_lines, *hole_lines;
  HeaderValue fields[MOST_FIELDS];
  guint field_count;
} Contents;

/* The path of the samples, if @path is that of their index. */
static char *without_index_ending(const char *path) {
  return g_strndup(path, strlen(path) -
                             (g_str_has_suffix(path, INDEX_ENDING) ? strlen(INDEX_ENDING) : 0));
}

/* A capture is known by its first bytes, whatever its name is. */
static gboolean begins_as_capture(const char *path) {
  static const guint32 magics[] = {0xA1B2C3D4, 0xA1B23C4D, 0x0A0D0D0A};
  guint32 magic = 0;
  FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
  const gboolean is_read = file && fread(&magic, sizeof magic, 1, file) == 1;
  if (file)
    fclose(file);
  for (guint i = 0; is_read && i < G_N_ELEMENTS(magics); i++)
    if (magic == magics[i] || magic == GUINT32_SWAP_LE_BE(magics[i]))
      return TRUE;
  return FALSE;
}

static gboolean has_index(const char *samples) {
  g_autofree char *index = dq_name_of_index(samples);
  return g_file_test(index, G_FILE_TEST_EXISTS);
}

gboolean is_recording(const char *path) {
  g_autofree char *samples = without_index_ending(path);
  if (strstr(path, "://") || begins_as_capture(path))
    return FALSE;
  return has_index(samples) || dq_file_format_is_array(dq_file_format_find(0, samples)) ||
         (dq_name_ends_in(samples, ".raw") && g_file_test(samples, G_FILE_TEST_IS_REGULAR));
}

static void add_time(TimeSpan *span, gint64 time) {
  span->first = span->frames++ ? MIN(span->first, time) : time;
  span->last = MAX(span->last, time);
}

static void end_run(Contents *self) {
  if (self->runs && self->runs <= SHOWN_RUNS)
    g_string_append_printf(self->run_lines, "             run %lu: %lu frame%s, from %lu to %lu\n",
                           self->runs, self->run.frames, self->run.frames == 1 ? "" : "s",
                           self->run.first, self->run.last);
}

static void add_to_run(Contents *self, const DqFrameInfo *info) {
  if (!self->runs || info->discont || info->index <= self->run.last) {
    end_run(self);
    self->runs++;
    self->run = (Run){.first = info->index};
  } else {
    self->skipped += info->index - self->run.last - 1;
  }
  self->run.last = info->index;
  self->run.frames++;
}

static void add_holes(Contents *self, const DqFrameInfo *info) {
  self->slots += info->slots;
  self->missing += info->missing;
  self->incomplete += info->missing > 0;
  self->unmasked += info->slots == 0;
  for (guint first = 0, count; (count = dq_frame_info_next_hole(info, &first)); first += count)
    if (++self->holes <= SHOWN_HOLES)
      g_string_append_printf(self->hole_lines,
                             "             frame %lu of run %lu: %u slot%s from slot %u\n",
                             info->index, self->runs, count, count == 1 ? "" : "s", first);
}

static HeaderValue *find_field(Contents *self, const char *name) {
  for (guint i = 0; i < self->field_count; i++)
    if (g_str_equal(self->fields[i].name, name))
      return &self->fields[i];
  if (self->field_count == MOST_FIELDS)
    return NULL;
  HeaderValue *field = &self->fields[self->field_count++];
  g_strlcpy(field->name, name, sizeof field->name);
  field->least = G_MAXUINT64;
  return field;
}

static void add_fields(Contents *self, const DqFrameInfo *info) {
  for (guint i = 0; i < info->fields; i++) {
    HeaderValue *field = find_field(self, dq_frame_info_field_name(info, i));
    for (guint lane = 0; field && lane < info->field_lanes; lane++) {
      guint64 value;
      if (!dq_frame_info_get_value(info, i, lane, &value)) {
        field->absent++;
        continue;
      }
      field->first = field->values++ ? field->first : value;
      field->last = value;
      field->least = MIN(field->least, value);
      field->most = MAX(field->most, value);
    }
  }
}

static gboolean has_changed(double before, double now) {
  return before != 0 && now != 0 && before != now;
}

/* A frame also lists the tuning that a stream begins with, and repeats it after a pause. Those are
 * no changes, and neither is a value that was unknown until then. */
static void add_retunes(Contents *self, const DqFrame *frame) {
  const DqRetune *retunes = dq_frame_info_retunes(frame->info);
  if (frame->type && (self->frames == 1 || !frame->info->retunes))
    self->tuning = (DqRetune){.frequency = frame->type->frequency, .rate = frame->type->rate};
  for (guint i = 0; i < frame->info->retunes; i++) {
    self->retunes += (self->frames > 1 || retunes[i].sample > 0) &&
                     (has_changed(self->tuning.frequency, retunes[i].frequency) ||
                      has_changed(self->tuning.rate, retunes[i].rate));
    self->tuning = retunes[i];
  }
}

static void add_frame(Contents *self, const DqFrame *frame) {
  const DqFrameInfo *info = frame->info;
  self->frames++;
  self->bytes += frame->size;
  if (frame->type) {
    self->type_changes += self->has_type && !dq_frame_type_equal(&self->last_type, frame->type);
    self->first_type = self->has_type ? self->first_type : *frame->type;
    self->last_type = *frame->type;
    self->has_type = TRUE;
    self->seconds += dq_frame_type_duration(frame->type);
  }
  if (!info) {
    self->unmasked++;
    return;
  }
  add_to_run(self, info);
  add_holes(self, info);
  add_fields(self, info);
  add_retunes(self, frame);
  if (info->time)
    add_time(&self->arrival, info->time);
  if (info->sensor_time != DQ_NO_SENSOR_TIME)
    add_time(&self->sensor, info->sensor_time);
}

static void print_type(const char *label, const DqFrameType *type) {
  g_autofree char *shape = dq_shape_to_text(&type->shape);
  printf("  %-10s %s%s, shape %s", label, type->is_complex ? "complex " : "", type->format, shape);
  if (type->lanes > 1)
    printf(", %u lanes", type->lanes);
  if (type->rate > 0)
    printf(", %.15g samples a second", type->rate);
  if (type->frequency != 0)
    printf(", at %.15g Hz", type->frequency);
  putchar('\n');
}

static void print_samples(const Contents *self) {
  if (self->has_type)
    print_type("samples", &self->first_type);
  if (self->type_changes) {
    printf("  changes    %lu of the format, shape, rate or frequency\n", self->type_changes);
    print_type("at the end", &self->last_type);
  }
  if (self->retunes)
    printf("  retunes    %lu\n", self->retunes);
  if (self->seconds > 0)
    printf("  duration   %.9g s, by the sample rate\n", self->seconds);
}

static void print_runs(const Contents *self) {
  if (!self->runs)
    return;
  printf("  runs       %lu\n%s", self->runs, self->run_lines->str);
  if (self->runs > SHOWN_RUNS)
    printf("             and %lu more\n", self->runs - SHOWN_RUNS);
  if (self->skipped)
    printf("  skipped    %lu frame numbers within runs\n", self->skipped);
}

static void print_holes(const Contents *self) {
  if (self->holes)
    printf("  holes      %lu, in %lu frame%s: %lu of %lu slots are missing\n%s", self->holes,
           self->incomplete, self->incomplete == 1 ? "" : "s", self->missing, self->slots,
           self->hole_lines->str);
  else if (self->unmasked < self->frames)
    printf("  holes      none in %lu slots\n", self->slots);
  if (self->holes > SHOWN_HOLES)
    printf("             and %lu more\n", self->holes - SHOWN_HOLES);
  if (self->unmasked)
    printf("  holes      unknown in %lu frame%s\n", self->unmasked, self->unmasked == 1 ? "" : "s");
}

static void print_instant(gint64 time) {
  const gint64 fraction = (time % DQ_SECOND + DQ_SECOND) % DQ_SECOND;
  g_autoptr(GDateTime) date =
      g_date_time_new_from_unix_utc(time / DQ_SECOND - (time % DQ_SECOND < 0));
  g_autofree char *text = g_date_time_format(date, "%Y-%m-%dT%H:%M:%S");
  printf("%s.%09ldZ", text, fraction);
}

static void print_times(const char *label, const TimeSpan *span, guint64 frames) {
  printf("  %-10s ", label);
  if (!span->frames) {
    puts("no time is recorded");
    return;
  }
  print_instant(span->first);
  fputs(" to ", stdout);
  print_instant(span->last);
  if (span->frames < frames)
    printf(", for %lu of the frames", span->frames);
  putchar('\n');
}

static void print_field(const HeaderValue *field) {
  printf("  field      %s: ", field->name);
  if (field->values)
    printf("first %lu, last %lu, least %lu, greatest %lu%s", field->first, field->last,
           field->least, field->most, field->absent ? ", " : "");
  if (field->absent)
    printf("%lu missing", field->absent);
  putchar('\n');
}

static void print_contents(const Contents *self, const char *path) {
  printf("%s: a recording of %lu frame%s, with %s of samples\n", path, self->frames,
         self->frames == 1 ? "" : "s", quantity((double)self->bytes, "B").text);
  if (!self->frames)
    return;
  print_samples(self);
  print_runs(self);
  print_holes(self);
  print_times("arrival", &self->arrival, self->frames);
  print_times("sensor", &self->sensor, self->frames);
  for (guint i = 0; i < self->field_count; i++)
    print_field(&self->fields[i]);
}

/* No sample is read. */
static gboolean print_frames(DqFrameIndex *index, const char *path, GError **error) {
  g_autoptr(GString) run_lines = g_string_new(NULL), hole_lines = g_string_new(NULL);
  Contents contents = {.run_lines = run_lines, .hole_lines = hole_lines};
  DqRecord record;
  guint64 offset, number = 0;
  for (; number < index->count && index->get(index, number, &record, &offset, error); number++) {
    add_frame(&contents, &record.frame);
    dq_frame_clear(&record.frame);
  }
  end_run(&contents);
  print_contents(&contents, path);
  if (number == index->count && index->failure)
    g_propagate_error(error, g_error_copy(index->failure));
  return number == index->count && !index->failure;
}

gboolean print_recording(const char *path, GError **error) {
  g_autofree char *samples = without_index_ending(path);
  const DqReplaySettings settings = {
      .location = samples, .frame_samples = FRAME_SAMPLES, .read_type = gst_daqiri_caps_read_text};
  if (dq_file_format_find(0, samples) == &dq_raw_format && !has_index(samples))
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "\"%s\" is no capture, and only its index could tell what it holds. Put "
                   "\"%s" INDEX_ENDING "\" back beside it.",
                   samples, samples);
  DqReport report;
  DqWaker waker;
  dq_report_init(&report, dq_replay_counters, print_notice, NULL);
  dq_waker_init(&waker);
  DqReplay *replay = dq_replay_new(&settings, DQ_HOST_MEMORY, &report, &waker, error);
  const gboolean is_whole = replay && print_frames(dq_replay_frame_index(replay), path, error);
  g_clear_pointer(&replay, dq_replay_free);
  dq_waker_clear(&waker);
  dq_report_clear(&report);
  return is_whole;
}
