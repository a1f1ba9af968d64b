/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The XDP program on an interface. It goes with the process, however that ends. */
#pragma once

#include "engines/nic/driver.h"

typedef struct DqXdpProgram DqXdpProgram;

/* It takes nothing until it has rules. With @jumbo it takes frames in several buffers. */
DqXdpProgram *dq_xdp_program_new(const char *name, guint ifindex, gboolean jumbo, DqReport *report,
                                 GError **error);
void dq_xdp_program_free(DqXdpProgram *program);
/* Then it runs above the driver, and cannot feed a zero-copy socket. */
gboolean dq_xdp_program_is_generic(const DqXdpProgram *program);

gboolean dq_xdp_program_add_socket(DqXdpProgram *program, guint queue, int fd, GError **error);
gboolean dq_xdp_program_set_flows(DqXdpProgram *program, const DqFlows *flows, GError **error);

/* Warns once if a local program is left so many packets that they may be the user's stream. */
void dq_xdp_program_review(DqXdpProgram *program, DqReport *report);

/* Sets @error for errno value @number, and returns FALSE. @action is a verb. */
gboolean dq_xdp_fail(const char *name, const char *action, int number, GError **error);
