/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The pipeline files that describe their packets: the user's own, and the shipped ones. */
#pragma once

#include "setup/description/description.h"

typedef struct {
  char *path, *text;
  DqDescribed described;
} KnownPipeline;

/* An array of KnownPipeline. A file with a faulty description is left out, with a warning. */
GPtrArray *catalog_read(void);
