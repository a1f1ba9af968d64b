/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Every wait goes through a waker, so that another thread can end it. All calls are thread-safe. */
#pragma once

#include "base/clock.h"
#include "base/status.h"

typedef enum {
  DQ_WAKE_UNLOCK = 1, /* The element is flushing or stopping. */
  DQ_WAKE_FINISH = 2, /* The application asked for end of stream. */
} DqWakeReason;

typedef struct {
  GMutex lock;
  int fd;
  int reasons;
  gboolean has_heeded; /* Atomic. */
} DqWaker;

void dq_waker_init(DqWaker *waker);
void dq_waker_clear(DqWaker *waker);

/* Waits end at once until every raised reason has been lowered. */
void dq_waker_raise(DqWaker *waker, DqWakeReason reason);
void dq_waker_lower(DqWaker *waker, DqWakeReason reason);

static inline gboolean dq_waker_is_raised(DqWaker *waker, DqWakeReason reason) {
  return (g_atomic_int_get(&waker->reasons) & reason) != 0;
}

/* Whether DQ_WAKE_FINISH has been raised. From then on it ends no wait, so that those for memory
 * can succeed: ask before each wait for data. Only lowering it changes the answer back. */
gboolean dq_waker_heed_finish(DqWaker *waker);

/* Waits for poll @events on @fd (-1: none) until @deadline, on dq_now()'s clock. @waker may be
 * NULL. Returns DQ_OK, DQ_AGAIN or DQ_INTERRUPTED. */
DqStatus dq_waker_wait(DqWaker *waker, int fd, short events, gint64 deadline);
