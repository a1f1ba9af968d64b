/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The versions that a bug report needs. */
#pragma once

#include "engines/nic/driver.h"

#include <json-glib/json-glib.h>

/* In the parent: this program, the system, and its GPU driver and RDMA devices. */
void versions_add_host(JsonObject *versions);

/* In a check's process. @nic is NULL if the port does not open. */
void versions_report_port(const char *role, const char *uri, const DqNic *nic);
/* Those of the engines and drivers that have been loaded so far. */
void versions_report_libraries(void);
