/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/sigmf.h"

#include "base/text.h"
#include "formats/json.h"

#include <math.h>

/* SigMF's own limit, in Hz. */
#define HIGHEST 1e12
/* Of holes and captures together. The text is rewritten as it grows, so it must stay small. */
#define MOST_ENTRIES 100000

typedef struct {
  guint64 offset, sample; /* The second counts in the sender's stream, or is G_MAXUINT64. */
  gint64 time;
  double frequency;
} Capture;

typedef struct {
  guint64 begin, end;
} Hole;

struct DqSigmf {
  char *description;
  DqReport *report;
  DqFrameType type;
  char *caps;
  guint sample_size; /* With all channels. */
  guint64 next_index;
  GArray *captures, *holes;
  guint64 overflow; /* The offset from which entries are left out. */
};

gboolean dq_sigmf_check(const DqFrameType *type, const DqRecord *record, GError **error) {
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
  return dq_frame_type_has_slots(type, record->info->slots) ||
         dq_refuse(error,
                   "The caps do not say where a frame's %u slots lie, so SigMF could not "
                   "mark its holes. Record straight after cudareorder, or to a raw file.",
                   record->info->slots);
}

DqSigmf *dq_sigmf_new(const char *description, DqReport *report) {
  DqSigmf *self = g_new(DqSigmf, 1);
  *self = (DqSigmf){g_strdup(description),
                    report,
                    .sample_size = 1,
                    .captures = g_array_new(FALSE, FALSE, sizeof(Capture)),
                    .holes = g_array_new(FALSE, FALSE, sizeof(Hole)),
                    .overflow = G_MAXUINT64};
  dq_frame_type_init(&self->type, "bytes");
  return self;
}

void dq_sigmf_free(DqSigmf *self) {
  g_array_unref(self->captures);
  g_array_unref(self->holes);
  g_free(self->caps);
  g_free(self->description);
  g_free(self);
}

void dq_sigmf_describe(DqSigmf *self, const char *description) {
  g_free(self->description);
  self->description = g_strdup(description);
}

static gboolean has_room(DqSigmf *self, guint64 offset) {
  if (self->captures->len + self->holes->len >= MOST_ENTRIES && self->overflow == G_MAXUINT64) {
    self->overflow = offset;
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "SigMF's metadata is full, with %d holes and restarts. It marks the rest as "
                     "unverified, and only the index lists those. Set max-file-size to keep "
                     "files shorter.",
                     MOST_ENTRIES);
  }
  return self->overflow == G_MAXUINT64;
}

static void add_hole(DqSigmf *self, guint64 offset, Hole hole) {
  Hole *last = self->holes->len ? &g_array_index(self->holes, Hole, self->holes->len - 1) : NULL;
  if (last && last->end == hole.begin)
    last->end = hole.end;
  else if (has_room(self, offset))
    g_array_append_val(self->holes, hole);
}

void dq_sigmf_add(DqSigmf *self, const DqFrameType *type, const DqRecord *record, guint64 offset) {
  const DqFrameInfo *info = record->info;
  const gboolean is_first = !self->caps, is_retuned = type->frequency != self->type.frequency;
  if (is_first) {
    self->caps = g_strdup(record->caps);
    dq_frame_type_check_channels(type, self->report);
    if (type->rate > 0 && type->rate < DQ_SIGMF_LEAST_RATE)
      dq_report_notice(self->report, DQ_NOTICE_WARNING,
                       "SigMF allows no core:sample_rate below 1 Hz, so the rate of %g Hz is only "
                       "in " DQ_SIGMF_CAPS " and in the index.",
                       type->rate);
  }
  self->type = *type;
  self->sample_size = dq_frame_type_sample_bits(type) / 8 * type->channels;
  Capture capture = {offset, 0, info->time, type->frequency};
  if (info->is_renumbered ||
      !g_uint64_checked_mul(&capture.sample, info->index, record->bytes.size / self->sample_size))
    capture.sample = G_MAXUINT64;
  /* The time is that of the first packet that came, which need not be the frame's first. */
  guint slot = 0;
  const guint first_hole = dq_frame_info_next_hole(info, &slot);
  if (slot == 0 && first_hole && first_hole < info->slots && capture.time)
    capture.time -= llround(dq_frame_type_duration(type) * first_hole / info->slots * DQ_SECOND);
  if ((is_first || is_retuned || record->discont || info->index != self->next_index) &&
      has_room(self, offset))
    g_array_append_val(self->captures, capture);
  self->next_index = info->index + 1;
  for (guint count; (count = dq_frame_info_next_hole(info, &slot)); slot += count) {
    guint64 end;
    const guint64 begin = dq_frame_type_find_slot(type, slot, &end);
    dq_frame_type_find_slot(type, slot + count - 1, &end);
    add_hole(self, offset, (Hole){offset + begin, offset + end});
  }
}

static void add_global(const DqSigmf *self, GString *text) {
  const DqFrameType *type = &self->type;
  g_string_append_printf(text, "  \"global\": {\n    \"core:datatype\": \"%c%c%u%s\",\n",
                         type->is_complex ? 'c' : 'r',
                         type->kind == DQ_SAMPLE_SIGNED ? 'i' : type->kind, type->bits,
                         type->bits == 8    ? ""
                         : type->big_endian ? "_be"
                                            : "_le");
  if (type->rate >= DQ_SIGMF_LEAST_RATE) {
    dq_json_add_real(g_string_append(text, "    \"core:sample_rate\": "), type->rate);
    g_string_append(text, ",\n");
  }
  if (dq_text_is_set(self->description)) {
    dq_json_add_string(g_string_append(text, "    \"core:description\": "), self->description);
    g_string_append(text, ",\n");
  }
  if (self->caps) {
    dq_json_add_string(g_string_append(text, "    \"" DQ_SIGMF_CAPS "\": "), self->caps);
    g_string_append(text, ",\n    \"core:extensions\": [{\"name\": \"daqiri\", \"version\": "
                          "\"1.0.0\", \"optional\": true}],\n");
  }
  g_string_append_printf(text,
                         "    \"core:num_channels\": %u,\n    \"core:recorder\": \"gst-daqiri\",\n"
                         "    \"core:version\": \"1.2.0\"\n  },\n",
                         type->channels);
}

static void begin_entry(const DqSigmf *self, GString *text, guint64 offset) {
  g_string_append_printf(text, "%s\n    {\"core:sample_start\": %lu",
                         text->str[text->len - 1] == '[' ? "" : ",", offset / self->sample_size);
}

static void add_capture(const DqSigmf *self, GString *text, const Capture *capture) {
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

GString *dq_sigmf_text(const DqSigmf *self, guint64 size, gboolean may_go_on) {
  const guint64 known = MIN(size, self->overflow);
  GString *text = g_string_new("{\n");
  add_global(self, text);
  g_string_append(text, "  \"captures\": [");
  for (guint i = 0; i < self->captures->len; i++)
    if (i == 0 || g_array_index(self->captures, Capture, i).offset < known)
      add_capture(self, text, &g_array_index(self->captures, Capture, i));
  g_string_append(text, "\n  ],\n  \"annotations\": [");
  for (guint i = 0; i < self->holes->len && g_array_index(self->holes, Hole, i).begin < known;
       i++) {
    const Hole hole = g_array_index(self->holes, Hole, i);
    const guint64 end = dq_round_up(MIN(hole.end, known), self->sample_size);
    begin_entry(self, text, hole.begin);
    g_string_append_printf(
        text, ", \"core:sample_count\": %lu, \"core:label\": \"" DQ_SIGMF_MISSING "\"}",
        end / self->sample_size - hole.begin / self->sample_size);
  }
  if (may_go_on || known < size) {
    begin_entry(self, text, known);
    g_string_append(text, ", \"core:label\": \"" DQ_SIGMF_UNVERIFIED "\", \"core:comment\": "
                          "\"From here on, only the index beside this file lists the holes.\"}");
  }
  return g_string_append(text, "\n  ]\n}\n");
}
