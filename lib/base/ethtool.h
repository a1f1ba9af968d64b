/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <glib.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* @question is one of the structs of linux/ethtool.h, and the driver writes its answer there. */
static inline gboolean dq_ethtool_ask(const char *interface, gpointer question) {
  struct ifreq request = {.ifr_data = question};
  const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  g_strlcpy(request.ifr_name, interface, sizeof request.ifr_name);
  const gboolean answered = ioctl(fd, SIOCETHTOOL, &request) == 0;
  close(fd);
  return answered;
}
