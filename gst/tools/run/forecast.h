/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* When a disk will be full, from how its free space has fallen lately. Unlike a recorder's own
 * rate, that allows for compression, for files that are deleted, and for other writers. */
#pragma once

#include <glib.h>

/* The seconds over which the fall is measured. */
#define FORECAST_WINDOW 30

/* Start it as zeros. */
typedef struct {
  guint64 device;
  guint count;
  struct {
    double seconds;
    gint64 free;
  } readings[FORECAST_WINDOW + 1]; /* Oldest first, and at least a second apart. */
  double span;                     /* The seconds that the last forecast rests on. */
} Forecast;

/* Takes a reading. Returns the seconds that are left, or infinity if the space does not fall. */
double forecast_update(Forecast *forecast, double seconds, guint64 device, gint64 free);
