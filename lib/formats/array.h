/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The description of a .npy or SigMF recording, wherever it is kept: frames of one type. */
#pragma once

#include "formats/npy.h"
#include "formats/sigmf.h"

typedef struct {
  const DqRecordSettings *settings;
  guint64 start;  /* The offset of the first frame. */
  DqSigmf *sigmf; /* NULL for .npy. */
  char *caps;     /* Of the last frame, or NULL. */
  DqFrameType type;
  DqReport *report;
  gboolean was_renumbered; /* The last frame. */
  gboolean is_flat; /* Its frames differ in length, so the .npy array has no axis for them. */
} DqArray;

/* Both arguments outlive it. */
DqArray *dq_array_new(const DqRecordSettings *settings, DqReport *report);
void dq_array_free(DqArray *array);

/* Refuses what is no frame, or does not fit the format or the frames before. */
gboolean dq_array_add(DqArray *array, const DqRecord *record, guint64 offset, GError **error);
/* The first @start bytes of a .npy file of @size bytes. */
void dq_array_write_header(const DqArray *array, char header[DQ_NPY_HEADER], guint64 size);
