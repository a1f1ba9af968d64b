/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Receive queues, and the ports that they share within a process.
 *
 * A queue that has its port to itself polls it. Where there are several, the port has threads of
 * its own, which put each packet into the software queue of the queue that its rule names. So a
 * packet gets there whichever of its queues the NIC chose, and a slow reader holds up no other. */
#pragma once

#include "engines/receiver.h"

/* Says that a queue will be opened, so that its port is set up for it by whichever comes first.
 * NULL for a @uri that cannot be shared. */
typedef struct DqReservation DqReservation;
DqReservation *dq_reservation_new(const DqRxSettings *settings);
void dq_reservation_free(DqReservation *reservation);

typedef struct DqQueue DqQueue;

/* @report counts by dq_rx_counters. It and @waker outlive the queue. */
DqQueue *dq_queue_open(const DqRxSettings *settings, DqMemory memory, DqReport *report,
                       DqWaker *waker, GError **error);
void dq_queue_close(DqQueue *queue);

/* As dq_receiver_next(). */
DqStatus dq_queue_next(DqQueue *queue, DqBurst **burst, GError **error);
/* For dq_receiver_update() and dq_receiver_end_if_idle(), on the same thread. */
DqReceiver *dq_queue_receiver(const DqQueue *queue);

/* The rest work from any thread. */

/* Brings the counts of drops up to date. */
void dq_queue_refresh(DqQueue *queue);
/* Of a file: the bytes that have been read, or all its bytes. 0 where not known. */
guint64 dq_queue_progress(const DqQueue *queue, gboolean all);
guint dq_queue_local_port(const DqQueue *queue);

gboolean dq_queue_add_flow(DqQueue *queue, const char *rule, guint *id, GError **error);
gboolean dq_queue_remove_flow(DqQueue *queue, guint id, GError **error);
/* For the whole port. */
gboolean dq_queue_set_drop_all(DqQueue *queue, gboolean drop, GError **error);
