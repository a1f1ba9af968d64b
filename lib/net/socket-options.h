/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The socket-options property. */
#pragma once

#include <glib.h>

/* @text may be NULL. With an @fd of -1 it is only checked. */
gboolean dq_socket_apply_options(int fd, const char *text, GError **error);
