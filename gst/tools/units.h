/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <glib.h>

typedef struct {
  char text[32];
} Quantity;

/* Three digits with a decimal prefix, as in 9.81 Gb/s. */
Quantity quantity(double value, const char *unit);
