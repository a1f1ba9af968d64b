/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Dividing frames into series, and writing the messages of those. */
#pragma once

#include "formats/stream2/experiment.h"
#include "formats/stream2/stream2.h"

/* The properties of daqirizmqsink that go into messages. */
typedef struct {
  char *channel, *description, *user_data;
  guint64 number_of_images; /* Of each series. 0: unknown. */
  DqExperiment experiment;  /* From the file that metadata names. */
} DqStream2Settings;

gboolean dq_stream2_settings_check(const DqStream2Settings *settings, GError **error);

/* An atomic GRcBox. Only @images changes, on the thread that numbers the frames. Another thread
 * reads that only once the series is over. */
typedef struct {
  const DqStream2Settings *settings;
  guint64 id;
  char unique_id[40], date_text[40];
  gint64 date; /* Since 1970. */
  DqFrameType type;
  double angle;   /* That of image 0, in a rotation. */
  guint64 images; /* One more than the last image's id. */
} DqStream2Series;

/* A frame with its place in a series. It holds a reference to both. */
typedef struct {
  DqFrame frame;
  DqStream2Series *series;
  guint64 id;
  gint64 duration; /* 0: unknown. */
} DqStream2Image;

void dq_stream2_image_free(DqStream2Image *image);

/* Start it with only @settings, which must outlive the images. */
typedef struct {
  const DqStream2Settings *settings;
  DqStream2Series *series;
  guint64 first_index, last_index; /* Of the frames since the sensor's restart. */
  gboolean has_ended;              /* Set it to have the next frame begin a series. */
} DqStream2Numbering;

void dq_stream2_numbering_clear(DqStream2Numbering *numbering);
/* Takes the next @frame, which has a type and an info. Fails for one that Stream V2 cannot hold. */
DqStream2Image *dq_stream2_numbering_add(DqStream2Numbering *numbering, DqFrame *frame,
                                         gint64 duration, GError **error);

GByteArray *dq_stream2_write_start(const DqStream2Series *series);
GByteArray *dq_stream2_write_end(const DqStream2Series *series);
/* The message ends with the @size bytes of the pixels, for the caller to fill in. They are a bslz4
 * chunk of elements of @element_size, or with 0 are not compressed. The frame's own holes had that
 * @fill. */
GByteArray *dq_stream2_write_image(const DqStream2Image *image, guint64 fill, gsize size,
                                   guint element_size);
