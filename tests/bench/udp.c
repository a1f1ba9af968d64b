/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bare ends of a UDP link, for run.py. Each prints a JSON object.
 *
 *   bench-udp gso|plain|spead HOST PORT SIZE BITS-A-SECOND SECONDS START
 *   bench-udp receive HOST PORT SECONDS
 *
 * A sender begins at START, in nanoseconds of the monotonic clock, or at once if that is 0.
 * Packet n is the simulator's packet n % 512, with n as its counter or in SPEAD's header. */
#include "base/clock.h"
#include "sensor/pattern.h"

#include <arpa/inet.h>
#include <netinet/udp.h>
#include <stdio.h>

#define RING 512
#define HEAP_PACKETS 1024
#define SPEAD_HEADER 48
#define VECTOR 32
#define MOST_SEGMENTS 64
#define WARM_UP (300 * DQ_MILLISECOND)

static double cpu_time(void) {
  return (double)clock() / CLOCKS_PER_SEC;
}

static void write_spead(guint8 *packet, guint64 number, guint64 size) {
  const guint64 immediate = (guint64)1 << 63;
  const guint64 words[] = {
      GUINT64_TO_BE(0x5304020600000005),
      GUINT64_TO_BE(immediate | 1UL << 48 | number / HEAP_PACKETS),
      GUINT64_TO_BE(immediate | 2UL << 48 | HEAP_PACKETS * size),
      GUINT64_TO_BE(immediate | 3UL << 48 | number % HEAP_PACKETS * size),
      GUINT64_TO_BE(immediate | 4UL << 48 | size),
      GUINT64_TO_BE(0x1000UL << 48),
  };
  memcpy(packet, words, sizeof words);
}

static void send_batch(int fd, guint8 *packets, gsize length, guint count, gboolean has_gso) {
  struct iovec pieces[MOST_SEGMENTS];
  struct mmsghdr messages[MOST_SEGMENTS];
  for (guint i = 0; !has_gso && i < count; i++) {
    pieces[i] = (struct iovec){packets + i * length, length};
    messages[i] = (struct mmsghdr){{.msg_iov = &pieces[i], .msg_iovlen = 1}};
  }
  g_assert_cmpint(has_gso ? send(fd, packets, count * length, 0) / (gssize)length
                          : sendmmsg(fd, messages, count, 0),
                  ==, count);
}

static void send_packets(int fd, const char *mode, gsize size, double rate, double seconds,
                         gint64 start) {
  const gboolean is_spead = g_str_equal(mode, "spead"), has_gso = !g_str_equal(mode, "plain");
  const gsize header = is_spead ? SPEAD_HEADER : DQ_PATTERN_HEADER, length = header + size;
  const guint count = MIN(MOST_SEGMENTS, 65507 / length);
  g_autofree guint8 *ring = g_malloc((RING + count) * length);
  guint64 sent = 0;
  for (guint i = 0; i < RING + count; i++)
    dq_pattern_write(ring + i * length + header - DQ_PATTERN_HEADER, i % RING, size);
  setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){has_gso ? (int)length : 0}, sizeof(int));
  g_usleep(MAX(start - dq_now(), 0) / 1000);
  const gint64 began = dq_now();
  const double cpu = cpu_time();
  for (gint64 now = 0; (double)now < seconds * DQ_SECOND; now = dq_now() - began) {
    const double early = rate ? (double)(sent * size * 8) / rate - (double)now / DQ_SECOND : 0;
    guint8 *packets = ring + sent % RING * length;
    if (early > 0)
      g_usleep((gulong)(early * 1e6));
    for (guint i = 0; i < count; i++, sent++)
      if (is_spead)
        write_spead(packets + i * length, HEAP_PACKETS + sent, size);
      else
        memcpy(packets + i * length, &(guint32){htonl(sent)}, sizeof(guint32));
    send_batch(fd, packets, length, count, has_gso);
  }
  printf("{\"packets\": %lu, \"seconds\": %f, \"cpu\": %f}\n", sent,
         (double)(dq_now() - began) / DQ_SECOND, cpu_time() - cpu);
}

static guint count_segments(struct mmsghdr *message) {
  struct cmsghdr *control = CMSG_FIRSTHDR(&message->msg_hdr);
  int size = (int)message->msg_len;
  if (control)
    memcpy(&size, CMSG_DATA(control), sizeof size);
  return (message->msg_len + size - 1) / size;
}

static void receive_packets(int fd, double seconds) {
  static guint8 slots[VECTOR][65536 + 64];
  _Alignas(struct cmsghdr) guint8 controls[VECTOR][CMSG_SPACE(sizeof(int))];
  struct iovec pieces[VECTOR];
  struct mmsghdr messages[VECTOR];
  guint64 packets = 0, bytes = 0;
  gint64 first = 0, began = 0, now = 0;
  double cpu = 0;
  while (!began || (double)(now - began) < seconds * DQ_SECOND) {
    for (guint i = 0; i < VECTOR; i++) {
      pieces[i] = (struct iovec){slots[i], sizeof slots[i]};
      messages[i].msg_hdr =
          (struct msghdr){NULL, 0, &pieces[i], 1, controls[i], sizeof controls[i]};
    }
    const int count = recvmmsg(fd, messages, VECTOR, MSG_WAITFORONE, NULL);
    g_assert_cmpint(count, >, 0);
    now = dq_now();
    for (int i = 0; began && i < count; i++) {
      packets += count_segments(&messages[i]);
      bytes += messages[i].msg_len;
    }
    first = first ? first : now;
    cpu = began ? cpu : cpu_time();
    began = began || now - first < WARM_UP ? began : now;
  }
  printf("{\"packets\": %lu, \"bytes\": %lu, \"seconds\": %f, \"cpu\": %f}\n", packets, bytes,
         (double)(now - began) / DQ_SECOND, cpu_time() - cpu);
}

int main(int argc, char **argv) {
  if (argc != 5 && argc != 8)
    return 2;
  const int fd = socket(AF_INET, SOCK_DGRAM, 0), buffer = 64 << 20;
  const struct sockaddr_in address = {
      AF_INET, htons(g_ascii_strtoull(argv[3], NULL, 10)), {inet_addr(argv[2])}};
  if (argc == 8) {
    g_assert_no_errno(connect(fd, (const struct sockaddr *)&address, sizeof address));
    send_packets(fd, argv[1], g_ascii_strtoull(argv[4], NULL, 10), g_ascii_strtod(argv[5], NULL),
                 g_ascii_strtod(argv[6], NULL), g_ascii_strtoll(argv[7], NULL, 10));
    return 0;
  }
  setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
  setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof buffer);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){30}, sizeof(struct timeval));
  g_assert_no_errno(setsockopt(fd, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int)));
  g_assert_no_errno(bind(fd, (const struct sockaddr *)&address, sizeof address));
  puts("ready");
  fflush(stdout);
  receive_packets(fd, g_ascii_strtod(argv[4], NULL));
  while (getchar() != EOF)
    ;
  return 0;
}
