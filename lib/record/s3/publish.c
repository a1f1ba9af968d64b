/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/publish.h"

#include "formats/names.h"

#define EXISTS "It exists. Choose another location, or set overwrite=true."

typedef struct {
  DqClient *client;
  DqReport *report;
  const DqPublication *what;
  DqOccupancy found;
  gboolean has_placeholder;
} Publisher;

/* A format that has metadata is only ever recorded under its own ending. So the key tells where the
 * metadata goes, also to a recovery, which does not know the format. */
static char *name_meta(const char *location) {
  const DqFileFormat *format = dq_file_format_find(0, location);
  return dq_name_ends_in(location, format->ending) ? dq_name_of_meta(format, location) : NULL;
}

gboolean dq_publish_survey(DqClient *client, const char *location, DqOccupancy *found,
                           GError **error) {
  g_autofree char *index = dq_name_of_index(location), *meta = name_meta(location);
  *found = (DqOccupancy){.meta = DQ_KEY_ABSENT};
  return dq_s3_head(client, location, NULL, &found->data, error) &&
         dq_s3_head(client, index, NULL, &found->index, error) &&
         (!meta || dq_s3_head(client, meta, NULL, &found->meta, error));
}

static char *mark_placeholder(const Publisher *self) {
  return g_strconcat(self->what->mark, "-placeholder", NULL);
}

/* Puts an empty object at the key. With credentials that may not delete, that removes the old data.
 * With ones that may not read, it is the only way to learn that the key is free before the side
 * objects are written. */
static gboolean put_placeholder(Publisher *self, GError **error) {
  g_autofree char *mark = mark_placeholder(self);
  const char *location = self->what->data->location;
  const gboolean overwrite = self->what->overwrite;
  dq_report_notice(self->report, DQ_NOTICE_INFO,
                   "The credentials may not %s %s, so it is an empty object until its index is in "
                   "place.",
                   overwrite ? "delete" : "look for", location);
  const DqRequest request = {.location = location, .mark = mark, .is_exclusive = !overwrite};
  self->has_placeholder = dq_s3_put(self->client, request, error);
  return self->has_placeholder;
}

/* Whether a side object that the new recording does not have must be deleted. */
static gboolean is_stale(const Publisher *self, DqKeyState state, gconstpointer replacement) {
  return !replacement &&
         (state == DQ_KEY_PRESENT || (state == DQ_KEY_UNKNOWN && self->what->overwrite));
}

static gboolean check_ownership(Publisher *self, GError **error) {
  const DqPublication *what = self->what;
  g_autofree char *mark = mark_placeholder(self);
  if (self->found.data == DQ_KEY_PRESENT &&
      !dq_s3_head(self->client, what->data->location, mark, &self->found.data, error))
    return FALSE;
  self->has_placeholder = self->found.data == DQ_KEY_MARKED;
  if (what->overwrite || self->has_placeholder)
    return TRUE;
  const gboolean has_sides =
      self->found.index == DQ_KEY_PRESENT || self->found.meta == DQ_KEY_PRESENT;
  return (self->found.data != DQ_KEY_PRESENT && (!has_sides || what->replaces_orphans)) ||
         dq_fail(error, DQ_ERROR_BUSY, EXISTS);
}

/* Afterwards the key has no data. Where no side object is involved, one write replaces it. */
static gboolean clear_data(Publisher *self, GError **error) {
  const DqPublication *what = self->what;
  const DqOccupancy *found = &self->found;
  const gboolean has_sides = what->index || what->meta || is_stale(self, found->index, NULL) ||
                             is_stale(self, found->meta, NULL);
  if (!has_sides || found->data == DQ_KEY_ABSENT || self->has_placeholder)
    return TRUE;
  if (!what->overwrite)
    return put_placeholder(self, error);
  g_autoptr(GError) reason = NULL;
  if (dq_s3_delete(self->client, what->data->location, DQ_TRY_REPEATEDLY, &reason))
    return TRUE;
  const gboolean must_delete = (!what->index && found->index == DQ_KEY_PRESENT) ||
                               (!what->meta && found->meta == DQ_KEY_PRESENT);
  if (reason->code == DQ_ERROR_DENIED && !must_delete)
    return put_placeholder(self, error);
  return dq_fail(error, reason->code, "The old recording cannot be deleted. %s", reason->message);
}

static gboolean delete_stale(Publisher *self, const char *location, DqKeyState state,
                             GError **error) {
  g_autoptr(GError) reason = NULL;
  if (!is_stale(self, state, NULL) ||
      dq_s3_delete(self->client, location, DQ_TRY_REPEATEDLY, &reason))
    return TRUE;
  if (state == DQ_KEY_PRESENT || reason->code != DQ_ERROR_DENIED)
    return dq_fail(error, reason->code, "%s is of another recording, and cannot be deleted. %s",
                   location, reason->message);
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "If %s exists, it describes the object that was replaced. Delete it. %s",
                   location, reason->message);
  return TRUE;
}

/* Of two runs that end together without overwrite=true, the first to write its index wins. */
static gboolean is_side_exclusive(const Publisher *self, DqKeyState state) {
  return !self->what->overwrite && !self->has_placeholder && state == DQ_KEY_ABSENT;
}

static gboolean publish_index(Publisher *self, GError **error) {
  const DqPublication *what = self->what;
  g_autofree char *location = dq_name_of_index(what->data->location);
  if (!what->index)
    return delete_stale(self, location, self->found.index, error);
  return what->is_index_complete ||
         dq_multipart_complete(self->client, what->index, what->mark,
                               is_side_exclusive(self, self->found.index), error);
}

static gboolean publish_meta(Publisher *self, GError **error) {
  const DqPublication *what = self->what;
  g_autofree char *location = name_meta(what->data->location);
  if (!what->meta || !location)
    return delete_stale(self, location, self->found.meta, error);
  const DqRequest request = {.location = location,
                             .body = g_bytes_get_data(what->meta, NULL),
                             .size = g_bytes_get_size(what->meta),
                             .mark = what->mark,
                             .is_exclusive = is_side_exclusive(self, self->found.meta)};
  return dq_s3_put(self->client, request, error);
}

gboolean dq_publish(DqClient *client, DqReport *report, const DqPublication *what, GError **error) {
  Publisher self = {.client = client, .report = report, .what = what};
  return dq_publish_survey(client, what->data->location, &self.found, error) &&
         check_ownership(&self, error) && clear_data(&self, error) && publish_index(&self, error) &&
         publish_meta(&self, error) &&
         dq_multipart_complete(client, what->data, what->mark,
                               !what->overwrite && !self.has_placeholder, error);
}
