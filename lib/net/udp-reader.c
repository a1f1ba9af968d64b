/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One stream may be spread over several groups, so the order between the sockets matters. The
 * reader peeks at the time of each socket's next message, and reads the earliest. */
#include "net/udp-reader.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "net/memberships.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <sys/epoll.h>

#define CONTROL_SIZE 128

typedef struct {
  int fd;
  gint64 next_time; /* DQ_NEVER where no message is known to wait. */
  guint64 drops;
} Socket;

typedef struct {
  DqUdpReader reader;
  GArray *sockets;
  GArray *descriptors; /* The others that it closes: markers, and the epoll set. */
  guint count;         /* Of @sockets, @all and @events. */
  Socket *all;
  struct epoll_event *events;
  GMutex drops_lock;
  DqUdpDrops drops;

  struct mmsghdr headers[DQ_UDP_READER_MESSAGES];
  struct iovec slots[DQ_UDP_READER_MESSAGES];
  struct sockaddr_in6 senders[DQ_UDP_READER_MESSAGES];
  _Alignas(struct cmsghdr) guint8 controls[DQ_UDP_READER_MESSAGES][CONTROL_SIZE];
} Reader;

static gboolean watch_sockets(Reader *self, GError **error) {
  const GArray *sockets = self->sockets;
  const int first = g_array_index(sockets, int, 0);
  self->count = sockets->len;
  self->all = g_new0(Socket, self->count);
  self->events = g_new(struct epoll_event, self->count);
  self->reader.fd = self->count > 1 ? epoll_create1(EPOLL_CLOEXEC) : first;
  if (self->count > 1 && self->reader.fd >= 0)
    g_array_append_val(self->descriptors, self->reader.fd);
  for (guint i = 0; i < self->count; i++) {
    self->all[i] = (Socket){.fd = g_array_index(sockets, int, i), .next_time = DQ_NEVER};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = &self->all[i]};
    if (self->count > 1 && (self->reader.fd < 0 || epoll_ctl(self->reader.fd, EPOLL_CTL_ADD,
                                                             self->all[i].fd, &event) != 0))
      return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_FAILED),
                     "Cannot wait on the %u sockets that the groups need: %s. Raise `ulimit -n`.",
                     self->count, g_strerror(errno));
  }
  getsockopt(first, SOL_SOCKET, SO_RCVBUF, &self->reader.buffer_size, &(socklen_t){sizeof(int)});
  return TRUE;
}

DqUdpReader *dq_udp_reader_new(const DqRxSettings *settings, DqReport *report, GError **error) {
  Reader *self = g_new(Reader, 1);
  *self = (Reader){.sockets = dq_sockets_new(), .descriptors = dq_sockets_new()};
  g_mutex_init(&self->drops_lock);
  dq_udp_drops_init(&self->drops);
  const gboolean listens =
      dq_udp_listen(settings, report, self->sockets, self->descriptors, &self->reader.port, error);
  self->reader.wants_groups = self->descriptors->len > 0;
  if (!listens || !watch_sockets(self, error)) {
    dq_udp_reader_free(&self->reader);
    return NULL;
  }
  dq_log_info(report, "Listening on UDP port %u with %u sockets, whose buffers have %d bytes",
              self->reader.port, self->count, self->reader.buffer_size / 2);
  return &self->reader;
}

void dq_udp_reader_free(DqUdpReader *reader) {
  Reader *self = (Reader *)reader;
  g_array_unref(self->sockets);
  g_array_unref(self->descriptors);
  g_mutex_clear(&self->drops_lock);
  g_free(self->all);
  g_free(self->events);
  g_free(self);
}

static void read_control_data(struct msghdr *header, DqUdpMessage *message) {
  for (struct cmsghdr *item = CMSG_FIRSTHDR(header); item; item = CMSG_NXTHDR(header, item)) {
    const void *data = CMSG_DATA(item);
    if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_TIMESTAMPNS) {
      const struct timespec *time = data;
      message->first.time = time->tv_sec * DQ_SECOND + time->tv_nsec;
    } else if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
      message->first.length = *(const int *)data;
    } else if (item->cmsg_level == SOL_IP && item->cmsg_type == IP_PKTINFO) {
      message->tuple.destination =
          dq_address_from_ipv4(&((const struct in_pktinfo *)data)->ipi_addr);
    } else if (item->cmsg_level == SOL_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
      memcpy(&message->tuple.destination, data, sizeof(DqAddress));
    }
  }
}

/* An error counts as an early message, so that reading it reports the error. */
static gint64 peek_time(int fd) {
  _Alignas(struct cmsghdr) guint8 control[CONTROL_SIZE];
  struct msghdr header = {.msg_control = control, .msg_controllen = sizeof control};
  DqUdpMessage message = {0};
  if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT) < 0)
    return errno == EAGAIN ? DQ_NEVER : 0;
  read_control_data(&header, &message);
  return message.first.time;
}

/* Returns how many sockets are ready, which are then the first of @events. */
static guint poll_all(Reader *self) {
  const int ready = epoll_wait(self->reader.fd, self->events, (int)self->count, 0);
  for (int i = 0; i < ready; i++) {
    Socket *socket = self->events[i].data.ptr;
    socket->next_time = socket->next_time == DQ_NEVER ? peek_time(socket->fd) : socket->next_time;
  }
  return MAX(ready, 0);
}

static Socket *find_earliest(const Reader *self, guint ready) {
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
static int read_in_order(Reader *self, guint count) {
  const gint64 polled = dq_wall_time();
  const guint ready = poll_all(self);
  guint done = 0;
  Socket *socket;
  while ((socket = find_earliest(self, ready)) && done < count &&
         (socket->next_time <= polled || done == 0)) {
    const int received = recvmmsg(socket->fd, &self->headers[done], 1, MSG_DONTWAIT, NULL);
    if (received < 0 && errno != EAGAIN)
      return done ? (int)done : -1;
    done += received > 0;
    socket->next_time = peek_time(socket->fd);
  }
  self->reader.is_drained = socket == NULL;
  errno = EAGAIN;
  return done ? (int)done : -1;
}

static void describe_message(Reader *self, guint index) {
  struct mmsghdr *received = &self->headers[index];
  const DqEndpoint sender = {.ipv6 = self->senders[index]};
  DqUdpMessage *message = &self->reader.messages[index];
  *message =
      (DqUdpMessage){.first = {.data = self->slots[index].iov_base, .length = received->msg_len},
                     .size = received->msg_len,
                     .tuple = {.source = dq_endpoint_address(&sender),
                               .source_port = ntohs(sender.ipv6.sin6_port),
                               .destination_port = self->reader.port,
                               .vlan = DQ_UNTAGGED,
                               .kind = DQ_KIND_UDP},
                     .is_truncated = (received->msg_hdr.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0};
  message->first.header_length =
      dq_address_is_ipv4(&message->tuple.source) ? DQ_PLAIN_IPV4_HEADERS : DQ_PLAIN_IPV6_HEADERS;
  read_control_data(&received->msg_hdr, message);
}

int dq_udp_reader_read(DqUdpReader *reader, guint8 *slots, guint count) {
  Reader *self = (Reader *)reader;
  for (guint i = 0; i < count; i++) {
    self->slots[i].iov_base = slots + i * DQ_UDP_SLOT;
    self->slots[i].iov_len = DQ_UDP_SLOT;
    self->headers[i].msg_hdr = (struct msghdr){.msg_name = &self->senders[i],
                                               .msg_namelen = sizeof self->senders[i],
                                               .msg_iov = &self->slots[i],
                                               .msg_iovlen = 1,
                                               .msg_control = self->controls[i],
                                               .msg_controllen = CONTROL_SIZE};
  }
  const int received = self->count > 1
                           ? read_in_order(self, count)
                           : recvmmsg(reader->fd, self->headers, count, MSG_DONTWAIT, NULL);
  if (self->count == 1)
    reader->is_drained = received < (int)count;
  for (int i = 0; i < received; i++)
    describe_message(self, i);
  return received;
}

/* SO_RXQ_OVFL would tell of a drop only with a later packet. The kernel's count has 32 bits. */
DqUdpDropReasons dq_udp_reader_count_drops(DqUdpReader *reader) {
  Reader *self = (Reader *)reader;
  guint64 sum = 0;
  DQ_LOCK(&self->drops_lock);
  for (Socket *socket = self->all; socket < self->all + self->count; socket++) {
    guint32 info[SK_MEMINFO_VARS];
    if (getsockopt(socket->fd, SOL_SOCKET, SO_MEMINFO, info, &(socklen_t){sizeof info}) == 0)
      socket->drops += (guint32)(info[SK_MEMINFO_DROPS] - (guint32)socket->drops);
    sum += socket->drops;
  }
  dq_udp_drops_update(&self->drops, sum);
  return self->drops.counted;
}
