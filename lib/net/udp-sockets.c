/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One stream may be spread over the groups, so the order between the sockets matters. The time of
 * each socket's next message is peeked at, and the earliest is read. */
#include "net/udp-sockets.h"

#include "net/udp-message.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

typedef struct {
  int fd;
  gint64 next_time; /* DQ_NEVER where no message is known to wait. */
  guint64 drops;
} Socket;

struct DqUdpSockets {
  GArray *owned;
  int epoll; /* -1 for a single socket. */
  struct epoll_event *events;
  guint count;
  Socket all[];
};

DqUdpSockets *dq_udp_sockets_new(GArray *sockets, GError **error) {
  DqUdpSockets *self = g_malloc(sizeof(DqUdpSockets) + sockets->len * sizeof(Socket));
  *self = (DqUdpSockets){.owned = sockets,
                         .epoll = sockets->len > 1 ? epoll_create1(EPOLL_CLOEXEC) : -1,
                         .events = g_new(struct epoll_event, sockets->len),
                         .count = sockets->len};
  for (guint i = 0; i < self->count; i++) {
    self->all[i] = (Socket){.fd = g_array_index(sockets, int, i), .next_time = DQ_NEVER};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = &self->all[i]};
    if (self->count > 1 &&
        (self->epoll < 0 || epoll_ctl(self->epoll, EPOLL_CTL_ADD, self->all[i].fd, &event) != 0)) {
      g_set_error(error, DQ_ERROR, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                  "Cannot wait on the %u sockets that the groups need: %s. Raise `ulimit -n`.",
                  self->count, g_strerror(errno));
      dq_udp_sockets_free(self);
      return NULL;
    }
  }
  return self;
}

void dq_udp_sockets_free(DqUdpSockets *self) {
  if (self->epoll >= 0)
    close(self->epoll);
  g_array_unref(self->owned);
  g_free(self->events);
  g_free(self);
}

int dq_udp_sockets_fd(const DqUdpSockets *self) {
  return self->count > 1 ? self->epoll : self->all[0].fd;
}

/* An error counts as an early message, so that reading it reports the error. */
static gint64 peek_time(int fd) {
  _Alignas(struct cmsghdr) guint8 control[DQ_UDP_CONTROL];
  struct msghdr header = {.msg_control = control, .msg_controllen = sizeof control};
  if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT) < 0)
    return errno == EAGAIN ? DQ_NEVER : 0;
  for (struct cmsghdr *item = CMSG_FIRSTHDR(&header); item; item = CMSG_NXTHDR(&header, item))
    if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_TIMESTAMPNS) {
      const struct timespec *time = (const struct timespec *)CMSG_DATA(item);
      return time->tv_sec * DQ_SECOND + time->tv_nsec;
    }
  return 0;
}

/* Returns how many sockets are ready, which are then the first of @events. */
static guint poll_all(DqUdpSockets *self) {
  const int ready = epoll_wait(self->epoll, self->events, (int)self->count, 0);
  for (int i = 0; i < ready; i++) {
    Socket *socket = self->events[i].data.ptr;
    socket->next_time = socket->next_time == DQ_NEVER ? peek_time(socket->fd) : socket->next_time;
  }
  return MAX(ready, 0);
}

static Socket *find_earliest(const DqUdpSockets *self, guint ready) {
  Socket *earliest = NULL;
  for (guint i = 0; i < ready; i++) {
    Socket *socket = self->events[i].data.ptr;
    if (socket->next_time < (earliest ? earliest->next_time : DQ_NEVER))
      earliest = socket;
  }
  return earliest;
}

/* A message from after the poll has to wait for the next, since a socket that was empty then may
 * have an earlier one by now. */
static int read_in_order(DqUdpSockets *self, struct mmsghdr *messages, guint count,
                         gboolean *is_drained) {
  const gint64 polled = dq_wall_time();
  const guint ready = poll_all(self);
  guint done = 0;
  Socket *socket;
  while ((socket = find_earliest(self, ready)) && done < count &&
         (socket->next_time <= polled || done == 0)) {
    const int received = recvmmsg(socket->fd, &messages[done], 1, MSG_DONTWAIT, NULL);
    if (received < 0 && errno != EAGAIN)
      return done ? (int)done : -1;
    done += received > 0;
    socket->next_time = peek_time(socket->fd);
  }
  *is_drained = socket == NULL;
  errno = EAGAIN;
  return done ? (int)done : -1;
}

int dq_udp_sockets_read(DqUdpSockets *self, struct mmsghdr *messages, guint count,
                        gboolean *is_drained) {
  if (self->count > 1)
    return read_in_order(self, messages, count, is_drained);
  const int received = recvmmsg(self->all[0].fd, messages, count, MSG_DONTWAIT, NULL);
  *is_drained = received < (int)count;
  return received;
}

guint64 dq_udp_sockets_count_drops(DqUdpSockets *self) {
  guint64 sum = 0;
  for (guint i = 0; i < self->count; i++) {
    dq_udp_count_drops(self->all[i].fd, &self->all[i].drops);
    sum += self->all[i].drops;
  }
  return sum;
}
