/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The interface of a file format, through which files, pipes and S3 objects are all written.
 *
 * A format is one source file or folder that defines a DqFileFormat, and one entry in
 * dq_file_formats. It says which bytes a recording has. Storing them, in an order that is safe, is
 * left to lib/record.
 */
#pragma once

#include "formats/frame-index.h"

typedef struct DqFileFormat DqFileFormat;

/* What a format remembers about one recording while it is written. A format may extend it. */
typedef struct {
  const DqFileFormat *format;
  DqReport *report;
  char *description;          /* Owned. NULL if there is none. */
  const DqMetadata *metadata; /* Or NULL. */
  char *caps;       /* Owned. Those of an array's first frame, or NULL until there is one. */
  DqFrameType type; /* That of an array's last frame. Until there is one, plain bytes. */
} DqEncoder;

/* The samples of a frame that share one time, and the seconds to the next such step, or 0. */
typedef struct {
  guint64 samples;
  double period;
} DqSampleStep;

/* Each function is optional. */
struct DqFileFormat {
  const char *name, *blurb;     /* As a value of the property `format`. */
  const char *title;            /* As messages call it. */
  const char *ending;           /* Of its files, or NULL. */
  const char *other_endings[3]; /* That stand for it too. */
  const char *meta_ending;      /* Of the metadata that goes beside the data, or NULL. */
  const char *archive_ending;   /* Of an archive that holds both, or NULL. */
  gboolean has_file_per_packet;
  gboolean holds_index; /* It needs none beside it, and only a regular file can take it. */
  /* How the sink's files begin. It is set where a raw recording with an index can have the same
   * ending, from a release that lacked this format. */
  char signature[4];
  /* Its samples have no times of their own, so a file cannot go on after a break. */
  gboolean is_unbroken;
  /* Such a format must have this, by which its frames are cut at retunes. @metadata may be NULL. */
  DqSampleStep (*measure_step)(const DqFrameType *type, const DqMetadata *metadata);

  /* A format without this takes no metadata. */
  gboolean (*check_metadata)(const DqMetadata *metadata, GError **error);

  gsize encoder_size; /* Of its extension of DqEncoder, which starts as zeros; or 0. */
  void (*clear)(DqEncoder *encoder);

  /* Appends to @to the header for a recording that has @size bytes so far. With a @header_size, the
   * header is at the start and is rewritten as the data grows. Without, each run writes one. */
  void (*add_header)(const DqEncoder *encoder, GByteArray *to, guint64 size);
  guint header_size;
  /* The metadata for the first @size bytes. With @may_go_on, it warns of what lies beyond them. */
  GString *(*make_meta)(const DqEncoder *encoder, guint64 size, gboolean may_go_on);

  /* An array holds frames of one type, end to end. This refuses a frame that the format cannot
   * hold. Otherwise it takes note of the frame, whose samples will lie at @offset. */
  gboolean (*add_frame)(DqEncoder *encoder, const DqRecord *record, guint64 offset, GError **error);
  /* Where there can be a next file: whether the frame of @record is better kept in that. */
  gboolean (*needs_next_file)(const DqEncoder *encoder, const DqRecord *record);
  /* The recording ends with @size bytes, and @record goes into the next. This takes note of what
   * that frame tells of the samples before it. */
  void (*look_ahead)(DqEncoder *encoder, const DqRecord *record, guint64 size);
  /* Whether the header is one that add_header() wrote, so that the offsets in an index hold. */
  gboolean (*has_own_header)(const DqFile *file);

  /* A capture holds packets. These append a packet's bytes to @to, and tell how many that is. */
  gboolean (*add_packet)(DqEncoder *encoder, GByteArray *to, const DqBurst *burst, guint index,
                         GError **error);
  gsize (*measure_packet)(const DqBurst *burst, guint index);
  /* Finds the @end of the last whole packet in the bytes of a capture that is to be appended to.
   * FALSE if that cannot be done. */
  gboolean (*find_end)(DqEncoder *encoder, const guint8 *bytes, gsize size, gsize *end);
  /* Changes that capture as the new packets need it, just before the first is written. */
  gboolean (*prepare_append)(const DqFile *file, GError **error);

  /* These two replay a recording that has no index. The first changes @path if the samples are not
   * in that file. The second lists the frames in their file once it is open. */
  gboolean (*find_samples)(const DqReplayInput *input, char **path, GError **error);
  DqFrameIndex *(*list_frames)(const DqReplayInput *input, GError **error);
};

extern const DqFileFormat dq_raw_format, dq_npy_format, dq_sigmf_format, dq_pcap_format,
    dq_pcapng_format, dq_packets_format, dq_hdf5_format, dq_dada_format, dq_filterbank_format;
/* By their numbers, which begin at 1. NULL follows the last. */
extern const DqFileFormat *const dq_file_formats[];

/* The format of that @number, or for 0 the one that the ending of @location stands for. */
const DqFileFormat *dq_file_format_find(guint number, const char *location);

static inline const DqFileFormat *dq_file_format_to_record(const DqRecordSettings *settings) {
  return dq_file_format_find(settings->format, settings->location);
}

static inline gboolean dq_file_format_is_array(const DqFileFormat *format) {
  return format->add_frame != NULL;
}

static inline gboolean dq_file_format_is_capture(const DqFileFormat *format) {
  return format->add_packet != NULL;
}

/* It borrows @report. */
DqEncoder *dq_encoder_new(const DqRecordSettings *settings, DqReport *report);
void dq_encoder_free(DqEncoder *encoder);

/* Call it before the frame of @record is stored at @offset. An array may refuse the frame. */
gboolean dq_encoder_add_frame(DqEncoder *encoder, const DqRecord *record, guint64 offset,
                              GError **error);
/* Appends the packets of @record to @to. After a failure, @to is as it was. */
gboolean dq_encoder_add_packets(DqEncoder *encoder, GByteArray *to, const DqRecord *record,
                                GError **error);

/* For add_frame(): refuses the frame unless it is the first, or has the same kind of samples as the
 * frames before it and @fits them in the format's own way. */
gboolean dq_encoder_check_fit(const DqEncoder *encoder, const DqRecord *record, gboolean fits,
                              GError **error);

/* The header that a run writes before its data, for a recording of @size bytes. It may be empty. */
GByteArray *dq_encoder_begin(const DqEncoder *encoder, guint64 size);
/* These describe the first @size bytes: the header that replaces the one at the start, and the
 * metadata. Each is NULL if the format has no such thing. */
GBytes *dq_encoder_make_header(const DqEncoder *encoder, guint64 size);
GBytes *dq_encoder_make_meta(const DqEncoder *encoder, guint64 size, gboolean may_go_on);
