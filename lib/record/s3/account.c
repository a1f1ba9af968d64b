/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/account.h"

#include "base/diagnostics.h"
#include "base/text.h"

#define LONGEST_KEY 1000 /* S3 takes 1,024 bytes, and the index's name is longer. */

typedef struct {
  char *path, *group;
  GKeyFile *keys;
} Profile;

static void clear_profile(Profile *self) {
  g_free(self->path);
  g_free(self->group);
  g_clear_pointer(&self->keys, g_key_file_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Profile, clear_profile)

static const char *either(const char *first, const char *second) {
  return dq_text_is_set(first) ? first : dq_text_is_set(second) ? second : NULL;
}

static gboolean read_profile(Profile *self, const char *variable, const char *name,
                             GError **error) {
  g_auto(DqDiagnostics) diagnostics = {0};
  const char *given = either(g_getenv(variable), NULL);
  self->path = !given ? g_build_filename(g_get_home_dir(), ".aws", name, NULL)
               : g_str_has_prefix(given, "~/") ? g_build_filename(g_get_home_dir(), given + 2, NULL)
                                               : g_strdup(given);
  self->keys = g_key_file_new();
  dq_diagnostics_init(&diagnostics, self->path);
  if (!g_file_test(self->path, G_FILE_TEST_EXISTS))
    return TRUE;
  g_autofree char *text = dq_diagnostics_read_file(&diagnostics);
  if (!text)
    return dq_diagnostics_pass(&diagnostics, error);
  /* AWS has two signs for a comment, and GLib one. */
  g_autoptr(GRegex) comment = g_regex_new("^[ \t]*;", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
  g_autofree char *plain = g_regex_replace_literal(comment, text, -1, 0, "#", 0, NULL);
  return g_key_file_load_from_data(self->keys, plain, -1, G_KEY_FILE_NONE, NULL) ||
         dq_refuse(error,
                   "\"%s\" has a line that is no [PROFILE], NAME = VALUE after one, or comment. "
                   "Correct it.",
                   self->path);
}

/* AWS ignores the case of names. */
static char *look_up(const Profile *self, const char *name) {
  g_auto(GStrv) names = g_key_file_get_keys(self->keys, self->group, NULL, NULL);
  for (GStrv found = names; found && *found; found++) {
    g_autofree char *value = g_key_file_get_value(self->keys, self->group, *found, NULL);
    if (g_ascii_strcasecmp(*found, name) == 0 && *g_strstrip(value))
      return g_steal_pointer(&value);
  }
  return NULL;
}

static char *choose(const char *given, const Profile *profile, const char *name) {
  return given ? g_strstrip(g_strdup(given)) : look_up(profile, name);
}

static gboolean is_one_word(const char *text) {
  for (; text && *text; text++)
    if (!g_ascii_isgraph(*text))
      return FALSE;
  return TRUE;
}

static gboolean find_keys(DqAccount *self, gboolean from_variables, const Profile *credentials,
                          const Profile *config, GError **error) {
  const char *id = from_variables ? either(g_getenv("AWS_ACCESS_KEY_ID"), NULL) : NULL;
  const Profile *profile =
      g_key_file_has_group(credentials->keys, credentials->group) ? credentials : config;
  self->key_id = choose(id, profile, "aws_access_key_id");
  self->secret = id ? g_strdup(either(g_getenv("AWS_SECRET_ACCESS_KEY"), NULL))
                    : look_up(profile, "aws_secret_access_key");
  self->token = id ? g_strdup(either(g_getenv("AWS_SESSION_TOKEN"), NULL))
                   : look_up(profile, "aws_session_token");
  if (!self->key_id || !self->secret)
    return dq_fail(
        error, DQ_ERROR_DENIED,
        "There are no credentials. Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "or put aws_access_key_id and aws_secret_access_key under [%s] in \"%s\".",
        credentials->group, credentials->path);
  return (is_one_word(self->key_id) && !strchr(self->key_id, ':') && is_one_word(self->token)) ||
         dq_refuse(error, "The access key id or the session token holds a space or a stray sign. "
                          "Copy it again, with no comment after it.");
}

DqAccount *dq_account_load(const DqS3Settings *settings, GError **error) {
  const char *name = either(either(settings->profile, g_getenv("AWS_PROFILE")), "default");
  g_auto(Profile) credentials = {.group = g_strdup(name)};
  g_auto(Profile) config = {
      .group = g_strconcat(g_str_equal(name, "default") ? "" : "profile ", name, NULL)};
  g_autoptr(DqAccount) self = g_atomic_rc_box_new0(DqAccount);
  if (!read_profile(&credentials, "AWS_SHARED_CREDENTIALS_FILE", "credentials", error) ||
      !read_profile(&config, "AWS_CONFIG_FILE", "config", error) ||
      !find_keys(self, !dq_text_is_set(settings->profile), &credentials, &config, error))
    return NULL;
  self->endpoint = choose(either(settings->endpoint, either(g_getenv("AWS_ENDPOINT_URL_S3"),
                                                            g_getenv("AWS_ENDPOINT_URL"))),
                          &config, "endpoint_url");
  self->region = choose(
      either(settings->region, either(g_getenv("AWS_REGION"), g_getenv("AWS_DEFAULT_REGION"))),
      &config, "region");
  self->region = self->region ? self->region : look_up(&credentials, "region");
  self->region = self->region ? self->region : g_strdup("us-east-1");
  self->ca_file =
      choose(either(settings->ca_file, g_getenv("AWS_CA_BUNDLE")), &config, "ca_bundle");
  if (!g_regex_match_simple("^[A-Za-z0-9_-]{1,63}$", self->region, G_REGEX_RAW, 0)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_SETTINGS,
                "The region \"%s\" is none. Write one like eu-west-1.", self->region);
    return NULL;
  }
  return dq_s3_check_endpoint(self->endpoint, error) ? g_steal_pointer(&self) : NULL;
}

static void clear_account(gpointer data) {
  DqAccount *self = data;
  char *texts[] = {self->key_id,   self->secret, self->token,
                   self->endpoint, self->region, self->ca_file};
  for (guint i = 0; i < G_N_ELEMENTS(texts); i++)
    g_free(texts[i]);
}

void dq_account_unref(DqAccount *self) {
  g_atomic_rc_box_release_full(self, clear_account);
}

gboolean dq_s3_check_endpoint(const char *endpoint, GError **error) {
  if (!dq_text_is_set(endpoint))
    return TRUE;
  if (strchr(endpoint, '@'))
    return dq_refuse(error, "The endpoint holds a user or a password. Give those as "
                            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  return g_regex_match_simple("^(?i)https?://[^/?#\\s]+(/[^?#\\s]*)?$", endpoint, G_REGEX_RAW, 0) ||
         dq_refuse(error, "The endpoint \"%.*s\" is no URL of a store. Write https://HOST[:PORT].",
                   (int)strcspn(endpoint, "?"), endpoint);
}

gboolean dq_s3_check_location(const char *location, GError **error) {
  if (!g_regex_match_simple("(?s)^s3://[A-Za-z0-9][A-Za-z0-9._-]*/.*[^/]\\z", location, G_REGEX_RAW,
                            0))
    return dq_refuse(error, "location=%s names no object. Write s3://BUCKET/KEY.",
                     strchr(location, '@') ? "..." : location);
  const char *key = strchr(location + strlen("s3://"), '/') + 1;
  /* libcurl would take these for steps in a path, and so write to another key. */
  if (g_regex_match_simple("/\\.\\.?(/|\\z)", key - 1, G_REGEX_RAW, 0))
    return dq_refuse(error, "The key in location has . or .. between slashes. Write it without.");
  return (strlen(key) <= LONGEST_KEY && g_utf8_validate(key, -1, NULL)) ||
         dq_refuse(error, "The key in location is not UTF-8 of up to %d bytes. Choose another.",
                   LONGEST_KEY);
}

char *dq_account_url(const DqAccount *self, const char *location) {
  const char *name = location + strlen("s3://"), *slash = strchr(name, '/');
  g_autofree char *bucket = g_strndup(name, slash - name);
  g_autofree char *path = g_uri_escape_string(slash + 1, "/", FALSE);
  if (self->endpoint)
    return g_strdup_printf("%s%s%s/%s", self->endpoint,
                           g_str_has_suffix(self->endpoint, "/") ? "" : "/", bucket, path);
  /* Amazon's certificate covers one label before its own name. */
  return strchr(bucket, '.')
             ? g_strdup_printf("https://s3.%s.amazonaws.com/%s/%s", self->region, bucket, path)
             : g_strdup_printf("https://%s.s3.%s.amazonaws.com/%s", bucket, self->region, path);
}
