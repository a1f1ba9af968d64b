/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the two files of GstDaqiriFilter share. Unless it says otherwise, a call needs the filter's
 * lock. */
#pragma once

#include "private/filter.h"

#define GST_DAQIRI_FILTER_CLASS_OF(self) ((GstDaqiriFilterClass *)G_OBJECT_GET_CLASS(self))
#define GST_DAQIRI_FILTER_LOCK(self)                                                               \
  G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&(self)->lock)

/* filter.c */

/* Gives a new sink @pad its functions. It needs no lock. */
void gst_daqiri_filter_prepare_input(GstPad *pad);
/* Tells the subclass that @input has ended, and sends end of stream if it was the last. */
void gst_daqiri_filter_end_input(GstDaqiriFilter *filter, GstDaqiriInput *input, GstEvent *eos);

/* filter-inputs.c */

/* It needs no lock. */
GstPad *gst_daqiri_filter_new_input(GstDaqiriFilter *filter, GstPadTemplate *template,
                                    const char *name, guint number);
/* Brings the filter's inputs up to date with the links, and tells the subclass of new ones. */
void gst_daqiri_filter_update_inputs(GstDaqiriFilter *filter);
/* For a fresh start of the subclass. */
void gst_daqiri_filter_reset_inputs(GstDaqiriFilter *filter);
/* Whether an input other than @input may still give data. */
gboolean gst_daqiri_filter_has_other_inputs(GstDaqiriFilter *filter, const GstDaqiriInput *input);

/* Asks the subclass which inputs are full, and wakes the threads of the others. */
void gst_daqiri_filter_review_room(GstDaqiriFilter *filter);
/* Call these two without the lock. The first waits while @input is full, and the second ends all
 * such waits for a flush or a stop. */
void gst_daqiri_filter_wait_for_room(GstDaqiriFilter *filter, GstDaqiriInput *input);
void gst_daqiri_filter_unlock(GstDaqiriFilter *filter);
