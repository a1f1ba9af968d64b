/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/index-reader.h"

#include "formats/frame-index.h"
#include "formats/index.h"
#include "formats/sensor-json.h"
#include "reorder/layout.h"

/* Parsing takes many times a line's size in memory, so lines are limited. The limit grows with the
 * data, since each two bytes of that may have a hole, which takes up to 26 letters. */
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
  const char *text = g_bytes_get_data(self->text, NULL);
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
  *node = dq_json_parse_unsigned(line);
  return dq_json_object(*node) ? DQ_OK : end ? DQ_FAILED : DQ_END;
}

static gboolean begin_reading(DqIndexReader *self, const char *path, GBytes *text,
                              guint64 data_size, DqTypeReader read_type, GError **error) {
  g_autoptr(JsonNode) node = NULL;
  *self = (DqIndexReader){
      .path = g_strdup(path),
      .text = g_bytes_ref(text),
      .strings = g_string_chunk_new(1024),
      .length = dq_index_intact_length(g_bytes_get_data(text, NULL), g_bytes_get_size(text)),
      .read_type = read_type,
      .longest_line = LONGEST_LINE(data_size),
      .cursor.caps = ""};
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

static GBytes *map_index(const char *path, GError **error) {
  g_autoptr(GError) reason = NULL;
  g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, &reason);
  if (!file)
    g_set_error(error, DQ_ERROR, DQ_ERROR_READ, "%s. Check the index's permissions.",
                reason->message);
  return file ? g_mapped_file_get_bytes(file) : NULL;
}

gboolean dq_index_reader_init(DqIndexReader *self, const char *path, guint64 data_size,
                              DqTypeReader read_type, GError **error) {
  g_autoptr(GBytes) text = map_index(path, error);
  *self = (DqIndexReader){0};
  return text && begin_reading(self, path, text, data_size, read_type, error);
}

void dq_index_reader_clear(DqIndexReader *self) {
  g_clear_pointer(&self->path, g_free);
  g_clear_pointer(&self->type, g_atomic_rc_box_release);
  g_clear_pointer(&self->text, g_bytes_unref);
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

static DqFrameType *find_type(DqIndexReader *self, gsize size) {
  DqFrameType type;
  if (self->typed_caps != self->cursor.caps || self->typed_size != size) {
    g_clear_pointer(&self->type, g_atomic_rc_box_release);
    self->typed_caps = self->cursor.caps;
    self->typed_size = size;
    if (self->read_type(self->cursor.caps, size, &type, NULL))
      self->type = g_atomic_rc_box_dup(sizeof type, &type);
  }
  return self->type ? g_atomic_rc_box_acquire(self->type) : NULL;
}

static gboolean read_frame(DqIndexReader *self, JsonObject *line, DqRecord *record,
                           guint64 *offset) {
  const gint64 size = dq_json_integer(line, "size", 0), pts = dq_json_integer(line, "pts", -1);
  const gint64 slots = dq_json_integer(line, "slots", 0), time = dq_json_integer(line, "time", -1);
  const gint64 duration = dq_json_integer(line, "duration", 0);
  const gboolean has_mask = !read_flag(line, DQ_INDEX_HOLES_UNKNOWN);
  JsonArray *holes = dq_json_array(line, "holes");
  *offset = dq_json_integer(line, "offset", -1);
  if (!holes || *offset > G_MAXINT64 || size < 1 || size > (gint64)DQ_MAX_FRAME || slots < 1 ||
      slots > MIN(size, DQ_MAX_SLOTS) || time < 0 || pts > G_MAXINT64 / 2 || duration < 0)
    return FALSE;
  DqFrameInfo *info = dq_frame_info_new_whole(has_mask ? slots : 0);
  if (!dq_json_to_unsigned(dq_json_member(line, "index"), &info->index))
    info->index = dq_json_integer(line, "index", 0);
  info->time = time;
  info->discont = read_flag(line, "discont");
  info->is_renumbered = read_flag(line, "renumbered");
  *record = (DqRecord){.frame = {.type = find_type(self, size), .info = info, .size = size},
                       .caps = self->cursor.caps,
                       .has_filled_holes = read_flag(line, "filled"),
                       .pts = pts,
                       .duration = MIN(duration, (gint64)DQ_LONGEST_TIME),
                       .discont = info->discont};
  record->follows_pause =
      dq_json_to_unsigned(dq_json_member(line, "paused-from"), &record->paused_from);
  if (!duration && record->frame.type)
    record->duration = dq_duration_of(record->frame.type);
  if ((has_mask && !read_holes(holes, info)) || !dq_sensor_json_read(line, &record->frame.info))
    dq_frame_clear(&record->frame);
  return record->frame.info != NULL;
}

DqStatus dq_index_read(DqIndexReader *self, DqRecord *record, guint64 *offset, GError **error) {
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
    if (read_frame(self, line, record, offset))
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

/* The rest is the frame index of a replay. One pass finds each frame's line. The line is read again
 * when the frame is asked for, so that the masks need not stay in memory. */

typedef struct {
  DqIndexCursor cursor;
  gint64 pts;
  gboolean follows_gap; /* The index leaves out the bytes before it. */
  gboolean follows_on;  /* By their PTS, the frame before it lasts until this one begins. */
} Entry;

typedef struct {
  DqFrameIndex frame_index;
  DqIndexReader reader;
  guint64 listed; /* The bytes that the frames hold. */
  GArray *entries;
} ListedFrames;

static gint64 find_pts(DqFrameIndex *frame_index, guint64 number) {
  return g_array_index(((ListedFrames *)frame_index)->entries, Entry, number).pts;
}

static gboolean get(DqFrameIndex *frame_index, guint64 number, DqRecord *record, guint64 *offset,
                    GError **error) {
  ListedFrames *self = (ListedFrames *)frame_index;
  const Entry *entry = &g_array_index(self->entries, Entry, number);
  self->reader.cursor = entry->cursor;
  const DqStatus status = dq_index_read(&self->reader, record, offset, error);
  if (status != DQ_OK)
    return status == DQ_END && dq_fail(error, DQ_ERROR_READ,
                                       "\"%s\" has changed while it was read.", self->reader.path);
  record->frame.info->discont |= entry->follows_gap;
  record->pts = entry->pts;
  if (!record->duration && number + 1 < frame_index->count && entry[1].follows_on)
    record->duration = entry[1].pts - entry->pts;
  return TRUE;
}

static void free_frames(DqFrameIndex *frame_index) {
  ListedFrames *self = (ListedFrames *)frame_index;
  dq_index_reader_clear(&self->reader);
  g_array_unref(self->entries);
  g_free(self);
}

/* Each run that was appended began its own PTS, so a PTS
 * that falls is shifted to follow the frame before. */
static void list_entries(ListedFrames *self, const DqFile *file) {
  Entry entry = {.cursor = self->reader.cursor};
  DqRecord record, last = {.pts = -1};
  gint64 shift = 0, period = DQ_UNTIMED_PERIOD;
  guint64 offset, end = 0, next_index = 0;
  while (dq_index_read(&self->reader, &record, &offset, &self->frame_index.failure) == DQ_OK) {
    g_auto(DqFrame) frame = dq_frame_steal(&record.frame);
    if (offset + frame.size > file->size) {
      g_set_error(&self->frame_index.failure, DQ_ERROR, DQ_ERROR_READ,
                  "\"%s\" is cut off: it has %lu bytes, and its index lists more. The first %u "
                  "frames are whole. Copy the file again.",
                  file->path, file->size, self->entries->len);
      break;
    }
    const gint64 before = entry.pts, next = self->frame_index.end_pts;
    if (record.pts >= 0 && record.pts + shift < before)
      shift = MIN(next, G_MAXINT64 / 4) - record.pts;
    entry.pts = CLAMP(record.pts < 0 ? next : record.pts + shift, before, G_MAXINT64 / 4);
    period = self->entries->len && entry.pts > before ? entry.pts - before : period;
    entry.follows_gap = end && offset != end;
    entry.follows_on = last.pts >= 0 && record.pts >= last.pts && !record.discont &&
                       frame.info->index == next_index;
    g_array_append_val(self->entries, entry);
    self->frame_index.end_pts = entry.pts + (record.duration ? record.duration : period);
    entry.cursor = self->reader.cursor;
    end = offset + frame.size;
    self->listed += frame.size;
    next_index = frame.info->index + 1;
    last = record;
  }
  self->frame_index.count = self->entries->len;
}

DqFrameIndex *dq_frame_index_parse(const DqReplayInput *input, const char *name, GBytes *text,
                                   guint64 size, GError **error) {
  ListedFrames *self = g_new(ListedFrames, 1);
  *self = (ListedFrames){
      .frame_index = {.get = get, .find_pts = find_pts, .free = free_frames, .is_recorded = TRUE},
      .entries = g_array_new(FALSE, FALSE, sizeof(Entry))};
  if (!begin_reading(&self->reader, name, text, size, input->settings->read_type, error)) {
    free_frames(&self->frame_index);
    return NULL;
  }
  list_entries(self, &(DqFile){.path = input->file->path, .size = size});
  return &self->frame_index;
}

DqFrameIndex *dq_frame_index_read(const DqReplayInput *input, const char *path, guint header_size,
                                  GError **error) {
  const DqFile *file = input->file;
  g_autoptr(GBytes) text = map_index(path, error);
  ListedFrames *self =
      text ? (ListedFrames *)dq_frame_index_parse(input, path, text, file->size, error) : NULL;
  if (!self)
    return NULL;
  const guint64 listed = header_size + self->listed;
  if (listed < file->size && !self->frame_index.failure)
    dq_report_loss(input->report, DQ_REPLAY_UNLISTED, file->size - listed,
                   "%lu bytes of \"%s\" are left out, because its index does not list them: a "
                   "run was killed, or still goes on. To read them unchecked, move the index "
                   "away and set format=raw.",
                   file->size - listed, file->path);
  return &self->frame_index;
}
