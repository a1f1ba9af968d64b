/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The units that a number in the metadata can have. */
#pragma once

#include "formats/metadata.h"

typedef enum { DQ_LENGTH, DQ_TIME, DQ_ENERGY, DQ_ANGLE, DQ_OTHER_QUANTITY } DqQuantityKind;

typedef struct {
  const char *name; /* As NeXus's readers spell it. */
  DqQuantityKind kind;
  double size; /* In metres, seconds, eV or degrees. */
} DqUnit;

/* The unit of a @node such as "75 um", whose @number it gives; or NULL if it is no such quantity.
 */
const DqUnit *dq_units_read_quantity(const DqNode *node, double *number);
