/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The threads that talk to the store for one sink, and the waits for them.
 *
 * Jobs start in order, and each waits only for earlier ones. So any number of threads will do. */
#pragma once

#include "base/workers.h"
#include "record/recorder.h"
#include "record/s3/client.h"

enum { DQ_S3_PARTS = DQ_RECORD_COUNTERS, DQ_S3_RETRIES };

typedef struct {
  const DqS3Settings *settings;
  DqReport *report;
  DqClient *client;
  guint64 buffer_size;
  guint64 buffered; /* Atomic. The bytes of all parts in memory. */
  DqWorkers *threads;
  /* It runs the journals, so that no checkpoint queues behind parts. No wait counts them. */
  DqWorkers *checkpoint_thread;
  gint64 reminder_time; /* Of the next warning about a wait. It belongs to the thread that waits. */

  GMutex lock; /* Also of what the threads share in streams and journals. */
  GCond changed;
  DqWaker progress; /* Raised by each job that ends. */
  guint jobs;       /* Waiting or running. */
  guint closing;    /* The uploads that have ended with data, and are not yet objects. */
  guint64 bytes, parts, objects;
  GError *failure;
  gboolean is_failure_reported;
} DqS3Uploader;

/* It borrows @settings and @report. */
DqS3Uploader *dq_s3_uploader_new(const DqS3Settings *settings, guint64 buffer_size,
                                 DqReport *report, GError **error);
/* Goes on with what is under way for as long as that makes progress, and frees it. It gives a
 * failure that no other call has given. */
gboolean dq_s3_uploader_close(DqS3Uploader *uploader, GError **error);

typedef void (*DqJobFunc)(gpointer data);
void dq_s3_uploader_push(DqS3Uploader *uploader, DqJobFunc run, gpointer data);

/* Keeps the first failure, as "Cannot ACTION LOCATION." and @reason. */
void dq_s3_uploader_fail(DqS3Uploader *uploader, const char *action, const char *location,
                         const GError *reason);
/* The same for a failure after which the store still has data, and the message says so. */
void dq_s3_uploader_fail_recoverably(DqS3Uploader *uploader, const char *action,
                                     const char *location, const GError *reason);
/* Adds to the counters. */
void dq_s3_uploader_count(DqS3Uploader *uploader, guint64 bytes, guint parts, guint objects);
guint64 dq_s3_uploader_count_buffered(DqS3Uploader *uploader);

/* These three fail once any job has. The two that wait warn while the store makes no progress. */
gboolean dq_s3_uploader_check(DqS3Uploader *uploader, GError **error);
/* Waits until the buffer has room, or a thread has nothing to send. */
DqStatus dq_s3_uploader_await_room(DqS3Uploader *uploader, DqWaker *waker, GError **error);
/* Waits until all jobs are done. DQ_AGAIN after @deadline. */
DqStatus dq_s3_uploader_await_idle(DqS3Uploader *uploader, DqWaker *waker, gint64 deadline,
                                   GError **error);
