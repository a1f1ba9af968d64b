/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The latest spectra, as a frame of numbers or a waterfall picture. One thread at a time. */
#pragma once

#include "dsp/spectrum/spectrum.h"

typedef struct {
  guint rows, step;
  gboolean decibels;
  double min_db, max_db;
} DqSheetSettings;

typedef struct {
  const DqSheetSettings *settings;
  gboolean is_picture;
  guint bins, rows, step;
  float *values; /* A ring of rows. One without data begins with NaN. */
  guint64 added, taken;
  guint fresh; /* Rows since the last was taken. */
  DqRow first; /* Of those, without its power. */
} DqSheet;

/* It borrows @settings. */
gboolean dq_sheet_init(DqSheet *sheet, const DqSheetSettings *settings, gboolean is_picture,
                       guint bins, GError **error);
void dq_sheet_clear(DqSheet *sheet);

/* Returns whether it is time to take the sheet. */
gboolean dq_sheet_add(DqSheet *sheet, const DqRow *row);

/* Four bytes a bin and row: a float, or red, green, blue and alpha. */
static inline gsize dq_sheet_size(const DqSheet *sheet) {
  return (gsize)sheet->rows * sheet->bins * 4;
}

/* Writes that much. For a frame it gives the mask, with a slot for each row. */
DqFrameInfo *dq_sheet_take(DqSheet *sheet, guint8 *to);
