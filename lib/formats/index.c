/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/index.h"

#include "base/text.h"
#include "formats/index-reader.h"
#include "formats/sensor-json.h"
#include "io/side-files.h"
#include "io/watch.h"

/* Disk space is taken ahead, so that the lines still fit when the data has filled the disk. */
#define RESERVE_STEP ((guint64)64 * 1024)

typedef struct {
  guint64 data_end, index_end;
} Line;

struct DqIndex {
  DqFile file;
  DqWatch watch;
  guint64 size; /* Of what has been committed. */

  DqIndexRun run;
  guint64 taken, reserved; /* Where the lines that were taken end, and the reserved space. */
  GString *text;           /* The lines that have not been taken. */
  GArray *lines;           /* Of @text. */
  guint ready;             /* How many of those describe frames that have been written. */
  guint64 frames;          /* How many frames have been written in all. */
};

typedef struct {
  guint64 length; /* Of the whole lines. */
  gboolean lacks_newline;
  gboolean has_later_lines; /* There are lines behind the zeros that a power cut has left. */
} Extent;

static gboolean measure(const char *path, Extent *extent, GError **error) {
  g_autoptr(GError) reason = NULL;
  *extent = (Extent){0};
  if (!dq_file_has_data(path))
    return TRUE;
  g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, &reason);
  if (!file)
    return dq_fail(error, DQ_ERROR_READ, "%s. Move it away, or choose another location.",
                   reason->message);
  const char *text = g_mapped_file_get_contents(file);
  const gsize all = g_mapped_file_get_length(file), size = dq_index_intact_length(text, all);
  if (memcmp(text, DQ_INDEX_HEADER, MIN(size, strlen(DQ_INDEX_HEADER))) != 0)
    return dq_fail(
        error, DQ_ERROR_READ,
        "Cannot append: \"%s\" is no index of version 1. Move it away, or choose another "
        "location.",
        path);
  const char *last = memrchr(text, '\n', size);
  const gsize lines = last ? last - text + 1 : 0;
  g_autofree char *rest = g_strndup(text + lines, size - lines);
  g_autoptr(JsonNode) line = *rest ? dq_json_parse(rest) : NULL;
  extent->lacks_newline = dq_json_object(line) != NULL;
  extent->length = extent->lacks_newline ? size : lines;
  extent->has_later_lines = memchr(text + size, '\n', all - size) != NULL;
  return TRUE;
}

gboolean dq_index_check(const char *path, GError **error) {
  return measure(path, &(Extent){0}, error);
}

static gboolean open_file(DqIndex *index, const char *path, const DqFile *recording,
                          DqReport *report, GError **error) {
  Extent extent;
  if (!measure(path, &extent, error))
    return FALSE;
  if (!extent.length) {
    extent.length = strlen(DQ_INDEX_HEADER);
    if (!dq_file_replace(path, DQ_INDEX_HEADER, extent.length, recording, error))
      return FALSE;
  }
  index->size = extent.length;
  return dq_file_open(&index->file, path, TRUE, error) &&
         (extent.has_later_lines ? dq_file_move_tail(&index->file, index->size, report, error)
                                 : dq_file_cut(&index->file, index->size, error)) &&
         dq_file_write(&index->file, "\n", extent.lacks_newline, &index->size, error);
}

DqIndex *dq_index_new(const char *path, const DqFile *recording, const char *description,
                      DqReport *report, GError **error) {
  DqIndex *index = g_new(DqIndex, 1);
  *index = (DqIndex){.run.description = description,
                     .text = g_string_new(NULL),
                     .lines = g_array_new(FALSE, FALSE, sizeof(Line))};
  if (!open_file(index, path, recording, report, error)) {
    dq_index_free(index);
    return NULL;
  }
  index->taken = index->size;
  dq_watch_init(&index->watch, &index->file, report);
  return index;
}

void dq_index_free(DqIndex *index) {
  if (index->reserved)
    dq_file_release_reserve(&index->file);
  dq_watch_clear(&index->watch);
  dq_file_close(&index->file);
  g_string_free(index->text, TRUE);
  g_array_unref(index->lines);
  g_free(index->run.caps);
  g_free(index);
}

void dq_index_run_add(DqIndexRun *run, GString *text, const DqRecord *record, guint64 offset) {
  const DqFrameInfo *info = record->frame.info;
  if (!run->caps && dq_text_is_set(run->description)) {
    dq_json_add_string(g_string_append(text, "{\"description\":"), run->description);
    g_string_append(text, "}\n");
  }
  if (g_strcmp0(run->caps, record->caps) != 0) {
    g_free(run->caps);
    run->caps = g_strdup(record->caps);
    dq_json_add_string(g_string_append(text, "{\"caps\":"), run->caps);
    g_string_append_printf(text, ",\"offset\":%lu}\n", offset);
  }
  g_string_append_printf(text,
                         "{\"index\":%lu,\"offset\":%lu,\"size\":%zu,\"slots\":%u,\"time\":%ld,",
                         info->index, offset, record->frame.size, MAX(info->slots, 1), info->time);
  dq_sensor_json_add(text, info);
  if (record->pts >= 0)
    g_string_append_printf(text, "\"pts\":%ld,", record->pts);
  if (record->duration > 0)
    g_string_append_printf(text, "\"duration\":%ld,", record->duration);
  if (info->is_renumbered)
    g_string_append(text, "\"renumbered\":true,");
  if (record->has_filled_holes)
    g_string_append(text, "\"filled\":true,");
  if (record->discont)
    g_string_append(text, "\"discont\":true,");
  if (record->follows_pause)
    g_string_append_printf(text, "\"paused-from\":%lu,", record->paused_from);
  /* A frame without a mask is listed as one slot that is missing, so that a reader which does not
   * know the flag never takes it for whole. */
  g_string_append(text, info->slots ? "\"holes\":["
                                    : "\"" DQ_INDEX_HOLES_UNKNOWN "\":true,\"holes\":[[0,1]");
  const char *comma = "";
  for (guint slot = 0, count; (count = dq_frame_info_next_hole(info, &slot)); slot += count) {
    g_string_append_printf(text, "%s[%u,%u]", comma, slot, count);
    comma = ",";
  }
  g_string_append(text, "]}\n");
}

void dq_index_add(DqIndex *index, const DqRecord *record, guint64 offset) {
  dq_index_run_add(&index->run, index->text, record, offset);
  const Line line = {.data_end = offset + record->frame.size,
                     .index_end = index->taken + index->text->len};
  g_array_append_val(index->lines, line);
  if (line.index_end > index->reserved) {
    const guint64 from = MAX(index->reserved, index->taken);
    index->reserved = line.index_end + RESERVE_STEP;
    dq_file_reserve(&index->file, from, index->reserved);
  }
}

guint64 dq_index_advance(DqIndex *index, guint64 written, guint64 *whole_end) {
  const Line *lines = (const Line *)index->lines->data;
  for (; index->ready < index->lines->len && lines[index->ready].data_end <= written;
       index->frames++)
    *whole_end = lines[index->ready++].data_end;
  return index->frames;
}

GString *dq_index_take_lines(DqIndex *index) {
  if (!index->ready)
    return NULL;
  const gsize size = g_array_index(index->lines, Line, index->ready - 1).index_end - index->taken;
  GString *lines = index->text;
  index->text = g_string_new(lines->str + size);
  index->taken += size;
  g_array_remove_range(index->lines, 0, index->ready);
  index->ready = 0;
  return g_string_truncate(lines, size);
}

gboolean dq_index_commit(DqIndex *index, const GString *lines, GError **error) {
  guint64 end = index->size;
  if (!dq_watch_check_length(&index->watch, index->size, error))
    return FALSE;
  if (!dq_file_write(&index->file, lines->str, lines->len, &end, error)) {
    dq_file_cut(&index->file, index->size, NULL);
    return FALSE;
  }
  index->size = end;
  return dq_file_sync(&index->file, error);
}

gboolean dq_index_check_kept(DqIndex *index, GError **error) {
  return dq_watch_check(&index->watch, index->size, error);
}
