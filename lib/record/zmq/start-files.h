/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeping a start message and its tables in files, whose names begin with a @prefix. */
#pragma once

#include "formats/stream2/table.h"

gboolean dq_start_files_check(const char *prefix, GError **error);
/* @bytes are those of @start. @tables has a .npy file or NULL for each of dq_stream2_table_keys. No
 * earlier file is replaced. */
gboolean dq_start_files_write(const char *prefix, const DqStream2Message *start, GBytes *bytes,
                              GBytes *const *tables, GError **error);
