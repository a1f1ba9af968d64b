/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Connects to a roceasrc as a sender with a fault, and prints why the connection ended.
 *
 *   faulty-sender URI FAULT
 */
#include "base/waker.h"
#include "rdma/framed/control-channel.h"

#include <poll.h>

static void announce(DqTalk *talk, gsize size, const char *caps) {
  dq_talk_say(talk, &(DqRecord){DQ_RECORD_BUFFER, .cargo = {.size = size, .caps = (char *)caps}});
  dq_talk_flush(talk);
}

static void commit(DqTalk *talk, const char *fault, DqExtent grant) {
  static const guint8 noise[64] = {9};
  DqWork work = {DQ_OP_WRITE,   8,        talk->outbox->region->data, talk->outbox,
                 grant.address, grant.key};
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
    announce(talk, G_MAXSIZE - 5, NULL);
  } else if (g_str_equal(fault, "bad-caps")) {
    announce(talk, 0, "a/b, c=[1,");
  } else {
    g_assert_cmpstr(fault, ==, "past-window");
    for (guint i = 0; i <= DQ_WINDOW; i++)
      announce(talk, 1, NULL);
  }
  dq_channel_queue(talk->channel, work);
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
  DqChannel channel;
  DqTalk talk = {0};
  dq_report_init(&report, dq_rdma_sink_counters, ignore, NULL);
  dq_channel_init(&channel, &settings, TRUE, &report, &error);
  while (!error && !channel.was_up) {
    const DqChannelEvent event = dq_channel_next(&channel, TRUE, &error);
    if (event == DQ_CHANNEL_OPENED)
      dq_talk_open(&talk, &channel, TRUE, &error);
    if (event == DQ_CHANNEL_RECEIVED)
      dq_talk_hear_receiver(&talk, G_MAXUINT64, grants);
    if (fault && talk.outbox && grants->len && channel.up)
      commit(&talk, g_steal_pointer(&fault), g_array_index(grants, DqExtent, 0));
    if (channel.up)
      dq_talk_flush(&talk);
    if (!dq_channel_post(&channel) && event == DQ_CHANNEL_IDLE)
      dq_waker_wait(NULL, channel.fd, POLLIN, dq_channel_due(&channel));
  }
  g_assert_no_error(error);
  g_print("%s\n", channel.why);
  dq_channel_clear(&channel);
  dq_talk_clear(&talk);
  dq_report_clear(&report);
  return 0;
}
