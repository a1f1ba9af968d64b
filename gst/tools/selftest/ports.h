/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a check must know of the two ports, and the elements do not tell. */
#pragma once

#include "engines/nic/device.h"
#include "tools/selftest/link.h"

/* On a raw link these are the devices that the elements use. Holding them keeps the link up while
 * a sink is replaced. On other links they are NULL. */
typedef struct {
  DqDevice *sender, *receiver;
} Ports;

gboolean ports_open(Ports *ports, const Link *link, GError **error);
void ports_close(Ports *ports);

/* The receiver's MAC address, as text. To free. */
char *ports_receiver_mac(const Ports *ports);
/* The largest UDP payload that needs no fragments, up to that of a jumbo frame. It is known once a
 * packet has been sent. */
guint ports_largest_payload(const Ports *ports, const Link *link);
/* Says which MTU is too small for jumbo frames, and how to raise it. To free. */
char *ports_explain_mtu(const Ports *ports, const Link *link);

/* The elements' counters do not show all that the NIC did. Software sorts packets into the sources'
 * queues again, and a sink copies from a GPU that the NIC cannot reach. So this counts frames as
 * they pass the driver. Call it before the sources play. */
void port_count_frames(DqDevice *port);
/* Those that the NIC delivered on its own @queue. */
guint port_frames_on(guint queue);
/* Those that the NIC was given to send from device memory. */
guint port_frames_from_gpu(void);
