/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/forecast.h"

#include <math.h>
#include <string.h>

#define LEAST_SPAN 1.5

double forecast_update(Forecast *self, double seconds, guint64 device, gint64 free) {
  if (device != self->device || free < 0)
    *self = (Forecast){.device = device};
  if (free < 0)
    return INFINITY;
  while (self->count == G_N_ELEMENTS(self->readings) ||
         (self->count > 1 && seconds - self->readings[1].seconds >= FORECAST_WINDOW))
    memmove(self->readings, self->readings + 1, --self->count * sizeof *self->readings);
  if (!self->count || seconds - self->readings[self->count - 1].seconds >= 1) {
    self->readings[self->count].seconds = seconds;
    self->readings[self->count++].free = free;
  }
  const gint64 fall = self->readings[0].free - free;
  self->span = seconds - self->readings[0].seconds;
  return fall > 0 && self->span >= LEAST_SPAN ? (double)free * self->span / (double)fall : INFINITY;
}
