/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The frames of a recording, by their number from 0. One thread at a time. */
#pragma once

#include "formats/record.h"

/* Where no times are known, frames are this far apart. */
#define DQ_UNTIMED_PERIOD DQ_MILLISECOND

enum { DQ_REPLAY_BYTES, DQ_REPLAY_FRAMES, DQ_REPLAY_PACKETS, DQ_REPLAY_UNLISTED };

typedef struct {
  guint64 offset, size;
  gint64 pts;        /* It never falls from one frame to the next. */
  DqFrameInfo *info; /* Owned. NULL for bytes that are no frame. */
  const char *caps;  /* Lent. Where this is NULL, @type tells. */
  DqFrameType type;
} DqListing;

typedef struct DqFrameIndex DqFrameIndex;
struct DqFrameIndex {
  gboolean (*get)(DqFrameIndex *frame_index, guint64 number, DqListing *listing, GError **error);
  gint64 (*find_pts)(DqFrameIndex *frame_index, guint64 number); /* On any thread. */
  void (*free)(DqFrameIndex *frame_index);
  guint64 count;
  gint64 end_pts;
  GError *failure; /* Owned: why there are no more, if that is not the recording's end. */
};

/* The properties of filesrc-gds. */
typedef struct {
  char *location;
  DqRecordingFormat format;
  guint packet_size, burst_size;
  guint64 frame_samples;
  DqTypeReader read_type; /* No property. */
} DqReplaySettings;

/* What each is asked about. @report gets notices of what is left out. */
typedef struct {
  const DqReplaySettings *settings;
  const DqFile *file;
  DqReport *report;
  guint64 start; /* Of the samples. */
} DqSubject;

DqFrameIndex *dq_frame_index_from_index(const DqSubject *subject, const char *index,
                                        GError **error);
DqFrameIndex *dq_frame_index_from_npy(const DqSubject *subject, GError **error);
/* @path is that of the metadata. */
DqFrameIndex *dq_frame_index_from_sigmf(const DqSubject *subject, const char *path, GError **error);
/* The file of samples that the metadata at @meta describes: the one that its core:dataset names, or
 * else @usual. Free it with g_free(). */
char *dq_sigmf_find_dataset(const char *meta, const char *usual, DqReport *report, GError **error);
/* Pieces of @size bytes, @period apart, that are no frames. The last may be short. */
DqFrameIndex *dq_frame_index_from_bytes(guint64 total, guint64 size, gint64 period);
