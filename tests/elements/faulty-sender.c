/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Connects to a roceasrc as a sender with a fault, and prints why the connection ended.
 *
 *   faulty-sender URI FAULT
 */
#include "base/waker.h"
#include "rdma/framed/control-channel.h"

#include <poll.h>

static void announce(DqControlChannel *control, gsize size, const char *caps) {
  dq_control_channel_send(control,
                          &(DqControlRecord){DQ_CONTROL_RECORD_BUFFER,
                                             .buffer = {.frame.size = size, .caps = (char *)caps}});
  dq_control_channel_flush(control);
}

static void commit(DqControlChannel *control, const char *fault, DqExtent grant) {
  static const guint8 noise[64] = {9};
  DqWork work = {DQ_OP_WRITE,   8,         control->send_mr->region->data, control->send_mr,
                 grant.address, grant.rkey};
  if (g_str_equal(fault, "read") || g_str_equal(fault, "atomic")) {
    work.opcode = *fault == 'r' ? DQ_OP_READ : DQ_OP_FETCH_ADD;
  } else if (g_str_equal(fault, "write-past-block")) {
    work.remote_address += grant.size - 4;
  } else if (g_str_equal(fault, "wrong-key")) {
    work.remote_key ^= 1;
  } else if (g_str_equal(fault, "stray-immediate")) {
    work.opcode = DQ_OP_WRITE_IMMEDIATE;
  } else if (g_str_equal(fault, "noise")) {
    work = (DqWork){DQ_OP_SEND, sizeof noise, noise};
  } else if (g_str_equal(fault, "huge-buffer")) {
    announce(control, G_MAXSIZE - 5, NULL);
  } else if (g_str_equal(fault, "bad-caps")) {
    announce(control, 0, "a/b, c=[1,");
  } else {
    g_assert_cmpstr(fault, ==, "past-window");
    for (guint i = 0; i <= DQ_WINDOW; i++)
      announce(control, 1, NULL);
  }
  dq_connection_queue(control->connection, work);
}

static void ignore(DqNoticeLevel level, const char *text, gpointer unused) {
}

int main(int argc, char **argv) {
  g_assert_cmpint(argc, ==, 3);
  const DqRdmaSettings settings = {
      {.uri = argv[1], .gid_index = -1, .traffic_class = -1, .connect_timeout_ms = 30000},
      DQ_WIRE_FRAMED,
      .mode = DQ_MODE_WRITE};
  g_autoptr(GArray) grants = g_array_new(FALSE, FALSE, sizeof(DqExtent));
  GError *error = NULL;
  const char *fault = argv[2];
  DqReport report;
  DqConnection connection;
  DqControlChannel control = {0};
  dq_report_init(&report, dq_rdma_sink_counters, ignore, NULL);
  dq_connection_init(&connection, &settings, TRUE, &report, &error);
  while (!error && !connection.was_up) {
    const DqConnectionEvent event = dq_connection_next(&connection, TRUE, &error);
    if (event == DQ_CONNECTION_OPENED)
      dq_control_channel_open(&control, &connection, TRUE, &error);
    if (event == DQ_CONNECTION_RECEIVED)
      dq_control_channel_receive_state(&control, G_MAXUINT64, grants);
    if (fault && control.send_mr && grants->len && connection.up)
      commit(&control, g_steal_pointer(&fault), g_array_index(grants, DqExtent, 0));
    if (connection.up)
      dq_control_channel_flush(&control);
    if (!dq_connection_post(&connection) && event == DQ_CONNECTION_IDLE)
      dq_waker_wait(NULL, connection.fd, POLLIN, dq_connection_deadline(&connection));
  }
  g_assert_no_error(error);
  g_print("%s\n", connection.why);
  dq_connection_clear(&connection);
  dq_control_channel_clear(&control);
  dq_report_clear(&report);
  return 0;
}
