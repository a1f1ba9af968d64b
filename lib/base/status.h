/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How calls end: a status on the data path, a GError for what the user must mend. */
#pragma once

#include <glib.h>

typedef enum {
  DQ_OK,
  DQ_AGAIN,       /* Nothing now, or the deadline has passed. */
  DQ_FULL,        /* The burst can take no more. */
  DQ_INTERRUPTED, /* The waker is raised. */
  DQ_END,
  DQ_FAILED, /* The call's GError is set. */
} DqStatus;

typedef enum {
  DQ_ERROR_SETTINGS,
  DQ_ERROR_NOT_FOUND,
  DQ_ERROR_DENIED,
  DQ_ERROR_BUSY,
  DQ_ERROR_EXISTS, /* A recording is in the way, and only overwrite or append would allow that. */
  DQ_ERROR_NO_SPACE,
  DQ_ERROR_READ,
  DQ_ERROR_WRITE,
  DQ_ERROR_FAILED,
} DqError;

#define DQ_ERROR (dq_error_quark())
GQuark dq_error_quark(void);

/* Sets @error and gives FALSE. The text names the value, the reason and the remedy. */
#define dq_fail(error, code, ...) (g_set_error(error, DQ_ERROR, code, __VA_ARGS__), FALSE)
#define dq_refuse(error, ...) dq_fail(error, DQ_ERROR_SETTINGS, __VA_ARGS__)
/* The same for a call that returns a DqStatus. */
#define dq_fail_status(error, code, ...)                                                           \
  (g_set_error(error, DQ_ERROR, code, __VA_ARGS__), DQ_FAILED)

/* The code that fits errno value @number, or @otherwise. */
DqError dq_error_from_errno(int number, DqError otherwise);
