/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* SigMF's metadata, whoever wrote it. Offsets here are bytes of the data file. */
#include "formats/fixed-framing.h"
#include "formats/json.h"
#include "formats/sigmf.h"

#include "reorder/layout.h"

#include <math.h>

#include <glib/gstdio.h>

#define MOST_CHANNELS 65536
/* Parsing takes many times its size. */
#define LARGEST_META (64 * DQ_MIB)

typedef struct {
  const DqSubject *subject;
  DqFrameType type;
  gboolean is_ours;
  guint64 sample_size; /* With all channels. */
  guint64 end;
  gint64 first_sample; /* From which a piece of a longer recording may count. */
  GArray *runs, *holes;
  char clause[80];
} Reading;

/* Each of these gives a lower-case clause if it fails. */

/* What is no number must not pass for absent, which would give other samples. */
static const char *check_numbers(Reading *self, JsonObject *object) {
  static const struct {
    const char *name;
    gboolean is_whole;
  } fields[] = {
      {"core:sample_rate"},          {"core:frequency"},          {"core:num_channels", TRUE},
      {"core:trailing_bytes", TRUE}, {"core:offset", TRUE},       {"core:header_bytes", TRUE},
      {"core:global_index", TRUE},   {"core:sample_start", TRUE}, {"core:sample_count", TRUE}};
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

static const char *read_global(Reading *self, JsonObject *global) {
  const DqReplaySettings *settings = self->subject->settings;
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
  self->sample_size = (guint64)dq_frame_type_sample_bits(type) / 8 * channels;
  dq_fixed_framing_choose_shape(type,
                                MIN(settings->frame_samples, DQ_MAX_FRAME / self->sample_size));
  /* The core fields count, where somebody has corrected them. */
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

static guint64 to_bytes(const Reading *self, gint64 samples) {
  return MIN((guint64)MAX(samples, 0), self->end / self->sample_size) * self->sample_size;
}

static const char *read_captures(Reading *self, JsonArray *captures) {
  const guint64 samples = dq_frame_type_size(&self->type) / self->sample_size;
  guint64 headers = 0;
  DqRun run = {0};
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
    run = (DqRun){MIN(begin + header, self->end), .index = global / samples,
                  read_time(dq_json_string(capture, "core:datetime")),
                  dq_json_real(capture, "core:frequency", 0), global % samples == 0};
  }
  run.size = (self->end - run.offset) / self->sample_size * self->sample_size;
  g_array_append_vals(self->runs, &run, run.size > 0);
  const guint64 rest = self->end - run.offset - run.size;
  dq_report_add(self->subject->report, DQ_REPLAY_UNLISTED, rest);
  if (rest)
    dq_report_notice(self->subject->report, DQ_NOTICE_WARNING,
                     "The last %lu bytes of \"%s\" are no whole sample, and are left out.", rest,
                     self->subject->file->path);
  return NULL;
}

static const char *read_annotations(Reading *self, JsonArray *annotations) {
  DqHole last = {0};
  for (guint i = 0; self->is_ours && annotations && i < json_array_get_length(annotations); i++) {
    JsonObject *note = dq_json_object(json_array_get_element(annotations, i));
    if (check_numbers(self, note))
      return self->clause;
    const char *label = dq_json_string(note, "core:label");
    const guint64 begin = to_bytes(self, dq_json_integer(note, "core:sample_start", 0));
    const guint64 end = begin + to_bytes(self, dq_json_integer(note, "core:sample_count", 0));
    if (g_strcmp0(label, DQ_SIGMF_MISSING) == 0) {
      if (begin < last.begin)
        return "its annotations are not in order of core:sample_start";
      last = (DqHole){begin, MAX(end, last.end)};
      g_array_append_val(self->holes, last);
    } else if (g_strcmp0(label, DQ_SIGMF_UNVERIFIED) == 0 && begin < self->end) {
      dq_report_add(self->subject->report, DQ_REPLAY_UNLISTED, self->end - begin);
      dq_report_notice(
          self->subject->report, DQ_NOTICE_WARNING,
          "%lu bytes of \"%s\" are left out, because only its index knows their holes. "
          "Put that beside it, or delete the annotation \"" DQ_SIGMF_UNVERIFIED "\".",
          self->end - begin, self->subject->file->path);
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

/* A recording that was renamed may still have its old name in core:dataset. */
static char *choose_dataset(const char *meta, const char *name, const char *usual, DqReport *report,
                            GError **error) {
  const char *slash = strrchr(meta, '/');
  g_autofree char *named =
      g_strdup_printf("%.*s%s", slash ? (int)(slash + 1 - meta) : 0, meta, name);
  if (g_file_test(named, G_FILE_TEST_EXISTS))
    return g_steal_pointer(&named);
  if (!g_file_test(usual, G_FILE_TEST_EXISTS)) {
    g_set_error(
        error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
        "The core:dataset of \"%s\" is \"%s\", which is not there. Put that file beside the "
        "metadata, or correct the name.",
        meta, name);
    return NULL;
  }
  dq_report_notice(report, DQ_NOTICE_WARNING,
                   "The core:dataset of \"%s\" is \"%s\", which is not there, so \"%s\" is read. "
                   "Correct that name, or take it out.",
                   meta, name, usual);
  return g_strdup(usual);
}

/* Metadata that cannot be read names nothing. dq_frame_index_from_sigmf() says what is wrong. */
char *dq_sigmf_find_dataset(const char *meta, const char *usual, DqReport *report, GError **error) {
  g_autofree char *text = read_text(meta, NULL);
  g_autoptr(JsonNode) root = text ? dq_json_parse(text) : NULL;
  JsonObject *top = dq_json_object(root);
  JsonObject *global = top ? dq_json_object(json_object_get_member(top, "global")) : NULL;
  JsonNode *node = global ? json_object_get_member(global, "core:dataset") : NULL;
  const char *name = dq_json_string(global, "core:dataset");
  if (!node || JSON_NODE_HOLDS_NULL(node) || (name && !*name))
    return g_strdup(usual);
  if (is_plain_name(name))
    return choose_dataset(meta, name, usual, report, error);
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "Cannot use \"%s\": core:dataset must be the name of a file, in quotes and without a "
              "folder. Put the samples beside the metadata, and give their plain name.",
              meta);
  return NULL;
}

DqFrameIndex *dq_frame_index_from_sigmf(const DqSubject *subject, const char *path,
                                        GError **error) {
  g_autofree char *text = read_text(path, error);
  if (!text)
    return NULL;
  g_autoptr(JsonNode) root = dq_json_parse(text);
  JsonObject *meta = dq_json_object(root);
  g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(DqRun));
  g_autoptr(GArray) holes = g_array_new(FALSE, FALSE, sizeof(DqHole));
  Reading self = {subject, .end = subject->file->size, .runs = runs, .holes = holes};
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
