/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* SigMF: a file of samples, and metadata in JSON beside it. This is what its writer and its reader
 * share. Offsets are bytes of the file of samples. */
#pragma once

#include "formats/format.h"

/* The fields of the extension `daqiri`. */
#define DQ_SIGMF_CAPS "daqiri:caps"
#define DQ_SIGMF_CLOCK "daqiri:clock"
#define DQ_SIGMF_RETUNE "daqiri:retune"
#define DQ_SIGMF_RATE "daqiri:sample_rate"
#define DQ_SIGMF_FIELDS "daqiri:fields"
#define DQ_SIGMF_SENSOR_CLOCK "sensor"

/* The labels of the annotations that mark holes. */
#define DQ_SIGMF_MISSING "missing"
#define DQ_SIGMF_HOLES_UNKNOWN "holes-unknown"
#define DQ_SIGMF_UNVERIFIED "unverified"

/* The least rate that SigMF's schema allows, in Hz. */
#define DQ_SIGMF_LEAST_RATE 1

/* In bytes, with all channels. */
static inline guint64 dq_sigmf_sample_size(const DqFrameType *type) {
  return (guint64)dq_frame_type_sample_bits(type) / 8 * type->channels;
}

/* Begins an object in the list of captures or annotations that @text ends with. */
static inline void dq_sigmf_begin_entry(GString *text, guint64 sample) {
  g_string_append_printf(text, "%s\n    {\"core:sample_start\": %lu",
                         text->str[text->len - 1] == '[' ? "" : ",", sample);
}

/* Counts the captures and holes of a recording. The metadata is rewritten as it grows, so it must
 * stay small. Start with @report alone. */
typedef struct {
  DqReport *report;
  guint entries;
  gboolean is_full; /* Entries are left out from the offset @overflow on. */
  guint64 overflow;
} DqSigmfLimit;

/* Whether there is room for one more entry, which describes the bytes from @offset on. */
gboolean dq_sigmf_limit_take(DqSigmfLimit *limit, guint64 offset);

/* The reader's functions for dq_sigmf_format. */
gboolean dq_sigmf_find_samples(const DqReplayInput *input, char **path, GError **error);
DqFrameIndex *dq_sigmf_list_frames(const DqReplayInput *input, GError **error);
