/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/udp-writer.h"

#include "base/log.h"

#include <errno.h>
#include <netinet/udp.h>

/* A kernel without the option would ignore the control message and send one long datagram. */
void dq_udp_writer_set_gso(DqUdpWriter *self, gboolean wanted) {
  self->gso = wanted && dq_socket_set(self->fd, SOL_UDP, UDP_SEGMENT, 0);
  dq_report_label(self->report, "batching", self->gso ? "gso" : "none");
  dq_log_info(self->report, "UDP GSO is %s",
              self->gso ? "on"
              : wanted  ? "off, because the kernel lacks it"
                        : "off");
}

gboolean dq_udp_writer_add_message(DqUdpWriter *self, guint size) {
  if (self->count == (self->sends_one ? 1 : DQ_UDP_WRITER_MESSAGES))
    return FALSE;
  self->next = self->count ? self->next : self->pieces;
  self->messages[self->count].msg_hdr =
      (struct msghdr){.msg_name = self->peer,
                      .msg_namelen = self->peer ? self->peer->size : 0,
                      .msg_iov = self->next};
  self->sizes[self->count] = size;
  self->segments[self->count++] = 1;
  self->room =
      self->gso && size ? CLAMP(DQ_UDP_MAX_IPV4_PAYLOAD / size, 1, DQ_UDP_WRITER_SEGMENTS) - 1 : 0;
  return TRUE;
}

static void set_segment_size(DqUdpWriter *self, guint index) {
  struct cmsghdr *item = (struct cmsghdr *)self->controls[index];
  *item = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(sizeof(guint16)), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
  memcpy(CMSG_DATA(item), &self->sizes[index], sizeof(guint16));
  self->messages[index].msg_hdr.msg_control = item;
  self->messages[index].msg_hdr.msg_controllen = sizeof self->controls[index];
}

/* Empties the queue of ICMP errors that IP_RECVERR keeps, and returns whether it had any. */
static gboolean take_queued_errors(const DqUdpWriter *self) {
  gboolean had_any = FALSE;
  while (self->peer && recvmsg(self->fd, &(struct msghdr){0}, MSG_ERRQUEUE) >= 0)
    had_any = TRUE;
  return had_any;
}

static int handle_error(DqUdpWriter *self, int number) {
  take_queued_errors(self);
  if (number == ECONNREFUSED || (number == EHOSTUNREACH && self->peer)) {
    dq_report_loss(self->report, self->refused_counter, 1,
                   "Nothing listens at %s, so packets are being lost. Start the receiver first.",
                   self->uri);
    return 0;
  }
  if (self->segments[0] > 1 && (number == EIO || number == EINVAL || number == EMSGSIZE)) {
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Segmentation offload is refused (%s), so sending is slower. It needs packets "
                     "that fit the MTU, and checksum offload.",
                     g_strerror(number));
    dq_udp_writer_set_gso(self, FALSE);
    return 0;
  }
  return number == EINTR || number == ENOBUFS ? EAGAIN : number;
}

int dq_udp_writer_send(DqUdpWriter *self, guint *sent, gsize *bytes) {
  for (guint i = 0; i < self->count; i++)
    if (self->segments[i] > 1)
      set_segment_size(self, i);
  const int messages = sendmmsg(self->fd, self->messages, self->count, 0);
  /* sendmmsg() hides an error after the first message. One message alone lets the next call see it.
   */
  self->sends_one = messages > 0 && (guint)messages < self->count;
  *bytes = *sent = self->count = self->room = 0;
  for (int i = 0; i < messages; i++) {
    *sent += self->segments[i];
    *bytes += self->messages[i].msg_len;
  }
  if (messages < 0)
    return handle_error(self, errno);
  return self->sends_one && take_queued_errors(self) ? handle_error(self, ECONNREFUSED) : 0;
}
