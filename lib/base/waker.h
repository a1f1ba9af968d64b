/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Every wait goes through a waker, so that another thread can end it. All calls are thread-safe. */
#pragma once

#include "base/clock.h"
#include "base/status.h"

typedef enum {
  DQ_WAKE_UNLOCK = 1, /* The element is flushing or stopping. */
  DQ_WAKE_FINISH = 2, /* The application asked for end of stream. */
} DqWakeReason;

/* Stands for a descriptor that the process was too short of descriptors to make. Waits on it still
 * work, since they then look every millisecond. */
#define DQ_NO_DESCRIPTOR (-2)

typedef struct {
  GMutex lock;
  int fd; /* Readable while a reason is raised, or DQ_NO_DESCRIPTOR. */
  int reasons;
  gboolean has_heeded; /* Atomic. */
} DqWaker;

/* It cannot fail. The first waker that gets no descriptor says so in GLib's log. */
void dq_waker_init(DqWaker *waker);
/* The same in two steps, for a waker that may never be used. Opening again changes nothing, and no
 * thread may wait meanwhile. */
void dq_waker_init_closed(DqWaker *waker);
void dq_waker_open(DqWaker *waker);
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

/* The same answer, without changing anything. */
static inline gboolean dq_waker_is_finishing(DqWaker *waker) {
  return dq_waker_is_raised(waker, DQ_WAKE_FINISH) || g_atomic_int_get(&waker->has_heeded);
}

/* Waits for poll @events on @fd (-1: none) until @deadline, on dq_now()'s clock. @waker may be
 * NULL. Returns DQ_OK, DQ_AGAIN or DQ_INTERRUPTED. Where @fd cannot be polled, as with
 * DQ_NO_DESCRIPTOR, DQ_OK only means that it is time to look again. */
DqStatus dq_waker_wait(DqWaker *waker, int fd, short events, gint64 deadline);
