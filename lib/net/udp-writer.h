/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending UDP datagrams in batches, with sendmmsg(). With segmentation offload (GSO), one message
 * carries a run of datagrams of equal size, and then at most one that is shorter.
 *
 * For each datagram, call dq_udp_writer_add() and append its pieces. Then send the batch. */
#pragma once

#include "base/report.h"
#include "net/endpoint.h"

#define DQ_UDP_MAX_IPV4_PAYLOAD 65507
#define DQ_UDP_MAX_IPV6_PAYLOAD 65527
#define DQ_UDP_WRITER_MESSAGES 64
#define DQ_UDP_WRITER_SEGMENTS 64

typedef struct {
  /* The caller sets these, and zeroes the rest. The socket is non-blocking, and the caller's. */
  int fd;
  DqEndpoint *peer; /* NULL if the socket is connected. Otherwise the socket has IP_RECVERR. */
  char *uri;        /* For messages. */
  DqReport *report;
  guint refused_counter; /* It counts the times that nothing listened. */

  gboolean gso, sends_one;
  guint count;        /* Of messages. */
  guint room;         /* The datagrams that the last message can still take. */
  struct iovec *next; /* The first unused one of @pieces. */
  struct mmsghdr messages[DQ_UDP_WRITER_MESSAGES];
  guint16 segments[DQ_UDP_WRITER_MESSAGES], sizes[DQ_UDP_WRITER_MESSAGES];
  struct iovec pieces[DQ_UDP_WRITER_MESSAGES * DQ_UDP_WRITER_SEGMENTS];
  _Alignas(struct cmsghdr) guint8 controls[DQ_UDP_WRITER_MESSAGES][CMSG_SPACE(sizeof(guint16))];
} DqUdpWriter;

/* Turns GSO on if it is @wanted and the kernel has it. */
void dq_udp_writer_set_gso(DqUdpWriter *writer, gboolean wanted);

/* The slow path of dq_udp_writer_add(). */
gboolean dq_udp_writer_add_message(DqUdpWriter *writer, guint size);

/* Begins a datagram of @size bytes. Returns its position in its message, counted from 0, or -1 if
 * the batch is full. */
static inline int dq_udp_writer_add(DqUdpWriter *writer, guint size) {
  const guint last = writer->count - 1;
  if (writer->room == 0 || size == 0 || size > writer->sizes[last])
    return dq_udp_writer_add_message(writer, size) ? 0 : -1;
  writer->room = size == writer->sizes[last] ? writer->room - 1 : 0;
  return writer->segments[last]++;
}

/* Appends to that datagram. The bytes are read when the batch is sent. A batch has room for 4,096
 * pieces, which is one for each datagram of the largest batch. */
static inline void dq_udp_writer_append(DqUdpWriter *writer, const guint8 *data, gsize size) {
  struct msghdr *message = &writer->messages[writer->count - 1].msg_hdr;
  struct iovec *next = writer->next;
  if (message->msg_iovlen && (guint8 *)next[-1].iov_base + next[-1].iov_len == data) {
    next[-1].iov_len += size;
  } else {
    *writer->next++ = (struct iovec){.iov_base = (void *)data, .iov_len = size};
    message->msg_iovlen++;
  }
}

/* Sends the first @sent datagrams of the batch, which hold @bytes, and empties it. The caller adds
 * the others again. Returns 0, EAGAIN if the socket is full, or the errno of a lasting failure. */
int dq_udp_writer_send(DqUdpWriter *writer, guint *sent, gsize *bytes);
