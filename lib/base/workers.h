/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Threads that take jobs in order. A GThreadPool's end unjoined, so what a library such as OpenSSL
 * or cuFile cleans up for each thread would race with its cleanup at exit. */
#pragma once

#include <glib.h>

typedef struct DqWorkers DqWorkers;

/* @work gets each job and @user_data. */
DqWorkers *dq_workers_new(const char *name, guint threads, GFunc work, gpointer user_data);

/* Thread-safe. */
void dq_workers_push(DqWorkers *workers, gpointer job);

/* Waits for all jobs, and joins the threads. So no job may call it. */
void dq_workers_free(DqWorkers *workers);
