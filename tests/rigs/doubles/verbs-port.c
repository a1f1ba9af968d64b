/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The counters that `ethtool -S` shows. The names are those of en_stats.c in
 * drivers/net/ethernet/mellanox/mlx5/core. A test writes the value of rx_discards_phy to the file
 * `discards`. */
#include "rigs/doubles/verbs.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char names[][ETH_GSTRING_LEN] = {"rx_packets_phy", "rx_discards_phy",
                                              "tx_discards_phy"};

static void read_counters(struct ethtool_stats *counters) {
  g_autofree char *path = g_build_filename(g_getenv("DOUBLE_DIR"), "discards", NULL);
  g_autofree char *text = NULL;
  g_file_get_contents(path, &text, NULL, NULL);
  counters->n_stats = G_N_ELEMENTS(names);
  counters->data[0] = counters->data[2] = (guint64)g_get_monotonic_time();
  counters->data[1] = text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

int ioctl(int fd, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  struct ifreq *argument = va_arg(arguments, struct ifreq *);
  va_end(arguments);
  struct ethtool_gstrings *strings = request == SIOCETHTOOL ? (gpointer)argument->ifr_data : NULL;
  if (strings && strings->cmd == ETHTOOL_GSTRINGS && strings->string_set == ETH_SS_STATS) {
    strings->len = G_N_ELEMENTS(names);
    memcpy(strings->data, names, sizeof names);
    return 0;
  }
  if (strings && strings->cmd == ETHTOOL_GSTATS) {
    read_counters((gpointer)strings);
    return 0;
  }
  return (int)syscall(SYS_ioctl, fd, request, argument);
}
