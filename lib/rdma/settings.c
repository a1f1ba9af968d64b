/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/settings.h"

#include "base/text.h"

#define SHARED_COUNTERS                                                                            \
  "buffers", "bytes", "packets", "copied", "disconnects", "refused", "registrations",              \
      "dropped-disconnect"

const char *const dq_rdma_sink_counters[] = {SHARED_COUNTERS, "requests", "batches", NULL};
const char *const dq_rdma_source_counters[] = {
    SHARED_COUNTERS,
    "incomplete-frames",
    "lost-frames",
    "resyncs",
    "dropped-kernel",
    "dropped-nic",
    "dropped-malformed",
    "dropped-checksum",
    "dropped-foreign",
    "dropped-late",
    NULL,
};

const char *dq_wire_name(DqRdmaWire wire) {
  static const char *const names[] = {"auto", "framed", "plain", "fpga"};
  return names[wire];
}

const char *dq_mode_name(DqMode mode) {
  static const char *const names[] = {NULL, "send", "write", "read", "post"};
  return names[mode];
}

static gboolean check_mtu(const DqLinkSettings *link, GError **error) {
  const guint mtu = link->mtu;
  return !mtu || (mtu >= 256 && mtu <= 4096 && (mtu & (mtu - 1)) == 0) ||
         dq_refuse(error, "mtu=%u is no RoCE MTU. Give 256, 512, 1024, 2048 or 4096.", mtu);
}

static gboolean check_wire(const DqRdmaSettings *settings, GError **error) {
  if (!dq_rdma_uses_device(settings) && settings->wire != DQ_WIRE_FPGA)
    return dq_refuse(error, "wire=%s needs a reliable connection, and %s has none. Use roce://.",
                     dq_wire_name(settings->wire), settings->link.uri);
  if (settings->wire == DQ_WIRE_PLAIN && settings->mode > DQ_MODE_WRITE)
    return dq_refuse(error, "mode=%s needs a handshake, and wire=plain has none. Set mode=send.",
                     dq_mode_name(settings->mode));
  if (settings->wire == DQ_WIRE_FPGA &&
      (settings->mode == DQ_MODE_SEND || settings->mode == DQ_MODE_READ))
    return dq_refuse(error, "wire=fpga only writes. Leave mode=%s out.",
                     dq_mode_name(settings->mode));
  return settings->mode != DQ_MODE_POST || !settings->link.reconnect ||
         dq_refuse(error, "mode=post cannot reconnect, because the peer's memory would be new. "
                          "Leave reconnect out.");
}

gboolean dq_rdma_settle(DqRdmaSettings *settings, GError **error) {
  const char *uri = settings->link.uri;
  if (!dq_text_is_set(uri))
    return dq_refuse(error, "There is no address. Set uri=roce://HOST:PORT.");
  if (!g_regex_match_simple(settings->mode ? "^(roce|udp):" : "^(roce|udp|xdp|dpdk|verbs|file):",
                            uri, G_REGEX_RAW | G_REGEX_CASELESS, 0))
    return dq_refuse(
        error,
        "Cannot use uri=%s. Write roce://HOST:PORT, or udp://HOST:PORT where there is no RDMA "
        "device.%s",
        uri, settings->mode ? "" : " wire=fpga also takes xdp://, dpdk://, verbs:// or a capture.");
  if (settings->mode == DQ_MODE_READ)
    settings->rate = 0;
  if (settings->wire == DQ_WIRE_AUTO)
    settings->wire = dq_rdma_uses_device(settings) ? DQ_WIRE_FRAMED : DQ_WIRE_FPGA;
  return check_wire(settings, error) && check_mtu(&settings->link, error) &&
         (settings->rate == 0 || dq_check_real("rate", settings->rate, 1, 1e15, error));
}
