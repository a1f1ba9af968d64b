/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What `inspect` prints about a recording. */
#pragma once

#include <glib.h>

/* Whether @path names a recording or one of its side files, and not a capture or a link. */
gboolean is_recording(const char *path);
/* After a failure, what could be read has been printed. */
gboolean print_recording(const char *path, GError **error);
