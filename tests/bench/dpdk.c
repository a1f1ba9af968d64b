/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The same for net_null. That driver leaves its buffers as they are, so they get a UDP packet here,
 * and the engine has headers to parse. With DAQIRI_BENCH_FRAME, the frames have that many bytes and
 * a UDP checksum. */
#include "bench/watch.h"
#include "packet/checksum.h"
#include "packet/parse.h"
#include "sensor/pattern.h"

#include <rte_mbuf.h>

#define FRAME 64
#define HEADERS 42

static void fill_buffer(struct rte_mempool *pool, void *data, void *buffer, unsigned number) {
  static const guint8 headers[HEADERS] = {
      [12] = 0x08, [14] = 0x45, [22] = 64, [23] = 17, [36] = 0x10};
  const char *asked = g_getenv("DAQIRI_BENCH_FRAME");
  const guint size = asked ? g_ascii_strtoull(asked, NULL, 10) : FRAME;
  guint8 *frame = (guint8 *)((struct rte_mbuf *)buffer)->buf_addr + RTE_PKTMBUF_HEADROOM;
  guint8 *ip = frame + DQ_ETHERNET_HEADER, *udp = frame + HEADERS - DQ_UDP_HEADER;
  const guint length = frame + size - udp;
  memcpy(frame, headers, HEADERS);
  dq_write_be16(ip + 2, size - DQ_ETHERNET_HEADER);
  dq_write_be16(udp + 4, length);
  dq_pattern_write(frame + HEADERS, number, size - HEADERS - DQ_PATTERN_HEADER);
  if (asked)
    memcpy(udp + 6, &(guint16){dq_checksum_udp(ip, udp, length)}, sizeof(guint16));
}

static void fill_pool(struct rte_mempool *pool, void *data) {
  rte_mempool_obj_iter(pool, fill_buffer, NULL);
}

static void fill_pools(void) {
  rte_mempool_walk(fill_pool, NULL);
}

int main(int argc, char **argv) {
  return argc > 3 ? watch_pipeline(argv + 1, fill_pools) : 2;
}
