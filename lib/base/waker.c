/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/waker.h"

#include "base/lock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How often a wait looks at what it cannot poll. */
#define POLL_INTERVAL DQ_MILLISECOND

static void warn_once(int number) {
  static int has_warned;
  if (g_atomic_int_compare_and_exchange(&has_warned, FALSE, TRUE))
    g_message("Some waits now look every millisecond, because the process is short of file "
              "descriptors: %s. Raise `ulimit -n`.",
              g_strerror(number));
}

void dq_waker_init_closed(DqWaker *waker) {
  *waker = (DqWaker){.fd = DQ_NO_DESCRIPTOR};
  g_mutex_init(&waker->lock);
}

void dq_waker_open(DqWaker *waker) {
  DQ_LOCK(&waker->lock);
  if (waker->fd >= 0)
    return;
  const int fd = eventfd(waker->reasons != 0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (fd >= 0)
    waker->fd = fd;
  else
    warn_once(errno);
}

void dq_waker_init(DqWaker *waker) {
  dq_waker_init_closed(waker);
  dq_waker_open(waker);
}

void dq_waker_clear(DqWaker *waker) {
  if (waker->fd >= 0)
    close(waker->fd);
  g_mutex_clear(&waker->lock);
}

void dq_waker_raise(DqWaker *waker, DqWakeReason reason) {
  DQ_LOCK(&waker->lock);
  g_atomic_int_set(&waker->reasons, waker->reasons | reason);
  if (waker->fd >= 0)
    eventfd_write(waker->fd, 1);
}

static void lower(DqWaker *waker, DqWakeReason reason, gboolean heeds) {
  DQ_LOCK(&waker->lock);
  eventfd_t count;
  if (reason & DQ_WAKE_FINISH)
    g_atomic_int_set(&waker->has_heeded, heeds);
  g_atomic_int_set(&waker->reasons, waker->reasons & ~reason);
  if (!waker->reasons && waker->fd >= 0)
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

/* poll() fails if it is given more descriptors than the process may have. It then only sleeps, and
 * returns FALSE. */
static gboolean poll_until(struct pollfd *fds, guint count, gint64 deadline) {
  int ready;
  do {
    gint64 left = deadline - dq_now();
    left = MAX(left, 0);
    struct timespec span = {.tv_sec = left / DQ_SECOND, .tv_nsec = left % DQ_SECOND};
    ready = ppoll(fds, count, deadline == DQ_NEVER ? NULL : &span, NULL);
  } while (ready < 0 && errno == EINTR);
  if (ready >= 0)
    return TRUE;
  warn_once(errno == EINVAL ? EMFILE : errno);
  if (dq_now() < deadline)
    g_usleep(POLL_INTERVAL / DQ_MICROSECOND);
  return FALSE;
}

DqStatus dq_waker_wait(DqWaker *waker, int fd, short events, gint64 deadline) {
  struct pollfd fds[] = {{.fd = waker ? waker->fd : -1, .events = POLLIN},
                         {.fd = fd, .events = events}};
  const gboolean lacks_one = fds[0].fd == DQ_NO_DESCRIPTOR || fd == DQ_NO_DESCRIPTOR;
  for (;;) {
    const gint64 until = lacks_one ? MIN(deadline, dq_now() + POLL_INTERVAL) : deadline;
    const gboolean has_polled = poll_until(fds, G_N_ELEMENTS(fds), until);
    const gboolean is_blind = lacks_one || !has_polled;
    if (fds[0].revents || (is_blind && waker && g_atomic_int_get(&waker->reasons)))
      return DQ_INTERRUPTED;
    if (fds[1].revents || (!has_polled && fd >= 0))
      return DQ_OK;
    if (!is_blind || dq_now() >= deadline)
      return DQ_AGAIN;
    if (fd == DQ_NO_DESCRIPTOR)
      return DQ_OK;
  }
}
