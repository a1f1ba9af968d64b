/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The header of NumPy's .npy files. */
#pragma once

#include "data/type.h"
#include "io/file.h"

/* Of the headers that are written: frames then lie at whole pages, as direct I/O wants them. */
#define DQ_NPY_HEADER 4096

/* Refuses samples that NumPy has no type for. */
gboolean dq_npy_check(const DqFrameType *type, GError **error);
/* For so many frames of @type, which may be NULL if there are none. */
void dq_npy_write_header(char header[DQ_NPY_HEADER], const DqFrameType *type, guint64 frames);

/* From the first @size bytes of a file. The array has @rows of @type, whose shape may have no axes,
 * from @start on. The text of an error is a lower-case clause. */
gboolean dq_npy_read_header(const char *bytes, gsize size, DqFrameType *type, guint64 *rows,
                            guint64 *start, GError **error);

/* Whether the file has a header of DQ_NPY_HEADER bytes. NumPy writes shorter ones. */
gboolean dq_npy_is_own(const DqFile *file);
