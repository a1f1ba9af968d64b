/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The files beside a recording. Each new one gets the permissions of the recording, @like. */
#pragma once

#include "io/file.h"

/* In the name of a file that is not finished, after the name that it will get. */
#define DQ_DRAFT ".draft."

/* The owner, the group, the mode and the access control list, as far as this user may set them. */
void dq_file_copy_permissions(const DqFile *file, const DqFile *like);

/* A new, empty file whose name begins with @path, or as much of it as fits, and @middle. @like may
 * be NULL, or a file that could not be opened. */
gboolean dq_file_open_beside(DqFile *file, const char *path, const char *middle, const DqFile *like,
                             GError **error);

/* The file has all of its old content or all of the new, also after a power cut. */
gboolean dq_file_replace(const char *path, const void *data, gsize size, const DqFile *like,
                         GError **error);

/* Moves what a crash has left from @end on into a file of its own, with a warning. */
gboolean dq_file_move_tail(DqFile *file, guint64 end, DqReport *report, GError **error);
/* Gives a draft its name, unless another file with data has taken that meanwhile. */
gboolean dq_file_name_draft(const char *draft, const char *path, GError **error);
/* Keeps a copy of a small file that is about to be written anew. */
gboolean dq_file_keep_copy(const char *path, const DqFile *like, DqReport *report, GError **error);
/* Gives a file another name, if it holds data. */
gboolean dq_file_set_aside(const char *path, DqReport *report, GError **error);
