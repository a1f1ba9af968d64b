/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Serves the control socket. Each client has a thread, so none holds up another or the run. */
#pragma once

#include "tools/control/requests.h"

typedef struct ControlService ControlService;

/* Makes the socket. Clients can connect, and get their answers after control_service_start(). */
ControlService *control_service_new(const char *path, GError **error);
/* It borrows @run. */
void control_service_start(ControlService *service, Controlled *run);
/* Removes the socket, waits for the requests that are under way, and closes the connections. */
void control_service_free(ControlService *service);
