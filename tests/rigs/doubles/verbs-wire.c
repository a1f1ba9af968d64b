/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The port: frames to and from a packet socket, and their way into a receive queue. */
#include "rigs/doubles/verbs.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <poll.h>
#include <unistd.h>

static void count_drops(Device *device, guint64 count) {
  char text[32];
  device->drops += count;
  g_snprintf(text, sizeof text, "%020lu\n", device->drops);
  REQUIRE(pwrite(device->drops_fd, text, strlen(text), 0) > 0);
}

static guint8 *find_ip(guint8 *frame) {
  return frame + (frame[12] == 0x81 || frame[12] == 0x88 ? 18 : 14);
}

static guint sum_words(const guint8 *bytes, gsize size) {
  guint sum = 0;
  for (gsize i = 0; i < size; i++)
    sum += bytes[i] << (i % 2 ? 0 : 8);
  return sum % 0xFFFF;
}

/* Leaves all but UDP as it is. */
static void fill_checksum(guint8 *frame, guint size) {
  guint8 *ip = find_ip(frame);
  const gboolean ipv4 = ip[0] >> 4 == 4;
  guint8 *udp = ip + (ipv4 ? 20 : 40), *addresses = ip + (ipv4 ? 12 : 8);
  if (ip[ipv4 ? 9 : 6] != IPPROTO_UDP)
    return;
  udp[6] = udp[7] = 0;
  const guint sum =
      IPPROTO_UDP + (frame + size - udp) + sum_words(addresses, frame + size - addresses);
  memcpy(udp + 6, &(guint16){htons(0xFFFF - sum % 0xFFFF)}, 2);
}

/* As a ConnectX, which gives a verdict only on IPv4, and none on a fragment. */
static guint verify_checksum(guint8 *frame, guint size) {
  const guint8 *ip = find_ip(frame), *udp = ip + 20;
  if (lacks("checksums") || ip[0] != 0x45 || ip[9] != IPPROTO_UDP || ip[6] & 0x3F || ip[7] ||
      sum_words(ip, 20) != 0)
    return 0;
  const guint length = udp[4] << 8 | udp[5];
  const gboolean is_right =
      udp + length <= frame + size &&
      (!(udp[6] | udp[7]) || (IPPROTO_UDP + length + sum_words(ip + 12, 8 + length)) % 0xFFFF == 0);
  return is_right ? IBV_WC_IP_CSUM_OK : 0;
}

/* The verdict is in the entry, as get_csum_ok() in providers/mlx5/cq.c reads it. */
static struct mlx5_cqe64 describe(guint8 *frame, guint size) {
  const gboolean ipv4 = find_ip(frame)[0] >> 4 == 4;
  const guint verdict = verify_checksum(frame, size) ? MLX5_CQE_L4_OK : 0;
  return (struct mlx5_cqe64){
      .hds_ip_ext = MLX5_CQE_L2_OK | MLX5_CQE_L3_OK | verdict,
      .l4_hdr_type_etc = (ipv4 ? MLX5_CQE_L3_HDR_TYPE_IPV4 : MLX5_CQE_L3_HDR_TYPE_IPV6) << 2,
      .byte_cnt = GUINT32_TO_BE(size),
      .op_own = MLX5_CQE_RESP_SEND << 4};
}

/* Returns FALSE if there is no buffer. The provider passes the verdict on only for a queue pair's
 * own queue: handle_responder_lazy() in providers/mlx5/cq.c. */
static gboolean place(Qp *qp, guint8 *frame, guint size) {
  Wq *wq = qp->table ? choose_wq(qp, find_ip(frame)) : NULL;
  const struct mlx5_cqe64 entry = describe(frame, size);
  if (wq && wq->strides)
    return place_in_strides(wq, frame, size, entry);
  g_autofree Receive *receive = g_queue_pop_head(wq ? &wq->receives : &qp->receives);
  if (!receive)
    return FALSE;
  const gboolean is_verified = !wq && entry.hds_ip_ext & MLX5_CQE_L4_OK;
  const Completion done = {.wc = {.wr_id = receive->id,
                                  .byte_len = size,
                                  .wc_flags = is_verified ? IBV_WC_IP_CSUM_OK : 0}};
  guint placed = 0;
  for (guint i = 0; i < 2 && receive->parts[i].length; i++) {
    guint part = MIN(size - placed, receive->parts[i].length);
    dma(qp->qp.pd, &receive->parts[i], frame + placed, part, IBV_ACCESS_LOCAL_WRITE);
    placed += part;
  }
  REQUIRE(placed == size);
  complete(wq ? wq->wq.cq : qp->qp.recv_cq, entry, &done);
  return TRUE;
}

static void deliver(Device *device, guint8 *frame, guint size) {
  Flow *best = NULL;
  gboolean drop = FALSE, drops = FALSE;
  for (GList *link = device->flows; link; link = link->next) {
    Flow *flow = link->data;
    if ((!best || flow->attributes->priority < best->attributes->priority) &&
        flow_matches(flow->attributes, frame, &drops)) {
      best = flow;
      drop = drops;
    }
  }
  if (best && !drop && !place(best->qp, frame, size))
    count_drops(device, 1);
}

static void answer_doorbells(Device *device) {
  LOCK;
  for (GList *link = device->cqs; link; link = link->next)
    answer_doorbell(link->data);
}

/* The kernel has taken the outer VLAN tag off. */
static gpointer run_wire(gpointer data) {
  Device *device = data;
  g_autofree guint8 *room = g_malloc(70000);
  while (!g_atomic_int_get(&device->closing)) {
    _Alignas(struct cmsghdr) guint8 control[128];
    struct msghdr header = {.msg_iov = &(struct iovec){room + 4, 65536},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    struct tpacket_stats counts = {0};
    guint8 *frame = memset(room, 0, 400);
    gssize size = recvmsg(device->fd, &header, MSG_DONTWAIT);
    if (size < 0) {
      getsockopt(device->fd, SOL_PACKET, PACKET_STATISTICS, &counts, &(socklen_t){sizeof counts});
      if (counts.tp_drops)
        count_drops(device, counts.tp_drops);
      answer_doorbells(device);
      poll(&(struct pollfd){device->fd, POLLIN}, 1, 20);
      continue;
    }
    const struct tpacket_auxdata *extra = (void *)CMSG_DATA((struct cmsghdr *)control);
    gboolean tagged = extra->tp_status & TP_STATUS_VLAN_VALID;
    if (tagged) {
      memmove(frame, frame + 4, 12);
      memcpy(frame + 12, (guint16[]){htons(extra->tp_vlan_tpid), htons(extra->tp_vlan_tci)}, 4);
    }
    frame += tagged ? 0 : 4;
    size += tagged ? 4 : 0;
    /* On a real wire, the sender's NIC would have done this. */
    if (extra->tp_status & TP_STATUS_CSUMNOTREADY)
      fill_checksum(frame, size);
    LOCK;
    deliver(device, frame, size);
  }
  return NULL;
}

void transmit(Device *device, guint8 *frame, guint size, gboolean with_checksum) {
  if (with_checksum)
    fill_checksum(frame, size);
  REQUIRE(send(device->fd, frame, size, 0) == size || errno == ENOBUFS);
}

void open_wire(Device *device) {
  g_autofree char *folder = g_strconcat(device->device.ibdev_path, "/ports/1/hw_counters", NULL);
  g_autofree char *counter = g_strconcat(folder, "/out_of_buffer", NULL);
  g_mkdir_with_parents(folder, 0700);
  device->fd = socket(AF_PACKET, SOCK_RAW, 0);
  device->drops_fd = open(counter, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  struct sockaddr_ll address = {AF_PACKET, htons(3), (int)device->ifindex};
  setsockopt(device->fd, SOL_PACKET, PACKET_AUXDATA, &(int){1}, sizeof(int));
  setsockopt(device->fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &(int){1}, sizeof(int));
  setsockopt(device->fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){64 << 20}, sizeof(int));
  REQUIRE(bind(device->fd, (struct sockaddr *)&address, sizeof address) == 0);
  device->thread = g_thread_new("wire", run_wire, device);
}

void close_wire(Device *device) {
  g_atomic_int_set(&device->closing, TRUE);
  g_thread_join(device->thread);
  close(device->fd);
  close(device->drops_fd);
}
