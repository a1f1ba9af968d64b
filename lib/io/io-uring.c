/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/io.h"

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

typedef struct {
  DqIo io;
  struct io_uring ring;
  int fd;
  const char *broken; /* Why nothing more is submitted: the ring may hold a request that failed. */
  gboolean cannot_wait;
} Uring;

static void submit(DqIo *io, DqWrite *write) {
  Uring *uring = (Uring *)io;
  if (!uring->broken) {
    struct io_uring_sqe *request = io_uring_get_sqe(&uring->ring);
    io_uring_prep_write(request, uring->fd, write->data, write->size, write->offset);
    io_uring_sqe_set_data(request, write);
    int result = io_uring_submit(&uring->ring);
    if (result == 1)
      return;
    uring->broken = g_strerror(result < 0 ? -result : EAGAIN);
  }
  write->failure = uring->broken;
  write->finished = TRUE;
}

/* When waiting fails, the kernel still finishes the writes in flight, and their memory must stay
 * until then. So the ring is polled each millisecond, and after a lasting error it gets no more. */
static void handle_failed_wait(Uring *uring, int number) {
  if (number != EINTR && number != EAGAIN && !uring->cannot_wait) {
    uring->cannot_wait = TRUE;
    uring->broken = g_strerror(number);
  }
  g_usleep(G_TIME_SPAN_MILLISECOND);
}

static gboolean poll_write(DqIo *io, DqWrite *write, gboolean wait) {
  Uring *uring = (Uring *)io;
  while (!write->finished) {
    struct io_uring_cqe *completion;
    const int result = (wait && !uring->cannot_wait ? io_uring_wait_cqe
                                                    : io_uring_peek_cqe)(&uring->ring, &completion);
    if (result != 0 && !wait)
      return FALSE;
    if (result != 0) {
      handle_failed_wait(uring, -result);
      continue;
    }
    DqWrite *done = io_uring_cqe_get_data(completion);
    if (completion->res != (int)done->size)
      done->failure = completion->res < 0 ? g_strerror(-completion->res) : "it was cut short";
    done->finished = TRUE;
    io_uring_cqe_seen(&uring->ring, completion);
  }
  return TRUE;
}

static void free_uring(DqIo *io) {
  io_uring_queue_exit(&((Uring *)io)->ring);
  close(((Uring *)io)->fd);
  g_free(io);
}

DqIo *dq_uring_new(const DqFile *file, GError **error) {
  const int fd = dq_file_open_direct(file, O_WRONLY, error);
  if (fd < 0)
    return NULL;
  Uring *uring = g_new(Uring, 1);
  *uring =
      (Uring){.io = {.submit = submit, .poll = poll_write, .free = free_uring, .name = "io_uring"},
              .fd = fd};
  int result = io_uring_queue_init(DQ_IO_DEPTH, &uring->ring, 0);
  if (result == 0)
    return &uring->io;
  g_set_error(error, DQ_ERROR, DQ_ERROR_FAILED, "io_uring is refused (%s)", g_strerror(-result));
  close(fd);
  g_free(uring);
  return NULL;
}
