/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Waits in a process that can have no more file descriptors. */
#include "memory/pool.h"

#include <poll.h>
#include <sys/resource.h>

#define TIMEOUT (60 * DQ_SECOND)
#define DELAY_US 20000

static gpointer raise_later(gpointer waker) {
  g_usleep(DELAY_US);
  dq_waker_raise(waker, DQ_WAKE_UNLOCK);
  return NULL;
}

static gpointer release_later(gpointer block) {
  g_usleep(DELAY_US);
  dq_block_unref(block);
  return NULL;
}

static void check_waker(DqWaker *waker) {
  const gint64 deadline = dq_now() + 5 * DQ_MILLISECOND;
  g_assert_cmpint(dq_waker_wait(waker, -1, 0, deadline), ==, DQ_AGAIN);
  g_assert_cmpint(dq_now(), >=, deadline);
  GThread *thread = g_thread_new("raise", raise_later, waker);
  g_assert_cmpint(dq_waker_wait(waker, -1, 0, dq_now() + TIMEOUT), ==, DQ_INTERRUPTED);
  g_thread_join(thread);
  dq_waker_lower(waker, DQ_WAKE_UNLOCK);
}

static void check_pool(DqWaker *waker) {
  g_autoptr(DqPool) pool = dq_pool_new(DQ_HOST_MEMORY, 256, 1);
  DqBlock *first, *second;
  g_assert_cmpint(dq_pool_acquire(pool, waker, 0, &first, NULL), ==, DQ_OK);
  g_assert_cmpint(dq_pool_acquire(pool, waker, dq_now() + 5 * DQ_MILLISECOND, &second, NULL), ==,
                  DQ_AGAIN);
  GThread *thread = g_thread_new("release", release_later, first);
  g_assert_cmpint(dq_pool_acquire(pool, waker, DQ_NEVER, &second, NULL), ==, DQ_OK);
  g_thread_join(thread);
  dq_block_unref(second);
}

/* With a limit below 2, poll() itself refuses the two descriptors of a wait. */
static void test_waits_go_on(gconstpointer limit) {
  if (!g_test_subprocess()) {
    g_test_trap_subprocess(NULL, 2 * TIMEOUT / DQ_MICROSECOND, 0);
    g_test_trap_assert_passed();
    g_test_trap_assert_stderr("*ulimit -n*");
    return;
  }
  DqWaker wakers[2];
  struct rlimit before;
  getrlimit(RLIMIT_NOFILE, &before);
  const struct rlimit low = {.rlim_cur = GPOINTER_TO_UINT(limit), .rlim_max = before.rlim_max};
  dq_waker_init(&wakers[0]);
  g_assert_cmpint(setrlimit(RLIMIT_NOFILE, &low), ==, 0);
  dq_waker_init(&wakers[1]);
  g_assert_cmpint(wakers[1].fd, <, 0);
  for (guint i = 0; i < G_N_ELEMENTS(wakers); i++) {
    check_waker(&wakers[i]);
    check_pool(&wakers[i]);
    dq_waker_clear(&wakers[i]);
  }
  setrlimit(RLIMIT_NOFILE, &before);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_data_func("/waker/no-descriptor", GUINT_TO_POINTER(2), test_waits_go_on);
  g_test_add_data_func("/waker/no-poll", GUINT_TO_POINTER(0), test_waits_go_on);
  return g_test_run();
}
