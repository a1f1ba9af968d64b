/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns the uploads of a recording into its objects.
 *
 * A store changes one object at a time. So old data goes first, then the side objects (the index
 * and the format's metadata) are replaced, and the new data appears last. Wherever that is cut
 * short, the key has no data, or data with its own side objects. */
#pragma once

#include "record/s3/operations.h"

/* All of it is lent. */
typedef struct {
  const DqMultipart *data;
  const DqMultipart *index; /* NULL if the recording has none. */
  gboolean is_index_complete;
  GBytes *meta; /* NULL if the recording has none. */
  const char *mark;
  gboolean overwrite;
  gboolean replaces_orphans; /* It may replace side objects whose data does not exist. */
} DqPublication;

gboolean dq_publish(DqClient *client, DqReport *report, const DqPublication *publication,
                    GError **error);

/* What a location holds. Metadata is absent unless the key has the ending of a format with it. */
typedef struct {
  DqKeyState data, index, meta;
} DqOccupancy;

gboolean dq_publish_survey(DqClient *client, const char *location, DqOccupancy *found,
                           GError **error);
