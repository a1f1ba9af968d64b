/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads SigMF's metadata, whoever wrote it. */
#include "base/text.h"
#include "formats/fixed-framing.h"
#include "formats/json.h"
#include "formats/names.h"
#include "formats/sigmf/sigmf.h"
#include "reorder/layout.h"

#include <glib/gstdio.h>

#define MOST_CHANNELS 65536
/* Parsing takes many times the size of the text in memory. */
#define LARGEST_META (64 * DQ_MIB)

typedef struct {
  const DqReplayInput *input;
  DqFrameType type;
  gboolean is_ours;    /* A sink of this project wrote it, so its annotations mark holes. */
  guint64 sample_size; /* With all channels. */
  guint64 end;
  gint64 first_sample; /* A piece of a longer recording may number its samples from here. */
  GArray *runs, *holes;
  char clause[80];
} MetaReader;

/* The functions that take a MetaReader return NULL, or a lower-case clause that says what is wrong.
 *
 * A field that is no number is an error. Taking it for absent would silently give other samples. */
static const char *check_numbers(MetaReader *self, JsonObject *object) {
  static const struct {
    const char *name;
    gboolean is_whole;
  } fields[] = {{"core:sample_rate"},        {"core:frequency"},
                {"core:num_channels", TRUE}, {"core:trailing_bytes", TRUE},
                {"core:offset", TRUE},       {"core:header_bytes", TRUE},
                {"core:global_index", TRUE}, {"core:sample_start", TRUE},
                {"core:sample_count", TRUE}, {DQ_SIGMF_RATE}};
  for (guint i = 0; object && i < G_N_ELEMENTS(fields); i++) {
    const char *name = fields[i].name;
    JsonNode *node = json_object_get_member(object, name);
    if (!node || JSON_NODE_HOLDS_NULL(node) ||
        (fields[i].is_whole ? dq_json_to_integer(node, G_MININT64) != G_MININT64
                            : !isnan(dq_json_real(object, name, NAN))))
      continue;
    g_snprintf(self->clause, sizeof self->clause, "%s must be a %s number, without quotes", name,
               fields[i].is_whole ? "whole" : "finite");
    return self->clause;
  }
  return NULL;
}

static const char *read_global(MetaReader *self, JsonObject *global) {
  const DqReplaySettings *settings = self->input->settings;
  const char *name = dq_json_string(global, "core:datatype");
  const char *caps = dq_json_string(global, DQ_SIGMF_CAPS);
  const gint64 channels = dq_json_integer(global, "core:num_channels", 1);
  const gint64 trailer = dq_json_integer(global, "core:trailing_bytes", 0);
  DqFrameType *type = &self->type, recorded;
  if (!name || !g_regex_match_simple("^[cr]([fiu]32|f64|[iu]16)_[lb]e$|^[cr][iu]8(_[lb]e)?$", name,
                                     G_REGEX_RAW, 0))
    return "core:datatype is missing or unknown";
  if (check_numbers(self, global))
    return self->clause;
  dq_frame_type_init_as(type, name[1] == 'i' ? DQ_SAMPLE_SIGNED : (DqSampleKind)name[1],
                        g_ascii_strtoull(name + 2, NULL, 10), g_str_has_suffix(name, "_be"));
  type->is_complex = name[0] == 'c';
  type->rate = dq_json_real(global, "core:sample_rate", 0);
  type->channels = channels;
  if (channels < 1 || channels > MOST_CHANNELS || type->rate < 0 || trailer < 0 ||
      (guint64)trailer > self->end)
    return "core:num_channels, core:sample_rate or core:trailing_bytes is out of range";
  self->end -= trailer;
  self->first_sample = MAX(dq_json_integer(global, "core:offset", 0), 0);
  self->sample_size = dq_sigmf_sample_size(type);
  dq_fixed_framing_choose_shape(type,
                                MIN(settings->frame_samples, DQ_MAX_FRAME / self->sample_size));
  /* The recorded caps are used only if they agree with the core fields, which may be corrected. */
  self->is_ours = caps != NULL;
  if (caps && settings->read_type(caps, 0, &recorded, NULL) && recorded.kind == type->kind &&
      recorded.bits == type->bits && recorded.big_endian == type->big_endian &&
      recorded.is_complex == type->is_complex && recorded.channels == type->channels &&
      dq_frame_type_size(&recorded) <= DQ_MAX_FRAME && recorded.slots <= DQ_MAX_SLOTS) {
    recorded.rate = !type->rate && recorded.rate < DQ_SIGMF_LEAST_RATE ? recorded.rate : type->rate;
    *type = recorded;
  }
  return NULL;
}

static gint64 read_time(const char *text) {
  g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
  g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, utc) : NULL;
  const gint64 seconds = time ? g_date_time_to_unix(time) : 0;
  if (seconds <= 0 || seconds > G_MAXUINT32)
    return 0;
  const char *fraction = strchr(text, '.');
  return seconds * DQ_SECOND + (fraction ? llround(g_ascii_strtod(fraction, NULL) * DQ_SECOND) : 0);
}

static guint64 to_bytes(const MetaReader *self, gint64 samples) {
  return MIN((guint64)MAX(samples, 0), self->end / self->sample_size) * self->sample_size;
}

/* Gives @run the time and the tuning of its @capture. The run before it had @last_rate. */
static const char *read_tuning(MetaReader *self, JsonObject *capture, double last_rate,
                               DqRun *run) {
  const char *time = dq_json_string(capture, "core:datetime");
  JsonNode *retune = dq_json_member(capture, DQ_SIGMF_RETUNE);
  if (g_strcmp0(dq_json_string(capture, DQ_SIGMF_CLOCK), DQ_SIGMF_SENSOR_CLOCK) == 0)
    run->has_sensor_time =
        time && dq_text_to_time(time, &run->sensor_time) && run->sensor_time >= 0;
  else
    run->time = read_time(time);
  run->frequency = dq_json_real(capture, "core:frequency", 0);
  run->rate = dq_json_real(capture, DQ_SIGMF_RATE, self->type.rate);
  run->follows_on =
      self->runs->len && retune && JSON_NODE_HOLDS_VALUE(retune) && json_node_get_boolean(retune);
  run->is_retune = run->follows_on || run->rate != last_rate;
  return run->rate < 0 ? DQ_SIGMF_RATE " is negative" : NULL;
}

static const char *read_captures(MetaReader *self, JsonArray *captures) {
  const guint64 samples = dq_frame_type_size(&self->type) / self->sample_size;
  guint64 headers = 0;
  DqRun run = {.rate = self->type.rate};
  for (guint i = 0; captures && i < json_array_get_length(captures); i++) {
    JsonObject *capture = dq_json_object(json_array_get_element(captures, i));
    if (check_numbers(self, capture))
      return self->clause;
    const gint64 start = dq_json_integer(capture, "core:sample_start", -1);
    const gint64 header = dq_json_integer(capture, "core:header_bytes", 0);
    const guint64 global = dq_json_integer(capture, "core:global_index", start);
    self->first_sample = i == 0 && start < self->first_sample ? 0 : self->first_sample;
    const guint64 begin =
        MIN(to_bytes(self, MAX(start, 0) - self->first_sample) + headers, self->end);
    if (start < 0 || begin < run.offset || header < 0)
      return "its captures are not in order of core:sample_start";
    if (begin == 0 && (guint64)header > self->end)
      return "core:header_bytes is more than the file of samples holds";
    run.size = begin - run.offset;
    g_array_append_vals(self->runs, &run, run.size > 0);
    headers += MIN((guint64)header, self->end - begin);
    const double last_rate = run.rate;
    run = (DqRun){.offset = MIN(begin + header, self->end),
                  .index = global / samples,
                  .is_aligned = global % samples == 0};
    const char *why = read_tuning(self, capture, last_rate, &run);
    if (why)
      return why;
  }
  run.size = (self->end - run.offset) / self->sample_size * self->sample_size;
  g_array_append_vals(self->runs, &run, run.size > 0);
  const guint64 rest = self->end - run.offset - run.size;
  dq_report_add(self->input->report, DQ_REPLAY_UNLISTED, rest);
  if (rest)
    dq_report_notice(self->input->report, DQ_NOTICE_WARNING,
                     "The last %lu bytes of \"%s\" are no whole sample, and are left out.", rest,
                     self->input->file->path);
  return NULL;
}

static const char *read_annotations(MetaReader *self, JsonArray *annotations) {
  DqFileHole last = {0};
  for (guint i = 0; self->is_ours && annotations && i < json_array_get_length(annotations); i++) {
    JsonObject *annotation = dq_json_object(json_array_get_element(annotations, i));
    if (check_numbers(self, annotation))
      return self->clause;
    const char *label = dq_json_string(annotation, "core:label");
    const guint64 begin = to_bytes(self, dq_json_integer(annotation, "core:sample_start", 0));
    const guint64 end = begin + to_bytes(self, dq_json_integer(annotation, "core:sample_count", 0));
    const gboolean is_unknown = g_strcmp0(label, DQ_SIGMF_HOLES_UNKNOWN) == 0;
    if (is_unknown || g_strcmp0(label, DQ_SIGMF_MISSING) == 0) {
      if (begin < last.begin)
        return "its annotations are not in order of core:sample_start";
      last = (DqFileHole){.begin = begin, .end = MAX(end, last.end), .is_unknown = is_unknown};
      g_array_append_val(self->holes, last);
    } else if (g_strcmp0(label, DQ_SIGMF_UNVERIFIED) == 0 && begin < self->end) {
      dq_report_add(self->input->report, DQ_REPLAY_UNLISTED, self->end - begin);
      dq_report_notice(
          self->input->report, DQ_NOTICE_WARNING,
          "%lu bytes of \"%s\" are left out, because only its index knows their holes. "
          "Put that beside it, or delete the annotation \"" DQ_SIGMF_UNVERIFIED "\".",
          self->end - begin, self->input->file->path);
      self->end = begin;
    }
  }
  return NULL;
}

static char *read_text(const char *path, GError **error) {
  char *text = NULL;
  g_autoptr(GError) reason = NULL;
  GStatBuf status;
  if (g_stat(path, &status) == 0 && (guint64)status.st_size > LARGEST_META) {
    g_set_error(
        error, DQ_ERROR, DQ_ERROR_READ,
        "\"%s\" has more than %lu MiB. Take annotations out, or set format=raw for the bytes.",
        path, LARGEST_META / DQ_MIB);
    return NULL;
  }
  if (!g_file_get_contents(path, &text, NULL, &reason))
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "%s. Put SigMF's metadata beside its samples, or set format=raw for their bytes.",
                reason->message);
  return text;
}

static gboolean is_plain_name(const char *name) {
  return name && !strpbrk(name, "/\\") && !g_str_equal(name, ".") && !g_str_equal(name, "..");
}

/* Sets @dataset to the file that core:dataset names, or leaves it NULL if @usual is to be read.
 * Metadata that cannot be read names nothing, and listing its frames then says what is wrong with
 * it. */
static gboolean find_dataset(const char *meta, const char *usual, char **dataset, DqReport *report,
                             GError **error) {
  g_autofree char *text = read_text(meta, NULL);
  g_autoptr(JsonNode) root = text ? dq_json_parse(text) : NULL;
  JsonObject *global = dq_json_object(dq_json_member(dq_json_object(root), "global"));
  JsonNode *node = dq_json_member(global, "core:dataset");
  const char *name = dq_json_string(global, "core:dataset"), *slash = strrchr(meta, '/');
  if (!node || JSON_NODE_HOLDS_NULL(node) || (name && !*name))
    return TRUE;
  if (!is_plain_name(name))
    return dq_fail(
        error, DQ_ERROR_READ,
        "Cannot use \"%s\": core:dataset must be the name of a file, in quotes and without a "
        "folder. Put the samples beside the metadata, and give their plain name.",
        meta);
  *dataset = g_strdup_printf("%.*s%s", slash ? (int)(slash + 1 - meta) : 0, meta, name);
  if (g_file_test(*dataset, G_FILE_TEST_EXISTS))
    return TRUE;
  /* A recording that was renamed may still have its old name in core:dataset. */
  g_clear_pointer(dataset, g_free);
  if (!g_file_test(usual, G_FILE_TEST_EXISTS))
    return dq_fail(
        error, DQ_ERROR_NOT_FOUND,
        "The core:dataset of \"%s\" is \"%s\", which is not there. Put that file beside the "
        "metadata, or correct the name.",
        meta, name);
  dq_report_notice(report, DQ_NOTICE_WARNING,
                   "The core:dataset of \"%s\" is \"%s\", which is not there, so \"%s\" is read. "
                   "Correct that name, or take it out.",
                   meta, name, usual);
  return TRUE;
}

static char *find_meta(const char *location) {
  return dq_name_ends_in(location, dq_sigmf_format.meta_ending)
             ? g_strdup(location)
             : dq_name_of_meta(&dq_sigmf_format, location);
}

gboolean dq_sigmf_find_samples(const DqReplayInput *input, char **path, GError **error) {
  const char *location = input->settings->location;
  g_autofree char *meta = find_meta(location), *dataset = NULL;
  if (!find_dataset(meta, *path, &dataset, input->report, error))
    return FALSE;
  if (!dataset || g_str_equal(dataset, *path))
    return TRUE;
  if (!g_str_equal(meta, location))
    return dq_fail(
        error, DQ_ERROR_READ,
        "\"%s\" describes \"%s\" by its core:dataset, and not \"%s\". Set location to the "
        "metadata, or correct core:dataset.",
        meta, dataset, *path);
  g_autofree char *index = dq_name_of_index(dataset);
  if (dq_file_has_data(index))
    dq_report_notice(input->report, DQ_NOTICE_WARNING,
                     "\"%s\" is read as \"%s\" describes it, without the holes that \"%s\" may "
                     "list. To have those, set location to the samples.",
                     dataset, meta, index);
  g_free(*path);
  *path = g_steal_pointer(&dataset);
  return TRUE;
}

DqFrameIndex *dq_sigmf_list_frames(const DqReplayInput *input, GError **error) {
  g_autofree char *path = find_meta(input->settings->location);
  g_autofree char *text = read_text(path, error);
  if (!text)
    return NULL;
  g_autoptr(JsonNode) root = dq_json_parse(text);
  JsonObject *meta = dq_json_object(root);
  g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(DqRun));
  g_autoptr(GArray) holes = g_array_new(FALSE, FALSE, sizeof(DqFileHole));
  MetaReader self = {.input = input, .end = input->file->size, .runs = runs, .holes = holes};
  const char *why = meta
                        ? read_global(&self, dq_json_object(json_object_get_member(meta, "global")))
                        : "it is no JSON object in UTF-8";
  why = why ? why : read_annotations(&self, dq_json_array(meta, "annotations"));
  why = why ? why : read_captures(&self, dq_json_array(meta, "captures"));
  if (!why)
    return dq_fixed_framing_new(&self.type, g_steal_pointer(&runs), g_steal_pointer(&holes));
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "Cannot use \"%s\": %s. Correct it; sigmf_validate may say more.", path, why);
  return NULL;
}
