/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Signed requests to a store, each repeated while its failure may pass. Thread-safe. */
#pragma once

#include "base/report.h"
#include "base/waker.h"
#include "record/s3/account.h"

typedef enum {
  DQ_TRY_REPEATEDLY, /* As `retries` says. */
  DQ_TRY_ONCE,
  DQ_TRY_BRIEFLY, /* Once, with a short timeout, even after the client is cancelled. */
} DqTries;

typedef struct {
  const char *method, *location;
  const char *query; /* With its names in order, each with `=`: libcurl 7 signs it as it stands. */
  const guint8 *body;
  gsize size;
  const char *mark;      /* For the object that it makes, or NULL. */
  gboolean is_exclusive; /* It fails with DQ_ERROR_BUSY if the object exists. */
  gboolean is_download;  /* The answer is an object, and no XML. */
  DqTries tries;
} DqRequest;

typedef struct {
  long status; /* 0: there was no answer. */
  GString *body;
  char *etag, *mark; /* Those headers, or NULL. */
} DqAnswer;

/* The header that tells one upload's object from any other. */
#define DQ_S3_MARK "x-amz-meta-daqiri-upload"

void dq_answer_clear(DqAnswer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqAnswer, dq_answer_clear)
/* The text of the first XML element called @name, or NULL. */
char *dq_answer_find(const DqAnswer *answer, const char *name);
/* The texts of all of them. */
GPtrArray *dq_answer_find_all(const DqAnswer *answer, const char *name);

typedef struct DqClient DqClient;

/* It borrows @settings and @report, where it sets the counter @retries. */
DqClient *dq_client_new(const DqS3Settings *settings, DqReport *report, guint retries,
                        GError **error);
void dq_client_free(DqClient *client);

/* Whether the store did it. The text of an error is a sentence. Clear @answer in any case. */
gboolean dq_client_ask(DqClient *client, const DqRequest *request, DqAnswer *answer,
                       GError **error);
/* Whether @error says that the store will not do such a request, and has not done it. */
static inline gboolean dq_client_was_refused(const GError *error) {
  return error->code == DQ_ERROR_DENIED || error->code == DQ_ERROR_SETTINGS;
}
/* Makes all requests fail at once, from now on. */
void dq_client_cancel(DqClient *client);
/* Sleeps for so many nanoseconds, or until the client is cancelled. */
void dq_client_sleep(DqClient *client, gint64 duration);
/* It changes while requests make progress. Sending the same bytes again is no progress. */
guint64 dq_client_activity(DqClient *client);
