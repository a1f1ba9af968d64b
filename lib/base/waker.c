/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/waker.h"

#include "base/lock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

void dq_waker_init(DqWaker *waker) {
  g_mutex_init(&waker->lock);
  waker->reasons = 0;
  waker->has_heeded = FALSE;
  waker->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (waker->fd < 0)
    g_error("Cannot make an event descriptor: %s. Raise `ulimit -n`.", g_strerror(errno));
}

void dq_waker_clear(DqWaker *waker) {
  close(waker->fd);
  g_mutex_clear(&waker->lock);
}

void dq_waker_raise(DqWaker *waker, DqWakeReason reason) {
  DQ_LOCK(&waker->lock);
  g_atomic_int_set(&waker->reasons, waker->reasons | reason);
  eventfd_write(waker->fd, 1);
}

static void lower(DqWaker *waker, DqWakeReason reason, gboolean heeds) {
  DQ_LOCK(&waker->lock);
  eventfd_t count;
  if (reason & DQ_WAKE_FINISH)
    g_atomic_int_set(&waker->has_heeded, heeds);
  g_atomic_int_set(&waker->reasons, waker->reasons & ~reason);
  if (!waker->reasons)
    eventfd_read(waker->fd, &count);
}

void dq_waker_lower(DqWaker *waker, DqWakeReason reason) {
  lower(waker, reason, FALSE);
}

gboolean dq_waker_heed_finish(DqWaker *waker) {
  if (dq_waker_is_raised(waker, DQ_WAKE_FINISH))
    lower(waker, DQ_WAKE_FINISH, TRUE);
  return g_atomic_int_get(&waker->has_heeded);
}

DqStatus dq_waker_wait(DqWaker *waker, int fd, short events, gint64 deadline) {
  struct pollfd fds[] = {{.fd = waker ? waker->fd : -1, .events = POLLIN},
                         {.fd = fd, .events = events}};
  int ready;
  do {
    gint64 left = deadline - dq_now();
    left = MAX(left, 0);
    struct timespec span = {left / DQ_SECOND, left % DQ_SECOND};
    ready = ppoll(fds, G_N_ELEMENTS(fds), deadline == DQ_NEVER ? NULL : &span, NULL);
  } while (ready < 0 && errno == EINTR);

  if (fds[0].revents)
    return DQ_INTERRUPTED;
  return fds[1].revents ? DQ_OK : DQ_AGAIN;
}
