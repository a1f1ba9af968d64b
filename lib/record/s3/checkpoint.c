/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/checkpoint.h"

#define VERSION_NUMBER 1
#define MAIN_GROUP "checkpoint"
/* A smaller piece is written again with the bytes that follow, so a slow stream makes few. */
#define SMALL_PIECE ((guint64)64 * 1024)
/* After each manifest. More would delay the next one. */
#define MOST_DELETIONS 8

static const char *const stream_names[DQ_STREAMS] = {"data", "index"};

typedef struct {
  guint64 offset, size;
} Piece;

struct DqCheckpointWriter {
  DqClient *client;
  char *folder;
  GHashTable *written;        /* The names of all pieces that may be in the folder. */
  GArray *pieces[DQ_STREAMS]; /* Those that the last manifest names. */
  gboolean has_manifest;
  GBytes *meta; /* The last that was stored. */
  char *meta_name;
  guint meta_count;
};

DqCheckpoint *dq_checkpoint_new(guint part_size, GBytes *header, GBytes *meta) {
  DqCheckpoint *self = g_atomic_rc_box_new(DqCheckpoint);
  *self = (DqCheckpoint){.time = dq_wall_time(),
                         .part_size = part_size,
                         .header = header ? g_bytes_ref(header) : NULL,
                         .meta = meta ? g_bytes_ref(meta) : NULL};
  for (guint i = 0; i < DQ_STREAMS; i++)
    self->streams[i].unsent = g_ptr_array_new_with_free_func(dq_s3_part_unref);
  return self;
}

static void clear_checkpoint(gpointer checkpoint) {
  DqCheckpoint *self = checkpoint;
  for (guint i = 0; i < DQ_STREAMS; i++) {
    g_free(self->streams[i].upload_id);
    g_ptr_array_unref(self->streams[i].unsent);
  }
  g_bytes_unref(self->header);
  g_bytes_unref(self->meta);
}

void dq_checkpoint_unref(gpointer self) {
  g_atomic_rc_box_release_full(self, clear_checkpoint);
}

/* What the part @number holds of a stream. */
static Piece locate_part(const DqCheckpoint *self, guint stream, guint number) {
  const guint64 offset = (guint64)(number - 1) * self->part_size, size = self->streams[stream].size;
  return (Piece){.offset = offset, .size = MIN(size - MIN(offset, size), self->part_size)};
}

void dq_checkpoint_add_unsent(DqCheckpoint *self, guint stream, DqS3Part *part) {
  GPtrArray *unsent = self->streams[stream].unsent;
  for (guint i = 0; i < unsent->len; i++)
    if (((DqS3Part *)unsent->pdata[i])->number == part->number)
      return;
  if (locate_part(self, stream, part->number).size)
    g_ptr_array_add(unsent, g_atomic_rc_box_acquire(part));
}

DqCheckpointWriter *dq_checkpoint_writer_new(DqClient *client, const char *location,
                                             const char *run) {
  DqCheckpointWriter *self = g_new(DqCheckpointWriter, 1);
  *self =
      (DqCheckpointWriter){.client = client,
                           .folder = g_strconcat(location, DQ_CHECKPOINT_FOLDER, run, "/", NULL),
                           .written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
  for (guint i = 0; i < DQ_STREAMS; i++)
    self->pieces[i] = g_array_new(FALSE, FALSE, sizeof(Piece));
  return self;
}

void dq_checkpoint_writer_free(DqCheckpointWriter *self) {
  for (guint i = 0; i < DQ_STREAMS; i++)
    g_array_unref(self->pieces[i]);
  g_hash_table_unref(self->written);
  g_bytes_unref(self->meta);
  g_free(self->meta_name);
  g_free(self->folder);
  g_free(self);
}

/* One checkpoint, while it is written. */
typedef struct {
  DqCheckpointWriter *writer;
  const DqCheckpoint *checkpoint;
  DqTries tries;
  GKeyFile *manifest;
  GHashTable *named; /* The names in @manifest. */
  GArray *pieces[DQ_STREAMS];
} Draft;

static char *name_piece(guint stream, Piece piece) {
  return g_strdup_printf("%s-%lu-%lu", stream_names[stream], piece.offset, piece.size);
}

static gboolean put(const Draft *draft, const char *name, const void *bytes, gsize size,
                    GError **error) {
  DqCheckpointWriter *self = draft->writer;
  g_autofree char *location = g_strconcat(self->folder, name, NULL);
  g_autoptr(GError) reason = NULL;
  const DqRequest request = {
      .location = location, .body = bytes, .size = size, .tries = draft->tries};
  const gboolean is_stored = dq_s3_put(self->client, request, &reason);
  /* A request whose answer was lost may have stored it all the same. */
  const gboolean may_exist = is_stored || !dq_client_was_refused(reason);
  if (g_str_equal(name, DQ_CHECKPOINT_MANIFEST))
    self->has_manifest |= may_exist;
  else if (may_exist)
    g_hash_table_add(self->written, g_strdup(name));
  if (!is_stored)
    g_propagate_error(error, g_steal_pointer(&reason));
  return is_stored;
}

/* Keeps the pieces of @part that are in the folder, and adds one for the rest. */
static gboolean write_part(Draft *draft, guint stream, const DqS3Part *part, GError **error) {
  const GArray *stored = draft->writer->pieces[stream];
  const Piece whole = locate_part(draft->checkpoint, stream, part->number);
  Piece rest = whole;
  for (guint i = 0; i < stored->len && rest.size; i++) {
    const Piece piece = g_array_index(stored, Piece, i);
    if (piece.offset != rest.offset || (piece.size < SMALL_PIECE && piece.size != rest.size))
      continue;
    g_array_append_val(draft->pieces[stream], piece);
    rest = (Piece){.offset = rest.offset + piece.size, .size = rest.size - piece.size};
  }
  if (rest.size == 0)
    return TRUE;
  g_autofree char *name = name_piece(stream, rest);
  g_array_append_val(draft->pieces[stream], rest);
  return put(draft, name, part->bytes + (rest.offset - whole.offset), rest.size, error);
}

static gboolean write_stream(Draft *draft, guint stream, GError **error) {
  const DqCheckpointStream *state = &draft->checkpoint->streams[stream];
  const char *group = stream_names[stream];
  for (guint i = 0; i < state->unsent->len; i++)
    if (!write_part(draft, stream, state->unsent->pdata[i], error))
      return FALSE;
  g_autoptr(GString) names = g_string_new(NULL);
  for (guint i = 0; i < draft->pieces[stream]->len; i++) {
    char *name = name_piece(stream, g_array_index(draft->pieces[stream], Piece, i));
    g_string_append_printf(names, "%s;", name);
    g_hash_table_add(draft->named, name);
  }
  g_key_file_set_uint64(draft->manifest, group, "size", state->size);
  g_key_file_set_value(draft->manifest, group, "pieces", names->str);
  if (state->upload_id)
    g_key_file_set_string(draft->manifest, group, "upload", state->upload_id);
  return TRUE;
}

static gboolean write_meta(Draft *draft, GError **error) {
  DqCheckpointWriter *self = draft->writer;
  GBytes *meta = draft->checkpoint->meta;
  if (!meta)
    return TRUE;
  if (!self->meta || !g_bytes_equal(self->meta, meta)) {
    g_autofree char *name = g_strdup_printf("meta-%u", self->meta_count++);
    if (!put(draft, name, g_bytes_get_data(meta, NULL), g_bytes_get_size(meta), error))
      return FALSE;
    g_bytes_unref(self->meta);
    g_free(self->meta_name);
    self->meta = g_bytes_ref(meta);
    self->meta_name = g_steal_pointer(&name);
  }
  g_key_file_set_string(draft->manifest, MAIN_GROUP, "meta", self->meta_name);
  g_hash_table_add(draft->named, g_strdup(self->meta_name));
  return TRUE;
}

static gboolean write_manifest(const Draft *draft, GError **error) {
  const DqCheckpoint *checkpoint = draft->checkpoint;
  g_key_file_set_integer(draft->manifest, MAIN_GROUP, "version", VERSION_NUMBER);
  g_key_file_set_int64(draft->manifest, MAIN_GROUP, "time", checkpoint->time);
  g_key_file_set_uint64(draft->manifest, MAIN_GROUP, "part-size", checkpoint->part_size);
  if (checkpoint->header) {
    g_autofree char *header = g_base64_encode(g_bytes_get_data(checkpoint->header, NULL),
                                              g_bytes_get_size(checkpoint->header));
    g_key_file_set_string(draft->manifest, MAIN_GROUP, "header", header);
  }
  gsize size;
  g_autofree char *text = g_key_file_to_data(draft->manifest, &size, NULL);
  return put(draft, DQ_CHECKPOINT_MANIFEST, text, size, error);
}

/* Deletes up to @most pieces, but none in @kept, which may be NULL. */
static gboolean delete_pieces(DqCheckpointWriter *self, GHashTable *kept, guint most, DqTries tries,
                              GError **error) {
  GHashTableIter names;
  g_hash_table_iter_init(&names, self->written);
  for (gpointer name; most && g_hash_table_iter_next(&names, &name, NULL);) {
    if (kept && g_hash_table_contains(kept, name))
      continue;
    g_autofree char *location = g_strconcat(self->folder, name, NULL);
    if (!dq_s3_delete(self->client, location, tries, error))
      return FALSE;
    g_hash_table_iter_remove(&names);
    most--;
  }
  return TRUE;
}

gboolean dq_checkpoint_write(DqCheckpointWriter *self, const DqCheckpoint *checkpoint,
                             DqTries tries, GError **error) {
  g_autoptr(GKeyFile) manifest = g_key_file_new();
  g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  Draft draft = {.writer = self,
                 .checkpoint = checkpoint,
                 .tries = tries,
                 .manifest = manifest,
                 .named = named};
  gboolean is_written = TRUE;
  for (guint i = 0; i < DQ_STREAMS; i++) {
    draft.pieces[i] = g_array_new(FALSE, FALSE, sizeof(Piece));
    is_written = is_written && write_stream(&draft, i, error);
  }
  is_written = is_written && write_meta(&draft, error) && write_manifest(&draft, error);
  for (guint i = 0; i < DQ_STREAMS; i++) {
    g_array_unref(is_written ? self->pieces[i] : draft.pieces[i]);
    self->pieces[i] = is_written ? draft.pieces[i] : self->pieces[i];
  }
  /* What cannot be deleted now is tried again by dq_checkpoint_remove(), which reports it. */
  if (is_written)
    delete_pieces(self, named, MOST_DELETIONS, DQ_TRY_ONCE, NULL);
  return is_written;
}

/* The manifest goes last, so that a recovery finds and removes what is left. */
gboolean dq_checkpoint_remove(DqCheckpointWriter *self, GError **error) {
  g_autofree char *manifest = g_strconcat(self->folder, DQ_CHECKPOINT_MANIFEST, NULL);
  return delete_pieces(self, NULL, G_MAXUINT, DQ_TRY_REPEATEDLY, error) &&
         (!self->has_manifest || dq_s3_delete(self->client, manifest, DQ_TRY_REPEATEDLY, error));
}

static gboolean fail_as_damaged(GError **error) {
  return dq_fail(error, DQ_ERROR_READ,
                 "Its checkpoint is damaged, or from a later release. Nothing was changed.");
}

static GBytes *get(DqClient *client, const char *folder, const char *name, GError **error) {
  g_autofree char *location = g_strconcat(folder, name, NULL);
  GBytes *bytes = dq_s3_get(client, location, error);
  if (!bytes)
    g_prefix_error(error, "%s cannot be read. ", location);
  return bytes;
}

/* The pieces of a part are listed together, in order. */
static gboolean add_piece(DqCheckpoint *self, guint stream, const char *name, GBytes *bytes,
                          guint64 *total, GError **error) {
  GPtrArray *unsent = self->streams[stream].unsent;
  const char *hyphen = strchr(name, '-');
  const Piece piece = {.offset = hyphen ? g_ascii_strtoull(hyphen + 1, NULL, 10) : 0,
                       .size = g_bytes_get_size(bytes)};
  g_autofree char *expected = name_piece(stream, piece);
  if (!g_str_equal(name, expected) || piece.offset >= self->streams[stream].size)
    return fail_as_damaged(error);
  const guint number = piece.offset / self->part_size + 1;
  const Piece whole = locate_part(self, stream, number);
  if (piece.offset == whole.offset)
    g_ptr_array_add(unsent, dq_s3_part_new(number, whole.size, total));
  DqS3Part *part = unsent->len ? unsent->pdata[unsent->len - 1] : NULL;
  if (!part || part->number != number || whole.offset + part->size != piece.offset ||
      part->size + piece.size > whole.size)
    return fail_as_damaged(error);
  dq_s3_part_append(part, g_bytes_get_data(bytes, NULL), piece.size);
  return TRUE;
}

static gboolean read_pieces(DqCheckpoint *self, guint stream, DqClient *client, GKeyFile *manifest,
                            const char *folder, guint64 *total, GError **error) {
  g_auto(GStrv) names =
      g_key_file_get_string_list(manifest, stream_names[stream], "pieces", NULL, NULL);
  if (!names)
    return fail_as_damaged(error);
  for (char **name = names; *name; name++) {
    g_autoptr(GBytes) bytes = get(client, folder, *name, error);
    if (!bytes || !add_piece(self, stream, *name, bytes, total, error))
      return FALSE;
  }
  const GPtrArray *unsent = self->streams[stream].unsent;
  for (guint i = 0; i < unsent->len; i++) {
    const DqS3Part *part = unsent->pdata[i];
    if (part->size != locate_part(self, stream, part->number).size)
      return fail_as_damaged(error);
  }
  return TRUE;
}

/* Without what the pieces hold. NULL if it is not valid. */
static DqCheckpoint *parse_manifest(GKeyFile *manifest) {
  const guint64 part_size = g_key_file_get_uint64(manifest, MAIN_GROUP, "part-size", NULL);
  if (g_key_file_get_integer(manifest, MAIN_GROUP, "version", NULL) != VERSION_NUMBER ||
      part_size == 0 || part_size > DQ_GIB)
    return NULL;
  g_autoptr(DqCheckpoint) self = dq_checkpoint_new(part_size, NULL, NULL);
  self->time = g_key_file_get_int64(manifest, MAIN_GROUP, "time", NULL);
  for (guint i = 0; i < DQ_STREAMS; i++) {
    self->streams[i].size = g_key_file_get_uint64(manifest, stream_names[i], "size", NULL);
    self->streams[i].upload_id = g_key_file_get_string(manifest, stream_names[i], "upload", NULL);
    if (self->streams[i].size > part_size * DQ_S3_MOST_PARTS)
      return NULL;
  }
  g_autofree char *header = g_key_file_get_string(manifest, MAIN_GROUP, "header", NULL);
  gsize size = 0;
  if (header) {
    guchar *bytes = g_base64_decode(header, &size);
    self->header = g_bytes_new_take(bytes, size);
  }
  const guint64 first_part = locate_part(self, DQ_STREAM_DATA, 1).size;
  return self->time >= 0 && first_part && size <= first_part ? g_steal_pointer(&self) : NULL;
}

DqCheckpoint *dq_checkpoint_read(DqClient *client, GBytes *text, const char *folder, guint64 *total,
                                 GError **error) {
  g_autoptr(GKeyFile) manifest = g_key_file_new();
  g_autoptr(DqCheckpoint) self =
      g_key_file_load_from_bytes(manifest, text, 0, NULL) ? parse_manifest(manifest) : NULL;
  if (!self) {
    fail_as_damaged(error);
    return NULL;
  }
  for (guint i = 0; folder && i < DQ_STREAMS; i++)
    if (!read_pieces(self, i, client, manifest, folder, total, error))
      return NULL;
  g_autofree char *meta = folder ? g_key_file_get_string(manifest, MAIN_GROUP, "meta", NULL) : NULL;
  if (meta)
    self->meta = get(client, folder, meta, error);
  return !meta || self->meta ? g_steal_pointer(&self) : NULL;
}
