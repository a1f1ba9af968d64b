/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* wire=framed. The input picks an end, and has the peer's greeting and then its records. */
#include "fuzz.h"
#include "rdma/connection-manager.h"
#include "rdma/framed/records.h"

/* A peer that makes one call. */
typedef struct {
  DqConnector connector;
  DqCmEvent events[3], *next;
  DqCmDetails call;
  DqQueuePair qp;
  gboolean is_refused;
} Peer;

static DqCmEvent next_event(DqConnector *connector, DqCmDetails *call, GError **error) {
  Peer *peer = (Peer *)connector;
  *call = peer->call;
  return *peer->next && !peer->is_refused ? *peer->next++ : DQ_CM_NONE;
}

static DqQueuePair *open_qp(DqConnector *connector, GError **error) {
  return &((Peer *)connector)->qp;
}

static gboolean proceed(DqConnector *connector, const guint8 *greeting) {
  return TRUE;
}

static void refuse(DqConnector *connector, const guint8 *greeting) {
  ((Peer *)connector)->is_refused = TRUE;
}

static void try_greeting(Input *input) {
  const guint end = take_number(input, 1);
  const gboolean is_server = end & 1, sends = end >> 1 & 1, is_plain = end >> 2 & 1;
  Peer peer = {{.next = next_event, open_qp, proceed, refuse},
               {is_server ? DQ_CM_REQUEST : DQ_CM_ROUTED, end & 8 ? DQ_CM_UNANSWERED : DQ_CM_UP},
               peer.events};
  g_autoptr(GArray) anybody = g_array_new(FALSE, FALSE, sizeof(DqPrefix));
  const DqLinkSettings link = {"roce://peer"};
  g_auto(DqReport) report;
  DqConnectionManager manager = {&peer.connector,
                                 {is_plain ? 0 : DQ_PROTOCOL_VERSION, sends},
                                 .is_server = is_server,
                                 DQ_NEVER,
                                 &link,
                                 &report,
                                 anybody,
                                 .connect_deadline = DQ_NEVER};
  DqQueuePair *qp;
  GError *error = NULL;
  report_init(&report);
  for (guint i = 0; i < DQ_GREETING_SIZE; i++)
    peer.call.greeting[i] = take_number(input, 1);
  DqCmEvent event = dq_connection_manager_next(&manager, &qp, &error);
  event = event == DQ_CM_ROUTED ? dq_connection_manager_next(&manager, &qp, &error) : event;
  check_outcome(event != DQ_CM_FAILED, &error);
  g_assert_cmpuint(report.unpublished[DQ_RDMA_REFUSED], ==, peer.is_refused);
  if (event != DQ_CM_UP)
    return;
  g_assert_cmpuint(manager.peer.version, ==, manager.own.version);
  g_assert(is_plain || manager.peer.sends != sends);
  g_assert(is_plain || sends ||
           (manager.peer.mode >= DQ_MODE_SEND && manager.peer.mode <= DQ_MODE_POST));
}

static GBytes *write_record(const DqControlRecord *record) {
  GByteArray *bytes = g_byte_array_new();
  dq_control_record_write(record, bytes);
  return g_byte_array_free_to_bytes(bytes);
}

/* What is forwarded must be read again as the same. */
static void check_record(const DqControlRecord *record) {
  const DqRdmaBuffer *buffer = &record->buffer;
  g_autoptr(GBytes) once = write_record(record);
  g_auto(DqControlRecord) again = {0};
  const char *problem;
  const DqStatus status = dq_control_record_read(g_bytes_get_data(once, NULL),
                                                 g_bytes_get_size(once), &again, &problem);
  g_assert(status == DQ_OK);
  g_autoptr(GBytes) twice = write_record(&again);
  g_assert(g_bytes_equal(once, twice));
  g_assert(!buffer->burst || buffer->burst->bytes == buffer->frame.size);
  g_assert(!buffer->frame.info || buffer->frame.info->slots <= buffer->frame.size);
  if (buffer->frame.info)
    check_mask(buffer->frame.info);
}

void fuzz_roce(Input *input) {
  try_greeting(input);
  for (DqStatus status = DQ_OK; status == DQ_OK;) {
    g_auto(DqControlRecord) record = {0};
    const char *problem = NULL;
    status = dq_control_record_read(input->at, input->left, &record, &problem);
    g_assert((status == DQ_FAILED) == (problem != NULL));
    if (status != DQ_OK)
      break;
    g_assert_cmpuint(record.length, <=, input->left);
    check_record(&record);
    *input = (Input){input->at + record.length, input->left - record.length};
  }
}
