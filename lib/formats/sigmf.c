/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* SigMF: a file of samples, and metadata in JSON beside it. Offsets here are bytes of the first. */
#include "base/text.h"
#include "data/validity.h"
#include "formats/fixed-framing.h"
#include "formats/json.h"
#include "formats/names.h"
#include "reorder/layout.h"

#include <glib/gstdio.h>
#include <math.h>

#define CAPS_FIELD "daqiri:caps"
/* The labels of annotations. */
#define MISSING "missing"
#define HOLES_UNKNOWN "holes-unknown"
#define UNVERIFIED "unverified"
/* The limits that SigMF's schema sets for rates and frequencies, in Hz. */
#define LEAST_RATE 1
#define HIGHEST 1e12
/* Of holes and captures together. The text is rewritten as it grows, so it must stay small. */
#define MOST_ENTRIES 100000
#define MOST_CHANNELS 65536
/* Parsing takes many times the size of the text in memory. */
#define LARGEST_META (64 * DQ_MIB)

typedef struct {
  guint64 offset;
  guint64 sample; /* The number of its first sample in the sender's stream, or G_MAXUINT64. */
  gint64 time;
  double frequency;
} Capture;

typedef struct {
  DqEncoder encoder;
  /* The caps in the metadata: of the frames as large as the first, those with the finest mask. */
  char *caps;
  gsize frame_size;
  guint slots;
  guint64 next_index;
  GArray *captures, *holes; /* NULL until the first frame. */
  gboolean is_full;         /* Entries are left out from the offset @overflow on. */
  guint64 overflow;
} SigmfEncoder;

/* With all channels. */
static guint64 measure_sample(const DqFrameType *type) {
  return (guint64)dq_frame_type_sample_bits(type) / 8 * type->channels;
}

static void clear(DqEncoder *encoder) {
  SigmfEncoder *self = (SigmfEncoder *)encoder;
  g_clear_pointer(&self->captures, g_array_unref);
  g_clear_pointer(&self->holes, g_array_unref);
  g_free(self->caps);
}

static gboolean check_frame(const DqFrameType *type, guint slots, GError **error) {
  const gboolean is_float = type->kind == DQ_SAMPLE_FLOAT || type->kind == DQ_SAMPLE_BRAIN_FLOAT;
  if (type->bits != 32 && (is_float ? type->bits != 64 : type->bits != 8 && type->bits != 16))
    return dq_refuse(error,
                     "SigMF has no type for %s samples. Set cudareorder's output-format, to f32 "
                     "for example, or record to a raw file.",
                     type->format);
  if (type->lanes > 1)
    return dq_refuse(error,
                     "SigMF cannot hold %u lanes that alternate by packets. Record to .npy, or "
                     "keep one lane with match.",
                     type->lanes);
  if (type->rate > HIGHEST || fabs(type->frequency) > HIGHEST)
    return dq_refuse(error, "SigMF takes a sample-rate and a frequency of up to %g Hz.", HIGHEST);
  return !slots || dq_frame_type_has_slots(type, slots) ||
         dq_refuse(error,
                   "The caps do not say where a frame's %u slots lie, so SigMF could not "
                   "mark its holes. Record straight after cudareorder, or to a raw file.",
                   slots);
}

static gboolean has_room(SigmfEncoder *self, guint64 offset) {
  if (self->captures->len + self->holes->len >= MOST_ENTRIES && !self->is_full) {
    self->is_full = TRUE;
    self->overflow = offset;
    dq_report_notice(self->encoder.report, DQ_NOTICE_WARNING,
                     "SigMF's metadata is full, with %d holes and restarts. It marks the rest as "
                     "unverified, and only the index lists those. Set max-file-size to keep "
                     "files shorter.",
                     MOST_ENTRIES);
  }
  return !self->is_full;
}

/* @offset is that of the frame which has the hole. */
static void add_hole(SigmfEncoder *self, guint64 offset, DqFileHole hole) {
  DqFileHole *last =
      self->holes->len ? &g_array_index(self->holes, DqFileHole, self->holes->len - 1) : NULL;
  if (last && last->end == hole.begin && last->is_unknown == hole.is_unknown)
    last->end = hole.end;
  else if (has_room(self, offset))
    g_array_append_val(self->holes, hole);
}

static void add_holes(SigmfEncoder *self, const DqFrame *frame, guint64 offset) {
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

static void begin_capture(SigmfEncoder *self, const DqFrame *frame, guint64 offset) {
  const DqFrameInfo *info = frame->info;
  Capture capture = {.offset = offset, .time = info->time, .frequency = frame->type->frequency};
  if (info->is_renumbered || !g_uint64_checked_mul(&capture.sample, info->index,
                                                   frame->size / measure_sample(frame->type)))
    capture.sample = G_MAXUINT64;
  /* The time is that of the first packet that came, which need not be the frame's first. */
  const guint absent = dq_frame_info_find(info, 0, TRUE);
  if (absent < info->slots && capture.time)
    capture.time -= llround(dq_frame_type_duration(frame->type) * absent / info->slots * DQ_SECOND);
  if (has_room(self, offset))
    g_array_append_val(self->captures, capture);
}

static void begin_recording(SigmfEncoder *self, const DqFrame *first) {
  self->captures = g_array_new(FALSE, FALSE, sizeof(Capture));
  self->holes = g_array_new(FALSE, FALSE, sizeof(DqFileHole));
  self->frame_size = first->size;
  dq_frame_type_check_channels(first->type, self->encoder.report);
  if (first->type->rate > 0 && first->type->rate < LEAST_RATE)
    dq_report_notice(self->encoder.report, DQ_NOTICE_WARNING,
                     "SigMF allows no core:sample_rate below 1 Hz, so the rate of %g Hz is only "
                     "in " CAPS_FIELD " and in the index.",
                     first->type->rate);
}

static gboolean add_frame(DqEncoder *encoder, const DqRecord *record, guint64 offset,
                          GError **error) {
  SigmfEncoder *self = (SigmfEncoder *)encoder;
  const DqFrame *frame = &record->frame;
  const DqFrameType *last = &encoder->type, *next = frame->type;
  const gboolean is_first = !encoder->caps;
  if (!check_frame(next, frame->info->slots, error) ||
      !dq_encoder_check_fit(encoder, record,
                            last->rate == next->rate && last->channels == next->channels, error))
    return FALSE;
  if (is_first)
    begin_recording(self, frame);
  if (is_first || (frame->size == self->frame_size && next->slots > self->slots)) {
    g_free(self->caps);
    self->caps = g_strdup(record->caps);
    self->slots = next->slots;
  }
  /* The pieces that an application cuts from one frame share its index. */
  const gboolean is_piece =
      frame->info->is_renumbered && frame->info->index + 1 == self->next_index;
  if (is_first || next->frequency != last->frequency || record->discont ||
      (frame->info->index != self->next_index && !is_piece))
    begin_capture(self, frame, offset);
  self->next_index = frame->info->index + 1;
  add_holes(self, frame, offset);
  return TRUE;
}

static void add_global(const SigmfEncoder *self, GString *text) {
  const DqFrameType *type = &self->encoder.type;
  g_string_append_printf(text, "  \"global\": {\n    \"core:datatype\": \"%c%c%u%s\",\n",
                         type->is_complex ? 'c' : 'r',
                         type->kind == DQ_SAMPLE_SIGNED ? 'i' : type->kind, type->bits,
                         type->bits == 8    ? ""
                         : type->big_endian ? "_be"
                                            : "_le");
  if (type->rate >= LEAST_RATE) {
    dq_json_add_real(g_string_append(text, "    \"core:sample_rate\": "), type->rate);
    g_string_append(text, ",\n");
  }
  if (dq_text_is_set(self->encoder.description)) {
    dq_json_add_string(g_string_append(text, "    \"core:description\": "),
                       self->encoder.description);
    g_string_append(text, ",\n");
  }
  if (self->caps) {
    dq_json_add_string(g_string_append(text, "    \"" CAPS_FIELD "\": "), self->caps);
    g_string_append(text, ",\n    \"core:extensions\": [{\"name\": \"daqiri\", \"version\": "
                          "\"1.0.0\", \"optional\": true}],\n");
  }
  g_string_append_printf(text,
                         "    \"core:num_channels\": %u,\n    \"core:recorder\": \"gst-daqiri\",\n"
                         "    \"core:version\": \"1.2.0\"\n  },\n",
                         type->channels);
}

static void begin_entry(const SigmfEncoder *self, GString *text, guint64 offset) {
  g_string_append_printf(text, "%s\n    {\"core:sample_start\": %lu",
                         text->str[text->len - 1] == '[' ? "" : ",",
                         offset / measure_sample(&self->encoder.type));
}

static void add_capture(const SigmfEncoder *self, GString *text, const Capture *capture) {
  begin_entry(self, text, capture->offset);
  if (capture->sample <= G_MAXINT64)
    g_string_append_printf(text, ", \"core:global_index\": %lu", capture->sample);
  if (capture->frequency != 0)
    dq_json_add_real(g_string_append(text, ", \"core:frequency\": "), capture->frequency);
  if (capture->time >= DQ_EARLIEST_TIME) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(capture->time / DQ_SECOND);
    g_autofree char *seconds = g_date_time_format(time, "%FT%T");
    g_string_append_printf(text, ", \"core:datetime\": \"%s.%09ldZ\"", seconds,
                           capture->time % DQ_SECOND);
  }
  g_string_append_c(text, '}');
}

static GString *make_meta(const DqEncoder *encoder, guint64 size, gboolean may_go_on) {
  const SigmfEncoder *self = (const SigmfEncoder *)encoder;
  const guint64 known = self->is_full ? MIN(size, self->overflow) : size;
  const guint64 sample_size = measure_sample(&encoder->type);
  GString *text = g_string_new("{\n");
  add_global(self, text);
  g_string_append(text, "  \"captures\": [");
  for (guint i = 0; self->captures && i < self->captures->len; i++)
    if (i == 0 || g_array_index(self->captures, Capture, i).offset < known)
      add_capture(self, text, &g_array_index(self->captures, Capture, i));
  g_string_append(text, "\n  ],\n  \"annotations\": [");
  for (guint i = 0; self->holes && i < self->holes->len; i++) {
    const DqFileHole hole = g_array_index(self->holes, DqFileHole, i);
    if (hole.begin >= known)
      break;
    const guint64 end = dq_round_up(MIN(hole.end, known), sample_size);
    begin_entry(self, text, hole.begin);
    g_string_append_printf(text, ", \"core:sample_count\": %lu, \"core:label\": \"%s\"}",
                           end / sample_size - hole.begin / sample_size,
                           hole.is_unknown ? HOLES_UNKNOWN : MISSING);
  }
  if (may_go_on || known < size) {
    begin_entry(self, text, known);
    g_string_append(text, ", \"core:label\": \"" UNVERIFIED "\", \"core:comment\": "
                          "\"From here on, only the index beside this file lists the holes.\"}");
  }
  return g_string_append(text, "\n  ]\n}\n");
}

/* The rest reads metadata, whoever wrote it. */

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

static const char *read_global(MetaReader *self, JsonObject *global) {
  const DqReplaySettings *settings = self->input->settings;
  const char *name = dq_json_string(global, "core:datatype");
  const char *caps = dq_json_string(global, CAPS_FIELD);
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
  self->sample_size = measure_sample(type);
  dq_fixed_framing_choose_shape(type,
                                MIN(settings->frame_samples, DQ_MAX_FRAME / self->sample_size));
  /* The recorded caps are used only if they agree with the core fields, which may be corrected. */
  self->is_ours = caps != NULL;
  if (caps && settings->read_type(caps, 0, &recorded, NULL) && recorded.kind == type->kind &&
      recorded.bits == type->bits && recorded.big_endian == type->big_endian &&
      recorded.is_complex == type->is_complex && recorded.channels == type->channels &&
      dq_frame_type_size(&recorded) <= DQ_MAX_FRAME && recorded.slots <= DQ_MAX_SLOTS) {
    recorded.rate = !type->rate && recorded.rate < LEAST_RATE ? recorded.rate : type->rate;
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

static const char *read_captures(MetaReader *self, JsonArray *captures) {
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
    run = (DqRun){.offset = MIN(begin + header, self->end),
                  .index = global / samples,
                  .time = read_time(dq_json_string(capture, "core:datetime")),
                  .frequency = dq_json_real(capture, "core:frequency", 0),
                  .is_aligned = global % samples == 0};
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
    const gboolean is_unknown = g_strcmp0(label, HOLES_UNKNOWN) == 0;
    if (is_unknown || g_strcmp0(label, MISSING) == 0) {
      if (begin < last.begin)
        return "its annotations are not in order of core:sample_start";
      last = (DqFileHole){.begin = begin, .end = MAX(end, last.end), .is_unknown = is_unknown};
      g_array_append_val(self->holes, last);
    } else if (g_strcmp0(label, UNVERIFIED) == 0 && begin < self->end) {
      dq_report_add(self->input->report, DQ_REPLAY_UNLISTED, self->end - begin);
      dq_report_notice(
          self->input->report, DQ_NOTICE_WARNING,
          "%lu bytes of \"%s\" are left out, because only its index knows their holes. "
          "Put that beside it, or delete the annotation \"" UNVERIFIED "\".",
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
 * Metadata that cannot be read names nothing, and list_frames() then says what is wrong with it. */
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

static gboolean find_samples(const DqReplayInput *input, char **path, GError **error) {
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

static DqFrameIndex *list_frames(const DqReplayInput *input, GError **error) {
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

const DqFileFormat dq_sigmf_format = {.name = "sigmf",
                                      .blurb = "SigMF's samples and metadata",
                                      .title = "SigMF",
                                      .ending = ".sigmf-data",
                                      .meta_ending = ".sigmf-meta",
                                      .archive_ending = ".sigmf",
                                      .encoder_size = sizeof(SigmfEncoder),
                                      .clear = clear,
                                      .make_meta = make_meta,
                                      .add_frame = add_frame,
                                      .find_samples = find_samples,
                                      .list_frames = list_frames};
