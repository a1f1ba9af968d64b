/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Completes the objects that a run has left unfinished, each as of its last checkpoint. A recovery
 * that fails or is killed can be run again. */
#include "record/s3/bucket.h"

#include "base/log.h"
#include "formats/names.h"
#include "record/s3/checkpoint.h"
#include "record/s3/publish.h"

/* A run whose checkpoint is younger than this may still be going on. */
#define QUIET_TIME (2 * DQ_CHECKPOINT_INTERVAL)

typedef struct {
  DqS3Uploader *uploader;
  const DqRecordSettings *settings;
} Recovery;

/* The unfinished upload of one object. It owns its members. */
typedef struct {
  char *location, *name, *folder;
} Run;

static void clear_run(gpointer run) {
  Run *self = run;
  g_free(self->location);
  g_free(self->name);
  g_free(self->folder);
}

/* Adds the run that @key is the manifest of, if it is one. */
static void add_run(GArray *runs, const char *key, const char *location, const DqNames *names) {
  g_auto(GStrv) parts = g_regex_split_simple(
      "\\" DQ_CHECKPOINT_FOLDER "([^/]+)/" DQ_CHECKPOINT_MANIFEST "\\z", key, G_REGEX_RAW, 0);
  if (g_strv_length(parts) < 2 ||
      !(g_str_equal(parts[0], location) || dq_names_match(names, parts[0], &(guint64){0}) ||
        (strstr(location, DQ_TIME_PLACE) && dq_timed_names_match(location, parts[0]))))
    return;
  const Run run = {.location = g_strdup(parts[0]),
                   .name = g_strdup(parts[1]),
                   .folder = g_strndup(key, strlen(key) - strlen(DQ_CHECKPOINT_MANIFEST))};
  g_array_append_val(runs, run);
}

/* The runs of each object are together, the oldest first. */
static GArray *find_runs(const Recovery *self, GError **error) {
  const char *location = self->settings->location;
  g_auto(DqNames) names = {0};
  /* A place for a number stands for the series, whether or not max-file-size is given again. */
  if (!dq_names_init(&names, self->settings, NULL))
    dq_names_init_plain(&names, location);
  const char *time = strstr(names.before, DQ_TIME_PLACE);
  g_autofree char *prefix =
      time ? g_strndup(names.before, time - names.before) : g_strdup(names.before);
  g_autoptr(GPtrArray) keys = dq_s3_list(self->uploader->client, prefix, error);
  if (!keys)
    return NULL;
  GArray *runs = g_array_new(FALSE, FALSE, sizeof(Run));
  g_array_set_clear_func(runs, clear_run);
  for (guint i = 0; i < keys->len; i++)
    add_run(runs, keys->pdata[i], location, &names);
  return runs;
}

/* Completing an upload would end the run that still writes to it. */
static DqCheckpoint *read_quiet_checkpoint(DqS3Uploader *uploader, const Run *run, GError **error) {
  DqClient *client = uploader->client;
  g_autofree char *location = g_strconcat(run->folder, DQ_CHECKPOINT_MANIFEST, NULL);
  g_autoptr(GBytes) first = dq_s3_get(client, location, error);
  g_autoptr(DqCheckpoint) outline =
      first ? dq_checkpoint_read(client, first, NULL, NULL, error) : NULL;
  if (!outline)
    return NULL;
  dq_client_sleep(client, CLAMP(QUIET_TIME - (dq_wall_time() - outline->time), 0, QUIET_TIME));
  g_autoptr(GBytes) second = dq_s3_get(client, location, error);
  if (!second)
    return NULL;
  if (g_bytes_equal(first, second))
    return dq_checkpoint_read(client, second, run->folder, &uploader->buffered, error);
  g_set_error(error, DQ_ERROR, DQ_ERROR_BUSY, "It is still being recorded. Stop that run first.");
  return NULL;
}

/* Gives @upload exactly the parts of the checkpoint. */
static gboolean restore_parts(DqClient *client, const Run *run, const DqCheckpoint *checkpoint,
                              guint stream, DqMultipart *upload, GError **error) {
  const DqCheckpointStream *state = &checkpoint->streams[stream];
  upload->id = state->upload_id ? g_strdup(state->upload_id)
                                : dq_multipart_create(client, upload->location, run->name, error);
  if (!upload->id)
    return FALSE;
  if (!dq_multipart_list(client, upload, error)) {
    g_prefix_error(error, "The parts of %s cannot be listed. ", upload->location);
    return FALSE;
  }
  for (guint i = 0; i < state->unsent->len; i++) {
    const DqS3Part *part = state->unsent->pdata[i];
    if (stream == DQ_STREAM_DATA && part->number == 1 && checkpoint->header)
      memcpy(part->bytes, g_bytes_get_data(checkpoint->header, NULL),
             g_bytes_get_size(checkpoint->header));
    char *etag = dq_multipart_send(client, upload, part->number, part->bytes, part->size, error);
    if (!etag)
      return FALSE;
    dq_multipart_set_etag(upload, part->number, etag);
  }
  g_ptr_array_set_size(upload->etags, (int)((state->size - 1) / checkpoint->part_size + 1));
  guint missing;
  return !g_ptr_array_find(upload->etags, NULL, &missing) ||
         dq_fail(error, DQ_ERROR_READ, "The store has lost part %u of %s.", missing + 1,
                 upload->location);
}

static gboolean publish(const Recovery *self, const Run *run, const DqCheckpoint *checkpoint,
                        GError **error) {
  DqClient *client = self->uploader->client;
  g_autofree char *index_location = dq_name_of_index(run->location);
  DqKeyState index_state;
  if (!dq_s3_head(client, index_location, run->name, &index_state, error))
    return FALSE;
  g_auto(DqMultipart) data = {0}, index = {0};
  dq_multipart_init(&data, run->location);
  dq_multipart_init(&index, index_location);
  DqPublication publication = {.data = &data,
                               .index = checkpoint->streams[DQ_STREAM_INDEX].size ? &index : NULL,
                               .is_index_complete = index_state == DQ_KEY_MARKED,
                               .meta = checkpoint->meta,
                               .mark = run->name,
                               .overwrite = self->settings->overwrite,
                               .replaces_orphans = TRUE};
  if ((publication.index && !publication.is_index_complete &&
       !restore_parts(client, run, checkpoint, DQ_STREAM_INDEX, &index, error)) ||
      !restore_parts(client, run, checkpoint, DQ_STREAM_DATA, &data, error))
    return FALSE;
  g_autoptr(GError) reason = NULL;
  if (dq_publish(client, self->uploader->report, &publication, &reason))
    return TRUE;
  return dq_fail(error, reason->code, "%s",
                 reason->code == DQ_ERROR_BUSY
                     ? "Another recording has that key. Move it away, or set overwrite=true."
                     : reason->message);
}

static gboolean complete_run(const Recovery *self, const Run *run, GError **error) {
  g_autoptr(DqCheckpoint) checkpoint = read_quiet_checkpoint(self->uploader, run, error);
  if (!checkpoint || !publish(self, run, checkpoint, error))
    return FALSE;
  const guint64 size = checkpoint->streams[DQ_STREAM_DATA].size;
  g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(checkpoint->time / DQ_SECOND);
  g_autofree char *when = g_date_time_format_iso8601(time);
  dq_s3_uploader_count(self->uploader, size, 0, 1);
  dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                   "%s is recovered, with the %lu bytes that had come by %s. It lacks any that "
                   "came later.",
                   run->location, size, when);
  return TRUE;
}

/* The manifest goes last, so that another recovery finds what is left. */
static gboolean remove_folder(DqClient *client, const Run *run, GError **error) {
  g_autofree char *manifest = g_strconcat(run->folder, DQ_CHECKPOINT_MANIFEST, NULL);
  g_autoptr(GPtrArray) keys = dq_s3_list(client, run->folder, error);
  for (guint i = 0; keys && i < keys->len; i++)
    if (!g_str_equal(keys->pdata[i], manifest) &&
        !dq_s3_delete(client, keys->pdata[i], DQ_TRY_REPEATEDLY, error))
      return FALSE;
  return keys && dq_s3_delete(client, manifest, DQ_TRY_REPEATEDLY, error);
}

static gboolean recover_run(const Recovery *self, const Run *run, GError **error) {
  DqClient *client = self->uploader->client;
  DqKeyState state;
  dq_log_info(self->uploader->report, "Recovering %s from %s", run->location, run->folder);
  if (!dq_s3_head(client, run->location, run->name, &state, error) ||
      (state != DQ_KEY_MARKED && !complete_run(self, run, error)))
    return FALSE;
  if (remove_folder(client, run, error))
    return TRUE;
  g_prefix_error(error, "It is complete, but %s cannot be deleted. ", run->folder);
  return FALSE;
}

static void run_recovery(gpointer recovery) {
  g_autofree Recovery *self = recovery;
  g_autoptr(GError) error = NULL, first_error = NULL;
  g_autoptr(GArray) runs = find_runs(self, &first_error);
  const char *failed = self->settings->location;
  if (runs && runs->len == 0)
    g_set_error(&first_error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "The store has no checkpoint of it. Check location.");
  for (guint i = 0; runs && i < runs->len; i++) {
    const Run *run = &g_array_index(runs, Run, i);
    if (i > 0 && g_str_equal(run->location, run[-1].location)) {
      dq_report_notice(self->uploader->report, DQ_NOTICE_WARNING,
                       "A later run to %s is unfinished too. Move the recording away, and recover "
                       "again.",
                       run->location);
    } else if (!recover_run(self, run, &error) && !first_error) {
      first_error = g_steal_pointer(&error);
      failed = run->location;
    }
    g_clear_error(&error);
  }
  /* A failure stops the pipeline, so it waits until the other objects have had their turn. */
  if (first_error)
    dq_s3_uploader_fail(self->uploader, "recover", failed, first_error);
}

void dq_recover(DqS3Uploader *uploader, const DqRecordSettings *settings) {
  const Recovery recovery = {.uploader = uploader, .settings = settings};
  dq_s3_uploader_push(uploader, run_recovery, g_memdup2(&recovery, sizeof recovery));
}
