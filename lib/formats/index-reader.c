/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/index-reader.h"

#include "formats/index.h"
#include "formats/json.h"
#include "reorder/layout.h"

/* Parsing takes many times a line's size. A hole takes 26 letters, and two bytes of data. */
#define LONGEST_LINE(data_size) (16 * DQ_MIB + 16 * MIN(data_size, DQ_MAX_SLOTS))

gsize dq_index_intact_length(const char *text, gsize size) {
  const char *zero = size ? memchr(text, 0, size) : NULL;
  if (!zero)
    return size;
  gsize end = zero - text;
  while (end < size && !text[end])
    end++;
  return zero > text && (end == size || end % DQ_SECTOR == 0) ? (gsize)(zero - text) : size;
}

/* DQ_END also for a last line that a crash has cut. A blank line gives no @node. */
static DqStatus read_line(DqIndexReader *self, JsonNode **node) {
  const char *text = g_mapped_file_get_contents(self->file);
  const gsize left = self->length - self->cursor.at;
  if (left == 0)
    return DQ_END;
  const char *start = text + self->cursor.at, *end = memchr(start, '\n', left);
  const gsize length = end ? (gsize)(end - start) : left;
  self->cursor.at += length + (end != NULL);
  self->cursor.line++;
  if (length > self->longest_line)
    return end ? DQ_FAILED : DQ_END;
  g_autofree char *line = g_strndup(start, length);
  if (*start && !*g_strchomp(line))
    return DQ_OK;
  *node = dq_json_parse(line);
  return dq_json_object(*node) ? DQ_OK : end ? DQ_FAILED : DQ_END;
}

gboolean dq_index_reader_init(DqIndexReader *self, const char *path, guint64 data_size,
                              GError **error) {
  g_autoptr(GError) reason = NULL;
  g_autoptr(JsonNode) node = NULL;
  *self = (DqIndexReader){g_strdup(path), g_mapped_file_new(path, FALSE, &reason),
                          g_string_chunk_new(1024), .longest_line = LONGEST_LINE(data_size),
                          .cursor.caps = ""};
  if (!self->file)
    return dq_fail(error, DQ_ERROR_READ, "%s. Check the index's permissions.", reason->message);
  self->length = dq_index_intact_length(g_mapped_file_get_contents(self->file),
                                        g_mapped_file_get_length(self->file));
  if (read_line(self, &node) == DQ_END)
    return TRUE;
  JsonObject *header = dq_json_object(node);
  const gint64 version = dq_json_integer(header, "version", 0);
  if (g_strcmp0(dq_json_string(header, "format"), DQ_INDEX_FORMAT) != 0 || version < 1)
    return dq_fail(error, DQ_ERROR_READ,
                   "\"%s\" does not begin as an index does. Restore it, or move it away.", path);
  return version == DQ_INDEX_VERSION ||
         dq_fail(error, DQ_ERROR_READ,
                 "\"%s\" is an index of version %ld, and this release reads version %d. Use a "
                 "later one.",
                 path, version, DQ_INDEX_VERSION);
}

void dq_index_reader_clear(DqIndexReader *self) {
  g_clear_pointer(&self->path, g_free);
  g_clear_pointer(&self->file, g_mapped_file_unref);
  g_clear_pointer(&self->strings, g_string_chunk_free);
}

static gboolean read_holes(JsonArray *holes, DqFrameInfo *info) {
  gint64 next = 0;
  for (guint i = 0; i < json_array_get_length(holes); i++) {
    JsonNode *hole = json_array_get_element(holes, i);
    JsonArray *pair = JSON_NODE_HOLDS_ARRAY(hole) ? json_node_get_array(hole) : NULL;
    if (!pair || json_array_get_length(pair) != 2)
      return FALSE;
    const gint64 first = dq_json_to_integer(json_array_get_element(pair, 0), -1);
    const gint64 count = dq_json_to_integer(json_array_get_element(pair, 1), -1);
    if (first < next || count < 0 || count > info->slots - first)
      return FALSE;
    for (next = first; next < first + count; next++)
      dq_frame_info_unset(info, next);
  }
  return TRUE;
}

static gboolean read_flag(JsonObject *line, const char *name) {
  JsonNode *flag = json_object_get_member(line, name);
  return flag && JSON_NODE_HOLDS_VALUE(flag) && json_node_get_boolean(flag);
}

static gboolean read_frame(JsonObject *line, DqIndexEntry *entry) {
  const gint64 offset = dq_json_integer(line, "offset", -1),
               size = dq_json_integer(line, "size", 0);
  const gint64 slots = dq_json_integer(line, "slots", 0), time = dq_json_integer(line, "time", -1);
  JsonArray *holes = dq_json_array(line, "holes");
  entry->pts = dq_json_integer(line, "pts", -1);
  if (!holes || offset < 0 || size < 1 || size > (gint64)DQ_MAX_FRAME || slots < 1 ||
      slots > MIN(size, DQ_MAX_SLOTS) || time < 0 || entry->pts > G_MAXINT64 / 2)
    return FALSE;
  entry->offset = offset;
  entry->size = size;
  entry->info = dq_frame_info_new_whole(slots);
  entry->info->index = dq_json_integer(line, "index", 0);
  entry->info->time = time;
  entry->info->discont = read_flag(line, "discont");
  entry->info->is_renumbered = read_flag(line, "renumbered");
  if (!read_holes(holes, entry->info))
    g_clear_pointer(&entry->info, g_atomic_rc_box_release);
  return entry->info != NULL;
}

DqStatus dq_index_read(DqIndexReader *self, DqIndexEntry *entry, GError **error) {
  DqStatus status = DQ_OK;
  while (status == DQ_OK) {
    g_autoptr(JsonNode) node = NULL;
    status = read_line(self, &node);
    JsonObject *line = dq_json_object(node);
    const char *caps = dq_json_string(line, "caps");
    const char *description = dq_json_string(line, "description");
    if (description)
      self->description = g_string_chunk_insert_const(self->strings, description);
    if (caps)
      self->cursor.caps = g_string_chunk_insert_const(self->strings, caps);
    if (!line || !(json_object_has_member(line, "index") || json_object_has_member(line, "holes")))
      continue;
    *entry = (DqIndexEntry){.caps = self->cursor.caps};
    if (read_frame(line, entry))
      return DQ_OK;
    status = DQ_FAILED;
  }
  if (status == DQ_FAILED)
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
                "Line %lu of \"%s\" is damaged. Restore the index, or delete that line to go "
                "without its frame.",
                self->cursor.line, self->path);
  return status;
}
