/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receiving series of images from a PUSH socket, as frames. One thread at a time. */
#pragma once

#include "formats/stream2/table.h"
#include "record/zmq/socket.h"

/* The properties of daqirizmqsrc. */
typedef struct {
  char *uri, *channel, *start_location;
  guint high_water_mark;
  guint64 max_size, pool_size;
  guint num_series, idle_eos_ms;
  gboolean reconnect, mark_pixels;
} DqZmqReceiverSettings;

extern const char *const dq_zmq_receiver_counters[];

typedef struct DqZmqReceiver DqZmqReceiver;
/* Gets the start or the end message of a series, and a .npy file or NULL for each of
 * dq_stream2_table_keys. It borrows them. */
typedef void (*DqSeriesFunc)(const DqStream2Message *message, GBytes *const *tables,
                             gpointer user_data);

gboolean dq_zmq_receiver_check(const DqZmqReceiverSettings *settings, GError **error);
/* It borrows its arguments. */
DqZmqReceiver *dq_zmq_receiver_new(const DqZmqReceiverSettings *settings, DqMemory memory,
                                   DqReport *report, DqWaker *waker, DqSeriesFunc announce,
                                   gpointer user_data, GError **error);
void dq_zmq_receiver_free(DqZmqReceiver *receiver);

/* Waits for the next image, and gives it to the empty @frame. After DQ_INTERRUPTED it can be called
 * again. After DQ_WAKE_FINISH it gives what has arrived, and then returns DQ_END. */
DqStatus dq_zmq_receiver_next(DqZmqReceiver *receiver, DqFrame *frame, GError **error);
/* For a stream that ends before DQ_END: counts the images that were overtaken, and never came. */
void dq_zmq_receiver_cut_short(DqZmqReceiver *receiver);
