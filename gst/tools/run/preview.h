/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks at the frames that one element gives, but only when it is asked to.
 *
 * A request sets a probe for a single buffer. The streaming thread only hands that buffer to a
 * worker, which lets it go as soon as it has a thumbnail. So at most one frame is ever held, and
 * without requests nothing is in the stream's way. */
#pragma once

#include <gst/gst.h>

typedef struct Preview Preview;

/* Whether @element gives frames now. */
gboolean preview_is_possible(GstElement *element);
/* For such an element. */
Preview *preview_new(GstElement *element);
/* The pipeline must have stopped. */
void preview_free(Preview *preview);
/* Asks for a new thumbnail, and gives the latest one, which is empty at first. It does not wait. */
GBytes *preview_request(Preview *preview);
