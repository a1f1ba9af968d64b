/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/connection-manager.h"

#include "base/big-endian.h"
#include "base/log.h"

#define MAGIC 0x47445152 /* GDQR */
#define RETRY (100 * DQ_MILLISECOND)
/* A client that stops half way keeps others out for this long. */
#define ACCEPT_TIMEOUT (10 * DQ_SECOND)

/* These numbers are on the wire. */
enum { ADMITTED, BUSY, NOT_ALLOWED, OTHER_WIRE, OTHER_VERSION, SAME_SIDE, REFUSALS };

static const char *const refusals[REFUSALS] = {
    [BUSY] = "the server has another peer",
    [NOT_ALLOWED] = "the server's allow-peer does not list the client's address",
    [OTHER_WIRE] =
        ("only one end speaks this project's protocol; for other programs set wire=plain, "
         "and give two of this project's elements the same wire"),
    [OTHER_VERSION] = "the ends speak different versions of the protocol; update the older one",
    [SAME_SIDE] = "both ends send, or both receive; connect a sink to a source",
};

static void write_greeting(const DqGreeting *greeting, guint8 *at) {
  dq_put(&at, 4, MAGIC);
  dq_put(&at, 1, DQ_PROTOCOL_VERSION);
  dq_put(&at, 1, greeting->sends);
  dq_put(&at, 1, greeting->mode);
  dq_put(&at, 1, greeting->refusal);
  dq_put(&at, 4, greeting->page_count);
  dq_put(&at, 8, greeting->frame_size);
}

static DqGreeting read_greeting(const guint8 *at) {
  DqGreeting greeting = {0};
  if (dq_get(&at, 4) != MAGIC)
    return greeting;
  greeting.version = dq_get(&at, 1);
  greeting.sends = dq_get(&at, 1) != 0;
  greeting.mode = dq_get(&at, 1);
  greeting.refusal = dq_get(&at, 1);
  greeting.page_count = dq_get(&at, 4);
  greeting.frame_size = dq_get(&at, 8);
  return greeting;
}

static guint find_refusal(const DqGreeting *own, const DqGreeting *peer) {
  if (!own->version || !peer->version)
    return own->version == peer->version ? ADMITTED : OTHER_WIRE;
  if (peer->version != own->version ||
      (peer->sends && (peer->mode < DQ_MODE_SEND || peer->mode > DQ_MODE_POST)))
    return OTHER_VERSION;
  return peer->sends == own->sends ? SAME_SIDE : ADMITTED;
}

gboolean dq_connection_manager_init(DqConnectionManager *self, const DqRdmaSettings *settings,
                                    gboolean sends, DqReport *report, GError **error) {
  const DqLinkSettings *link = &settings->link;
  const gboolean posts = sends && settings->mode == DQ_MODE_POST;
  DqRdmaRoute route;
  *self = (DqConnectionManager){
      .own = {settings->wire == DQ_WIRE_FRAMED ? DQ_PROTOCOL_VERSION : 0, sends,
              sends ? settings->mode : 0, .page_count = posts ? settings->page_count : 0,
              posts ? settings->frame_size : 0},
      .is_server = link->role ? link->role == DQ_ROLE_SERVER : !sends,
      .link = link,
      .report = report,
      .allowed = dq_peers_parse(link, error),
      .why = "nothing answers",
  };
  self->deadline = self->is_server ? DQ_NEVER : 0;
  if (!self->allowed || !dq_route_init(&route, link, self->is_server, error))
    return FALSE;
  if (self->is_server && (link->mtu || dq_text_is_set(link->local_address)))
    dq_report_notice(report, DQ_NOTICE_INFO, "%s has no effect on a server: set it on the client.",
                     link->mtu ? "mtu" : "local-address");
  const DqAddress remote = dq_endpoint_address(&route.remote);
  if (!self->is_server && !dq_peers_allow(self->allowed, &remote))
    return dq_refuse(error, "allow-peer=%s does not list the host of %s.", link->allow_peer,
                     link->uri);
  const DqRdmaDriver *driver = dq_rdma_driver(link, error);
  self->connector = driver ? driver->new_connector(&route, error) : NULL;
  return self->connector != NULL;
}

void dq_connection_manager_clear(DqConnectionManager *self) {
  if (self->connector)
    self->connector->free(g_steal_pointer(&self->connector));
  g_clear_pointer(&self->allowed, g_array_unref);
}

void dq_connection_manager_hang_up(DqConnectionManager *self) {
  self->connector->hang_up(self->connector);
  self->state = DQ_CM_STATE_IDLE;
  self->deadline = self->is_server ? DQ_NEVER : MIN(dq_now() + RETRY, self->connect_deadline);
}

static gboolean admit(DqConnectionManager *self, const DqCmDetails *details) {
  const DqGreeting peer = read_greeting(details->greeting);
  DqGreeting answer = {.refusal = dq_peers_allow(self->allowed, &details->peer)
                                      ? find_refusal(&self->own, &peer)
                                      : NOT_ALLOWED};
  guint8 bytes[DQ_GREETING_SIZE];
  if (!answer.refusal && self->state == DQ_CM_STATE_IDLE) {
    self->peer = peer;
    return TRUE;
  }
  answer.refusal = answer.refusal ? answer.refusal : BUSY;
  write_greeting(&answer, bytes);
  self->connector->refuse(self->connector, bytes);
  dq_report_loss(self->report, DQ_RDMA_REFUSED, 1, "%s refused a connection from %s: %s.",
                 self->link->uri, dq_address_text(&details->peer).text, refusals[answer.refusal]);
  return FALSE;
}

static DqCmEvent fail(DqConnectionManager *self, guint refusal, GError **error) {
  g_set_error(error, DQ_ERROR, refusal == NOT_ALLOWED ? DQ_ERROR_DENIED : DQ_ERROR_SETTINGS,
              "The connection to %s was refused: %s.", self->link->uri,
              refusals[refusal < REFUSALS ? refusal : OTHER_VERSION]);
  return DQ_CM_FAILED;
}

static DqCmEvent on_connected(DqConnectionManager *self, const DqCmDetails *details,
                              GError **error) {
  if (!self->is_server)
    self->peer = read_greeting(details->greeting);
  const guint refusal = find_refusal(&self->own, &self->peer);
  dq_log_info(self->report, "Connected to %s as the %s", dq_address_text(&self->address).text,
              self->is_server ? "server" : "client");
  self->state = DQ_CM_STATE_UP;
  self->deadline = self->connect_deadline = DQ_NEVER;
  return refusal ? fail(self, refusal, error) : DQ_CM_UP;
}

static DqCmEvent take_cm_event(DqConnectionManager *self, DqQueuePair **qp, GError **error) {
  DqCmDetails details;
  DqCmEvent event;
  do
    event = self->connector->next(self->connector, &details, error);
  while (event == DQ_CM_REQUEST && !admit(self, &details));
  if (event == DQ_CM_REQUEST || event == DQ_CM_ROUTED) {
    self->address = details.peer;
    self->state = DQ_CM_STATE_OPENED;
    *qp = self->connector->open(self->connector, error);
    return *qp ? DQ_CM_ROUTED : DQ_CM_FAILED;
  }
  if (event == DQ_CM_UNANSWERED && !self->is_server) {
    const guint refusal = read_greeting(details.greeting).refusal;
    self->why = refusal == BUSY ? refusals[BUSY] : details.why;
    dq_log_debug(self->report, "Connecting failed: %s", self->why);
    return refusal > BUSY ? fail(self, refusal, error) : event;
  }
  return event == DQ_CM_UP ? on_connected(self, &details, error) : event;
}

static DqCmEvent handle_deadline(DqConnectionManager *self, GError **error) {
  const guint timeout = self->link->connect_timeout_ms;
  const gint64 now = dq_now();
  if (self->is_server)
    return DQ_CM_UNANSWERED;
  if (!self->connect_deadline)
    self->connect_deadline = timeout ? now + timeout * DQ_MILLISECOND : DQ_NEVER;
  if (now >= self->connect_deadline) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "Cannot connect to %s within %u ms: %s. Start the server, or raise "
                "connect-timeout-ms.",
                self->link->uri, timeout, self->why);
    return DQ_CM_FAILED;
  }
  self->state = DQ_CM_STATE_ROUTING;
  self->deadline = self->connect_deadline;
  return self->connector->start_connecting(self->connector, error) ? DQ_CM_NONE : DQ_CM_FAILED;
}

DqCmEvent dq_connection_manager_next(DqConnectionManager *self, DqQueuePair **qp, GError **error) {
  if (self->state == DQ_CM_STATE_OPENED) {
    guint8 greeting[DQ_GREETING_SIZE];
    write_greeting(&self->own, greeting);
    self->state = DQ_CM_STATE_CONNECTING;
    self->deadline = self->is_server ? dq_now() + ACCEPT_TIMEOUT : self->connect_deadline;
    if (!self->connector->proceed(self->connector, self->own.version ? greeting : NULL))
      return DQ_CM_UNANSWERED;
  }
  const DqCmEvent event = take_cm_event(self, qp, error);
  return event == DQ_CM_NONE && dq_now() >= self->deadline ? handle_deadline(self, error) : event;
}
