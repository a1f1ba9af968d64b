/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/operations.h"

#include "base/text.h"

#define NOT_S3 "The answer is not S3's. Check endpoint."

gboolean dq_s3_head(DqClient *client, const char *location, const char *mark, DqKeyState *state,
                    GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) reason = NULL;
  const DqRequest request = {.method = "HEAD", .location = location};
  const gboolean is_found = dq_client_ask(client, &request, &answer, &reason);
  *state = is_found ? DQ_KEY_PRESENT : answer.status == 404 ? DQ_KEY_ABSENT : DQ_KEY_UNKNOWN;
  if (mark && g_strcmp0(answer.mark, mark) == 0)
    *state = DQ_KEY_MARKED;
  if (is_found || answer.status / 100 == 3 || answer.status / 100 == 4)
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&reason));
  return FALSE;
}

GBytes *dq_s3_get(DqClient *client, const char *location, GError **error) {
  g_auto(DqAnswer) answer = {0};
  const DqRequest request = {.method = "GET", .location = location, .is_download = TRUE};
  return dq_client_ask(client, &request, &answer, error)
             ? g_string_free_to_bytes(g_steal_pointer(&answer.body))
             : NULL;
}

/* If the answer to a write was lost, the next try fails, but finds the object with its mark. */
static gboolean has_mark(DqClient *client, const char *location, const char *mark) {
  DqKeyState state;
  return mark && dq_s3_head(client, location, mark, &state, NULL) && state == DQ_KEY_MARKED;
}

gboolean dq_s3_put(DqClient *client, DqRequest request, GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) reason = NULL;
  request.method = "PUT";
  if (dq_client_ask(client, &request, &answer, &reason) ||
      (answer.status == 412 && has_mark(client, request.location, request.mark)))
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&reason));
  return FALSE;
}

gboolean dq_s3_delete(DqClient *client, const char *location, DqTries tries, GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) reason = NULL;
  const DqRequest request = {.method = "DELETE", .location = location, .tries = tries};
  if (dq_client_ask(client, &request, &answer, &reason) || answer.status == 404)
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&reason));
  return FALSE;
}

static gboolean is_truncated(const DqAnswer *answer) {
  g_autofree char *flag = dq_answer_find(answer, "IsTruncated");
  return g_strcmp0(flag, "true") == 0;
}

GPtrArray *dq_s3_list(DqClient *client, const char *prefix, GError **error) {
  const char *key = strchr(prefix + strlen("s3://"), '/') + 1;
  g_autofree char *bucket = g_strndup(prefix, key - prefix);
  g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
  g_autofree char *token = NULL;
  do {
    g_auto(DqAnswer) answer = {0};
    g_autoptr(GString) query = g_string_new(token ? "continuation-token=" : "");
    if (token)
      g_string_append_c(g_string_append_uri_escaped(query, token, NULL, FALSE), '&');
    g_string_append_uri_escaped(g_string_append(query, "list-type=2&prefix="), key, NULL, FALSE);
    const DqRequest request = {.method = "GET", .location = bucket, .query = query->str};
    if (!dq_client_ask(client, &request, &answer, error))
      return NULL;
    g_autoptr(GPtrArray) keys = dq_answer_find_all(&answer, "Key");
    for (guint i = 0; i < keys->len; i++)
      g_ptr_array_add(found, g_strconcat(bucket, keys->pdata[i], NULL));
    g_free(token);
    token = is_truncated(&answer) ? dq_answer_find(&answer, "NextContinuationToken") : NULL;
  } while (token);
  return g_steal_pointer(&found);
}

void dq_multipart_init(DqMultipart *self, const char *location) {
  *self = (DqMultipart){.location = g_strdup(location),
                        .etags = g_ptr_array_new_with_free_func(g_free)};
}

void dq_multipart_clear(DqMultipart *self) {
  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->id, g_free);
  g_clear_pointer(&self->etags, g_ptr_array_unref);
}

void dq_multipart_set_etag(DqMultipart *self, guint part, char *etag) {
  g_ptr_array_set_size(self->etags, (int)MAX(self->etags->len, part));
  g_free(self->etags->pdata[part - 1]);
  self->etags->pdata[part - 1] = etag;
}

char *dq_multipart_create(DqClient *client, const char *location, const char *mark,
                          GError **error) {
  g_auto(DqAnswer) answer = {0};
  const DqRequest request = {
      .method = "POST", .location = location, .query = "uploads=", .mark = mark};
  if (!dq_client_ask(client, &request, &answer, error))
    return NULL;
  char *id = dq_answer_find(&answer, "UploadId");
  if (!id)
    g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE, NOT_S3);
  return id;
}

/* With one more parameter, unless @name is NULL. */
static char *make_query(const DqMultipart *self, const char *name, guint value) {
  g_autofree char *id = g_uri_escape_string(self->id, NULL, FALSE);
  return name ? g_strdup_printf("%s=%u&uploadId=%s", name, value, id)
              : g_strconcat("uploadId=", id, NULL);
}

char *dq_multipart_send(DqClient *client, const DqMultipart *self, guint part, const guint8 *bytes,
                        gsize size, GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autofree char *query = make_query(self, "partNumber", part);
  const DqRequest request = {
      .method = "PUT", .location = self->location, .query = query, .body = bytes, .size = size};
  if (!dq_client_ask(client, &request, &answer, error))
    return NULL;
  if (!answer.etag)
    g_set_error(error, DQ_ERROR, DQ_ERROR_WRITE, "The answer has no ETag. Check endpoint.");
  return g_steal_pointer(&answer.etag);
}

gboolean dq_multipart_list(DqClient *client, DqMultipart *self, GError **error) {
  for (guint64 last = 0;;) {
    g_auto(DqAnswer) answer = {0};
    g_autofree char *query = make_query(self, last ? "part-number-marker" : NULL, last);
    const DqRequest request = {.method = "GET", .location = self->location, .query = query};
    if (!dq_client_ask(client, &request, &answer, error))
      return FALSE;
    g_autoptr(GPtrArray) numbers = dq_answer_find_all(&answer, "PartNumber");
    g_autoptr(GPtrArray) etags = dq_answer_find_all(&answer, "ETag");
    for (guint i = 0; i < numbers->len; i++) {
      if (etags->len != numbers->len ||
          !dq_text_to_number(numbers->pdata[i], DQ_S3_MOST_PARTS, &last) || last == 0)
        return dq_fail(error, DQ_ERROR_READ, NOT_S3);
      dq_multipart_set_etag(self, last, g_strdup(etags->pdata[i]));
    }
    if (numbers->len == 0 || !is_truncated(&answer))
      return TRUE;
  }
}

gboolean dq_multipart_complete(DqClient *client, const DqMultipart *self, const char *mark,
                               gboolean is_exclusive, GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autoptr(GError) reason = NULL;
  g_autoptr(GString) list = g_string_new("<CompleteMultipartUpload>");
  g_autofree char *query = make_query(self, NULL, 0);
  for (guint i = 0; i < self->etags->len; i++) {
    g_autofree char *part =
        g_markup_printf_escaped("<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>", i + 1,
                                (char *)self->etags->pdata[i]);
    g_string_append(list, part);
  }
  g_string_append(list, "</CompleteMultipartUpload>");
  const DqRequest request = {.method = "POST",
                             .location = self->location,
                             .query = query,
                             .body = (guint8 *)list->str,
                             .size = list->len,
                             .is_exclusive = is_exclusive};
  g_autofree char *etag =
      dq_client_ask(client, &request, &answer, &reason) ? dq_answer_find(&answer, "ETag") : NULL;
  if (etag || (answer.status && has_mark(client, self->location, mark)))
    return TRUE;
  return dq_fail(error, reason ? reason->code : DQ_ERROR_WRITE, "%s",
                 reason ? reason->message : "The answer was cut off.");
}

gboolean dq_multipart_abort(DqClient *client, const DqMultipart *self, GError **error) {
  g_auto(DqAnswer) answer = {0};
  g_autofree char *query = make_query(self, NULL, 0);
  const DqRequest request = {
      .method = "DELETE", .location = self->location, .query = query, .tries = DQ_TRY_BRIEFLY};
  return dq_client_ask(client, &request, &answer, error);
}
