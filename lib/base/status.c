/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/status.h"

#include <errno.h>

GQuark dq_error_quark(void) {
  return g_quark_from_static_string("dq-error");
}

DqError dq_error_from_errno(int number, DqError otherwise) {
  switch (number) {
  case ENOENT:
  case ENODEV:
  case EADDRNOTAVAIL: return DQ_ERROR_NOT_FOUND;
  case EACCES:
  case EPERM: return DQ_ERROR_DENIED;
  case EBUSY:
  case EADDRINUSE: return DQ_ERROR_BUSY;
  case ENOSPC:
  case EDQUOT:
  case ENOMEM: return DQ_ERROR_NO_SPACE;
  default: return otherwise;
  }
}
