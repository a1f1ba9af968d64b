/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sending series of images to the consumers of a PUSH socket. One thread at a time. */
#pragma once

#include "dsp/compress/chunker.h"
#include "formats/stream2/writer.h"
#include "record/zmq/socket.h"

/* The properties of daqirizmqsink. */
typedef struct {
  char *uri;
  guint high_water_mark;
  gboolean leaky, share;
  DqCompression compression;
  guint compression_threads;
  DqStream2Settings messages;
} DqZmqSenderSettings;

extern const char *const dq_zmq_sender_counters[];

typedef struct DqZmqSender DqZmqSender;

gboolean dq_zmq_sender_check(const DqZmqSenderSettings *settings, GError **error);
/* It borrows its arguments. */
DqZmqSender *dq_zmq_sender_new(const DqZmqSenderSettings *settings, DqReport *report,
                               DqWaker *waker, GError **error);
/* It ends the open series, if that needs no wait. */
void dq_zmq_sender_free(DqZmqSender *sender);
guint dq_zmq_sender_port(const DqZmqSender *sender);

/* Sends @image, after the end of the series before and the start of its own. It waits for a
 * consumer with room, or if it is leaky skips the image. After DQ_INTERRUPTED, call it again. */
DqStatus dq_zmq_sender_put(DqZmqSender *sender, const DqStream2Image *image, GError **error);
/* On any thread: counts an image that is not put. */
void dq_zmq_sender_skip(DqZmqSender *sender);
/* Ends the open series, and waits until the consumers' hosts have all that was sent. A leaky sender
 * waits half a second at most. After DQ_INTERRUPTED, call it again. */
DqStatus dq_zmq_sender_finish(DqZmqSender *sender, GError **error);
