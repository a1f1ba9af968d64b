/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/client.h"

#include "memory/region.h"

#include <curl/curl.h>

#define FIRST_PAUSE (200 * DQ_MILLISECOND)
#define LONGEST_PAUSE (20 * DQ_SECOND)
/* Without a limit of retries, the end of an outage should be noticed soon. */
#define LONGEST_UNLIMITED_PAUSE (4 * DQ_SECOND)
/* By default, an endpoint that has not answered after these retries or this time is wrong. */
#define FIRST_CONTACT_RETRIES 4
#define FIRST_CONTACT_MS 5000L
/* A failure after so long without one begins a new outage, which gets a warning of its own. */
#define OUTAGE_GAP (60 * DQ_SECOND)
#define BRIEF_TIMEOUT_MS 2000L
#define LONGEST_XML (8 * DQ_MIB)
#define LONGEST_DOWNLOAD DQ_GIB
#define MD5_SIZE 16

struct DqClient {
  const DqS3Settings *settings;
  DqReport *report;
  guint counter;
  DqWaker cancel;
  GAsyncQueue *idle; /* Of CURLM, which keep the connections. */

  /* Atomic. */
  guint64 activity;
  gboolean has_contact, lacks_conditions;

  GMutex lock;
  DqAccount *account;
  guint64 retries;
  gint64 retry_time;
};

/* One try. */
typedef struct {
  DqClient *client;
  const DqRequest *request;
  DqAnswer *answer;
  gsize sent, most_sent; /* The second includes the tries before. */
  curl_off_t moved;      /* Bytes in both directions, which last changed at @last_move. */
  gint64 last_move;
  CURLcode result;
  char reason[CURL_ERROR_SIZE];
} Attempt;

void dq_answer_clear(DqAnswer *self) {
  if (self->body)
    g_string_free(self->body, TRUE);
  g_free(self->etag);
  g_free(self->mark);
  *self = (DqAnswer){0};
}

typedef struct {
  const char *name;
  GPtrArray *texts;
} Search;

static void take_text(GMarkupParseContext *context, const char *text, gsize size, gpointer data,
                      GError **error) {
  const Search *search = data;
  if (g_strcmp0(g_markup_parse_context_get_element(context), search->name) == 0)
    g_ptr_array_add(search->texts, g_strndup(text, size));
}

GPtrArray *dq_answer_find_all(const DqAnswer *self, const char *name) {
  Search search = {.name = name, .texts = g_ptr_array_new_with_free_func(g_free)};
  const GMarkupParser parser = {.text = take_text};
  g_autoptr(GMarkupParseContext) context = g_markup_parse_context_new(&parser, 0, &search, NULL);
  if (self->body)
    g_markup_parse_context_parse(context, self->body->str, (gssize)self->body->len, NULL);
  return search.texts;
}

char *dq_answer_find(const DqAnswer *self, const char *name) {
  g_autoptr(GPtrArray) texts = dq_answer_find_all(self, name);
  return texts->len ? g_ptr_array_steal_index(texts, 0) : NULL;
}

DqClient *dq_client_new(const DqS3Settings *settings, DqReport *report, guint retries,
                        GError **error) {
  DqAccount *account = dq_account_load(settings, error);
  if (!account)
    return NULL;
  curl_global_init(CURL_GLOBAL_DEFAULT);
  DqClient *self = g_new(DqClient, 1);
  *self = (DqClient){.settings = settings,
                     .report = report,
                     .counter = retries,
                     .account = account,
                     .idle = g_async_queue_new()};
  dq_waker_init(&self->cancel);
  g_mutex_init(&self->lock);
  dq_report_label(
      report, "io",
      account->endpoint && g_ascii_strncasecmp(account->endpoint, "https", 5) ? "http" : "https");
  return self;
}

void dq_client_free(DqClient *self) {
  for (CURLM *multi; (multi = g_async_queue_try_pop(self->idle));)
    curl_multi_cleanup(multi);
  g_async_queue_unref(self->idle);
  dq_account_unref(self->account);
  dq_waker_clear(&self->cancel);
  g_mutex_clear(&self->lock);
  g_free(self);
}

void dq_client_cancel(DqClient *self) {
  dq_waker_raise(&self->cancel, DQ_WAKE_UNLOCK);
}

static gboolean is_cancelled(DqClient *self) {
  return dq_waker_is_raised(&self->cancel, DQ_WAKE_UNLOCK);
}

void dq_client_sleep(DqClient *self, gint64 duration) {
  dq_waker_wait(&self->cancel, -1, 0, dq_now() + duration);
}

static void count_activity(DqClient *self) {
  __atomic_add_fetch(&self->activity, 1, __ATOMIC_RELAXED);
}

guint64 dq_client_activity(DqClient *self) {
  return __atomic_load_n(&self->activity, __ATOMIC_RELAXED);
}

static size_t give_bytes(char *to, size_t unit, size_t count, void *data) {
  Attempt *self = data;
  const gsize size = MIN(unit * count, self->request->size - self->sent);
  if (size)
    memcpy(to, self->request->body + self->sent, size);
  self->sent += size;
  if (self->sent > self->most_sent && self->request->tries == DQ_TRY_REPEATEDLY)
    count_activity(self->client);
  self->most_sent = MAX(self->most_sent, self->sent);
  return size;
}

static int rewind_bytes(void *data, curl_off_t offset, int origin) {
  ((Attempt *)data)->sent = offset;
  return CURL_SEEKFUNC_OK;
}

static size_t take_bytes(char *from, size_t unit, size_t count, void *data) {
  const Attempt *self = data;
  GString *body = self->answer->body;
  const gsize size = unit * count;
  g_string_append_len(body, from, (gssize)size);
  /* A store sends white space for as long as it takes to join the parts of an object. */
  if (strspn(body->str + body->len - size, " \r\n") == size)
    count_activity(self->client);
  return body->len > (self->request->is_download ? LONGEST_DOWNLOAD : LONGEST_XML) ? 0 : size;
}

static struct curl_slist *add_header(struct curl_slist *list, const char *name, const char *value) {
  g_autofree char *line = g_strconcat(name, ": ", value, NULL);
  return value ? curl_slist_append(list, line) : list;
}

/* The store checks the body against its MD5, which costs half of what a signed SHA-256 would. */
static struct curl_slist *make_headers(const Attempt *self, const DqAccount *account) {
  const DqRequest *request = self->request;
  g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
  guint8 digest[MD5_SIZE];
  g_checksum_update(sum, request->body, (gssize)request->size);
  g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
  g_autofree char *md5 = request->size ? g_base64_encode(digest, sizeof digest) : NULL;
  struct curl_slist *list = add_header(NULL, "x-amz-content-sha256", "UNSIGNED-PAYLOAD");
  list = add_header(add_header(list, "Content-MD5", md5), "x-amz-security-token", account->token);
  if (request->is_exclusive && !g_atomic_int_get(&self->client->lacks_conditions))
    list = add_header(list, "If-None-Match", "*");
  return add_header(list, DQ_S3_MARK, request->mark);
}

static gboolean doubts_endpoint(DqClient *self) {
  return self->settings->retries == DQ_S3_UNLIMITED_RETRIES &&
         !g_atomic_int_get(&self->has_contact);
}

static void set_timeouts(Attempt *self, CURL *easy) {
  const long timeout = self->client->settings->timeout_ms;
  if (timeout == DQ_S3_DEFAULT_TIMEOUT_MS && doubts_endpoint(self->client))
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, FIRST_CONTACT_MS);
  else
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, timeout);
  if (self->request->tries == DQ_TRY_BRIEFLY)
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, BRIEF_TIMEOUT_MS);
}

static void set_options(Attempt *self, CURL *easy, const DqAccount *account) {
  const DqRequest *request = self->request;
  g_autofree char *object = dq_account_url(account, request->location);
  g_autofree char *url = g_strconcat(object, request->query ? "?" : NULL, request->query, NULL);
  g_autofree char *signing = g_strdup_printf("aws:amz:%s:s3", account->region);
  curl_easy_setopt(easy, CURLOPT_URL, url);
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, signing);
  curl_easy_setopt(easy, CURLOPT_USERNAME, account->key_id);
  curl_easy_setopt(easy, CURLOPT_PASSWORD, account->secret);
  curl_easy_setopt(easy, CURLOPT_NOBODY, (long)g_str_equal(request->method, "HEAD"));
  if (request->method[0] == 'P') {
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->size);
  }
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
  curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_bytes);
  curl_easy_setopt(easy, CURLOPT_READDATA, self);
  curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_bytes);
  curl_easy_setopt(easy, CURLOPT_SEEKDATA, self);
  curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, self);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, self->reason);
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  set_timeouts(self, easy);
  if (account->ca_file)
    curl_easy_setopt(easy, CURLOPT_CAINFO, account->ca_file);
}

/* libcurl's own limit is a byte a second. A store that is joining parts sends less for minutes. */
static gboolean is_silent(Attempt *self, CURL *easy) {
  const guint timeout = self->client->settings->timeout_ms;
  const gint64 now = dq_now();
  curl_off_t sent = 0, received = 0;
  curl_easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &sent);
  curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
  if (!self->last_move || sent + received != self->moved)
    self->last_move = now;
  self->moved = sent + received;
  if (now - self->last_move < timeout * DQ_MILLISECOND)
    return FALSE;
  g_snprintf(self->reason, sizeof self->reason, "The store was silent for timeout-ms=%u", timeout);
  return TRUE;
}

static CURLcode perform(Attempt *self, CURL *easy) {
  DqClient *client = self->client;
  CURLM *multi = g_async_queue_try_pop(client->idle);
  struct curl_waitfd cancel = {client->cancel.fd, CURL_WAIT_POLLIN};
  const gboolean may_cancel = self->request->tries != DQ_TRY_BRIEFLY;
  int running, left;
  multi = multi ? multi : curl_multi_init();
  curl_multi_add_handle(multi, easy);
  while (!(may_cancel && is_cancelled(client)) && curl_multi_perform(multi, &running) == CURLM_OK &&
         running && !is_silent(self, easy))
    curl_multi_poll(multi, &cancel, may_cancel, 1000, NULL);
  const CURLMsg *message = curl_multi_info_read(multi, &left);
  const CURLcode result = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi, easy);
  g_async_queue_push(client->idle, multi);
  return result;
}

static char *find_header(CURL *easy, const char *name) {
  struct curl_header *header;
  return curl_easy_header(easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
             ? g_strdup(header->value)
             : NULL;
}

static void try_once(Attempt *self) {
  DqAnswer *answer = self->answer;
  g_mutex_lock(&self->client->lock);
  g_autoptr(DqAccount) account = g_atomic_rc_box_acquire(self->client->account);
  g_mutex_unlock(&self->client->lock);
  dq_answer_clear(answer);
  answer->body = g_string_new(NULL);
  CURL *easy = curl_easy_init();
  struct curl_slist *headers = make_headers(self, account);
  set_options(self, easy, account);
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
  self->result = perform(self, easy);
  if (self->result == CURLE_OK) {
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &answer->status);
    answer->etag = find_header(easy, "ETag");
    answer->mark = find_header(easy, DQ_S3_MARK);
  }
  /* 502 and 504 come from a gateway that has not reached a store either. */
  if (answer->status && answer->status != 502 && answer->status != 504)
    g_atomic_int_set(&self->client->has_contact, TRUE);
  curl_easy_cleanup(easy);
  curl_slist_free_all(headers);
}

static gboolean is_about_certificates(CURLcode result) {
  return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
}

/* A store may say 200, and only then find an error. */
static gboolean may_pass(const Attempt *self, const char *code) {
  static const char *const passing[] = {"RequestTimeout", "BadDigest", "IncompleteBody",
                                        "ExpiredToken", NULL};
  const long status = self->answer->status;
  if (self->result != CURLE_OK)
    return !is_about_certificates(self->result) && self->result != CURLE_URL_MALFORMAT;
  return (status >= 500 && status != 501) || status == 408 || status == 429 || status / 100 == 2 ||
         (code && g_strv_contains(passing, code));
}

static DqError classify(long status) {
  switch (status) {
  case 400: return DQ_ERROR_SETTINGS;
  case 403: return DQ_ERROR_DENIED;
  case 404: return DQ_ERROR_NOT_FOUND;
  case 412: return DQ_ERROR_BUSY;
  default: return DQ_ERROR_WRITE;
  }
}

/* Of an answer only the code and the message are shown: the rest may repeat a token. */
static GError *describe(const Attempt *self, const char *code) {
  const long status = self->answer->status;
  g_autofree char *message = dq_answer_find(self->answer, "Message");
  if (self->result != CURLE_OK)
    return g_error_new(DQ_ERROR, DQ_ERROR_WRITE, "%s. %s.",
                       *self->reason ? self->reason : curl_easy_strerror(self->result),
                       is_about_certificates(self->result)
                           ? "Name the store's certificate authority in ca-file or AWS_CA_BUNDLE"
                           : "Check endpoint and the network");
  const char *remedy = status == 403   ? "Check the credentials, and their rights to the bucket"
                       : status == 404 ? "Check the bucket's name, or create it"
                       : status == 412 ? "Another run has written it"
                       : status < 500  ? "Check endpoint and region"
                                       : "See the store's log";
  return g_error_new(DQ_ERROR, classify(status), "The store answered %ld %.64s (%.300s). %s.",
                     status, code ? code : "", message ? message : "with no message", remedy);
}

/* Temporary credentials may have been renewed in their file. */
static void prepare_retry(DqClient *self, const DqRequest *request, const GError *failure) {
  DqAccount *account = dq_account_load(self->settings, NULL);
  g_mutex_lock(&self->lock);
  if (account) {
    dq_account_unref(self->account);
    self->account = account;
  }
  const guint64 retries = ++self->retries;
  const gboolean is_new_outage = retries == 1 || dq_now() - self->retry_time > OUTAGE_GAP;
  self->retry_time = dq_now();
  dq_report_set(self->report, self->counter, retries);
  g_mutex_unlock(&self->lock);
  if (is_new_outage)
    dq_report_notice(self->report, DQ_NOTICE_WARNING, "A request for %s is being repeated. %s",
                     request->location, failure->message);
}

/* After @retries of a request that was first tried at @start. */
static gboolean may_retry(DqClient *self, const DqRequest *request, guint retries, gint64 start) {
  if (request->tries != DQ_TRY_REPEATEDLY || is_cancelled(self))
    return FALSE;
  if (doubts_endpoint(self))
    return retries < FIRST_CONTACT_RETRIES && dq_now() - start < FIRST_CONTACT_MS * DQ_MILLISECOND;
  return retries < self->settings->retries;
}

static void try_with_or_without_condition(Attempt *self) {
  DqClient *client = self->client;
  try_once(self);
  if (self->answer->status != 501 || !self->request->is_exclusive)
    return;
  if (g_atomic_int_compare_and_exchange(&client->lacks_conditions, FALSE, TRUE))
    dq_report_notice(client->report, DQ_NOTICE_INFO,
                     "The store has no conditional writes, so two runs that end at the same moment "
                     "under one location could replace each other.");
  self->sent = 0;
  try_once(self);
}

gboolean dq_client_ask(DqClient *self, const DqRequest *request, DqAnswer *answer, GError **error) {
  const gboolean is_unlimited = self->settings->retries == DQ_S3_UNLIMITED_RETRIES;
  const gint64 start = dq_now();
  gint64 pause = FIRST_PAUSE;
  gsize most_sent = 0;
  for (guint retries = 0;; retries++) {
    Attempt attempt = {
        .client = self, .request = request, .answer = answer, .most_sent = most_sent};
    try_with_or_without_condition(&attempt);
    most_sent = attempt.most_sent;
    const gboolean is_ok = answer->status / 100 == 2;
    g_autofree char *code = is_ok && request->is_download ? NULL : dq_answer_find(answer, "Code");
    if (is_ok && !code) {
      count_activity(self);
      return TRUE;
    }
    g_autoptr(GError) failure = describe(&attempt, code);
    if (!may_pass(&attempt, code) || !may_retry(self, request, retries, start)) {
      g_propagate_error(error, g_steal_pointer(&failure));
      return FALSE;
    }
    prepare_retry(self, request, failure);
    dq_client_sleep(self, (gint64)((double)pause * g_random_double_range(0.5, 1)));
    pause = MIN(2 * pause, is_unlimited ? LONGEST_UNLIMITED_PAUSE : LONGEST_PAUSE);
  }
}
