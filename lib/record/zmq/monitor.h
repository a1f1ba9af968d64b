/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The events of a ZeroMQ socket's connections, and a gate that admits one peer at a time. */
#pragma once

#include "base/report.h"

#include <zmq.h>

static inline gboolean dq_zmq_set_int(void *socket, int option, int value) {
  return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

typedef struct DqZmqMonitor DqZmqMonitor;

/* Returns NULL and sets errno if it fails. */
DqZmqMonitor *dq_zmq_monitor_new(void *context, void *socket);
/* Call it before @socket is bound. A peer that comes while another is connected is made to try
 * again, and @report gets a warning that names @uri. Returns FALSE and sets errno if it fails. */
gboolean dq_zmq_monitor_admit_one(DqZmqMonitor *monitor, DqReport *report, const char *uri);
/* Its ZMQ_FD, which is readable when there may be an event. */
int dq_zmq_monitor_fd(const DqZmqMonitor *monitor);
/* The next ZMQ_EVENT_ with its @value, or 0. */
guint dq_zmq_monitor_next_event(DqZmqMonitor *monitor, int *value);

/* Close it before the socket, and free it after the context has been terminated. */
void dq_zmq_monitor_close(DqZmqMonitor *monitor);
void dq_zmq_monitor_free(DqZmqMonitor *monitor);
