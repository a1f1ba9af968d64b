/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/udp-drops.h"

#include "base/text.h"

static void add_counter(DqUdpDropReasons *totals, const char *name, const char *value) {
  if (g_str_equal(name, "InCsumErrors"))
    totals->checksums += g_ascii_strtoull(value, NULL, 10);
  else if (g_str_equal(name, "RcvbufErrors") || g_str_equal(name, "MemErrors"))
    totals->overflows += g_ascii_strtoull(value, NULL, 10);
}

static GStrv read_lines(const char *path) {
  g_autofree char *text = NULL;
  return g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", "\n", -1);
}

/* IPv4 has a line of names and then one of values. IPv6 has a line for each counter. */
static DqUdpDropReasons read_totals(void) {
  DqUdpDropReasons totals = {0};
  g_auto(GStrv) ipv4 = read_lines("/proc/thread-self/net/snmp");
  g_auto(GStrv) ipv6 = read_lines("/proc/thread-self/net/snmp6");
  for (GStrv line = ipv4; line[0] && line[1]; line++) {
    if (!g_str_has_prefix(line[0], "Udp: ") || !g_str_has_prefix(line[1], "Udp: "))
      continue;
    g_auto(GStrv) names = dq_text_split(line[0], " "), values = dq_text_split(line[1], " ");
    for (guint i = 0; names[i] && values[i]; i++)
      add_counter(&totals, names[i], values[i]);
  }
  for (GStrv line = ipv6; *line; line++) {
    g_auto(GStrv) pair = g_strsplit(*line, "\t", 2);
    if (g_str_has_prefix(*line, "Udp6") && pair[1])
      add_counter(&totals, g_strchomp(pair[0]) + strlen("Udp6"), pair[1]);
  }
  return totals;
}

void dq_udp_drops_init(DqUdpDrops *drops) {
  *drops = (DqUdpDrops){.totals = read_totals()};
}

/* The totals are read after the sockets' count, so they may be a little ahead of it. That excess
 * may explain the drops of the next call, and is then forgotten. */
void dq_udp_drops_update(DqUdpDrops *drops, guint64 all) {
  const guint64 new = all - drops->counted.overflows - drops->counted.checksums;
  if (new == 0)
    return;
  const DqUdpDropReasons totals = read_totals();
  const DqUdpDropReasons grown = {.overflows = totals.overflows - drops->totals.overflows,
                                  .checksums = totals.checksums - drops->totals.checksums};
  const DqUdpDropReasons room = {.overflows = grown.overflows + drops->unexplained.overflows,
                                 .checksums = grown.checksums + drops->unexplained.checksums};
  const guint64 checksums = MIN(new - MIN(new, room.overflows), room.checksums);
  const guint64 overflows = new - checksums;
  drops->counted.checksums += checksums;
  drops->counted.overflows += overflows;
  drops->unexplained.checksums = MIN(room.checksums - checksums, grown.checksums);
  drops->unexplained.overflows =
      MIN(room.overflows - MIN(overflows, room.overflows), grown.overflows);
  drops->totals = totals;
}
