/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "rdma/roce.h"

#include "base/text.h"
#include "hsb/hsb.h"
#include "net/link.h"
#include "private/properties.h"
#include "rdma/ring.h"
#include "rdma/route.h"

#define AT(member) klass, offset + offsetof(DqRdmaSettings, member)

void add_roce_properties(gpointer klass, guint offset) {
  static const GEnumValue wires[] = {
      {DQ_WIRE_AUTO, "framed for roce://, and otherwise fpga", "auto"},
      {DQ_WIRE_FRAMED, "This project's protocol, with caps, times and masks", "framed"},
      {DQ_WIRE_PLAIN, "Bare messages, for other programs", "plain"},
      {DQ_WIRE_FPGA, "Unreliable writes into a ring of pages", "fpga"},
      {0},
  };
  gst_daqiri_add_string(
      AT(link.uri), "uri", NULL,
      "roce://HOST:PORT. For wire=fpga without an RDMA device, udp://HOST:PORT, or at a source "
      "xdp://INTERFACE, dpdk://DEVICE, verbs://DEVICE or a capture");
  gst_daqiri_add_enum(AT(wire), "wire", "GstRoceaWire", wires, "What the peer speaks");
  add_connection_properties(AT(link));
  gst_daqiri_add_uint(AT(link.mtu), "mtu", 0,
                      "A packet's payload, from 256 to 4096 (0: the path's)");
  gst_daqiri_add_uint64(AT(pool_size), "pool-size", DQ_DEFAULT_POOL_SIZE,
                        "Bytes of memory for buffers; at a source, at least twice the largest");
  gst_daqiri_add_uint(AT(message_size), "message-size", 0,
                      "The largest message of wire=plain (0: 1 MiB at a source, and no limit at a "
                      "sink), or a sink's largest write of wire=fpga (0: one packet)");
  gst_daqiri_add_uint64(AT(frame_size), "frame-size", 0,
                        "wire=fpga and mode=post: the bytes of a frame");
  gst_daqiri_add_uint(AT(page_count), "page-count", 16,
                      "wire=fpga and mode=post: frames in the ring");
  gst_daqiri_add_uint(AT(page_bits), "page-bits", 12,
                      "wire=fpga: the bits of an immediate that name the page, 12 or 8");
  gst_daqiri_add_uint64(AT(base_address), "base-address", 0,
                        "wire=fpga: the address of the first page");
  gst_daqiri_add_uint(AT(qp_number), "qp-number", 2,
                      "wire=fpga: the source's queue pair. An RDMA device chooses it by PAUSED");
  gst_daqiri_add_uint(
      AT(rkey), "rkey", 0,
      "wire=fpga: the key of the source's ring. An RDMA device chooses it by PAUSED");
  gst_daqiri_set_range(klass, "mtu", 0, 4096);
  gst_daqiri_set_range(klass, "pool-size", DQ_MIB, 1024 * DQ_GIB);
  gst_daqiri_set_range(klass, "message-size", 0, DQ_GIB);
  gst_daqiri_set_range(klass, "frame-size", 0, 16 * DQ_GIB);
  gst_daqiri_set_range(klass, "qp-number", 0, 0xFFFFFF);
}

static const char *list_unused(const DqRdmaSettings *settings) {
  const gboolean sends = settings->mode != 0;
#define NO_DEVICE "role reconnect connect-timeout-ms gid-index"
#define ON_ENGINE NO_DEVICE " local-address traffic-class mtu message-size"
  if (!dq_rdma_uses_device(settings))
    return sends                           ? NO_DEVICE " allow-peer"
           : dq_rdma_uses_socket(settings) ? ON_ENGINE
                                           : ON_ENGINE " buffer-size";
  if (settings->wire == DQ_WIRE_FPGA)
    return sends ? "role reconnect connect-timeout-ms allow-peer gso"
                 : "role reconnect connect-timeout-ms local-address traffic-class message-size "
                   "qp-number rkey buffer-size check-icrc poll";
#define NO_RING "page-bits base-address qp-number rkey gso buffer-size check-icrc poll"
  return settings->wire == DQ_WIRE_PLAIN  ? NO_RING " frame-size page-count"
         : settings->mode == DQ_MODE_POST ? NO_RING " message-size"
         : settings->mode == DQ_MODE_READ ? NO_RING " message-size frame-size page-count rate"
                                          : NO_RING " message-size frame-size page-count";
}

gboolean check_roce_properties(DqRdmaSettings settings, GError **error) {
  DqRing ring;
  if (!dq_rdma_settle(&settings, error) || !(settings.mode || dq_rdma_uses_device(&settings)
                                                 ? dq_endpoint_check_uri(settings.link.uri, error)
                                                 : dq_hsb_receive_check(&settings, error)))
    return FALSE;
  g_autoptr(GArray) allowed = dq_peers_parse(&settings.link, error);
  return allowed && ((settings.wire != DQ_WIRE_FPGA && settings.mode != DQ_MODE_POST) ||
                     dq_ring_init(&ring, &settings, error));
}

gboolean settle_roce_properties(GstElement *element, DqRdmaSettings *settings, DqReport *report,
                                GError **error) {
  if (!dq_rdma_settle(settings, error))
    return FALSE;
  const char *wire = dq_wire_name(settings->wire);
  g_autofree char *where = g_strdup_printf("this end of %s with wire=%s", settings->link.uri, wire);
  g_auto(GStrv) unused = dq_text_split(list_unused(settings), " ");
  for (GStrv name = unused; *name; name++)
    report_unused_property(element, *name, where, report);
  if (g_strcmp0(g_uri_peek_scheme(settings->link.uri), "dpdk") != 0)
    report_unused_property(element, "eal-args", where, report);
  dq_report_label(report, "wire", wire);
  if (settings->mode)
    dq_report_label(report, "mode", dq_mode_name(settings->mode));
  return TRUE;
}
