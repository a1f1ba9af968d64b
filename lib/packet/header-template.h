/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The headers that precede each payload. They are prepared once, and completed for each packet. */
#pragma once

#include "packet/parse.h"

#define DQ_MAC_SIZE 6
#define DQ_MAX_HEADERS 160

typedef struct {
  guint8 source_mac[DQ_MAC_SIZE], destination_mac[DQ_MAC_SIZE];
  DqAddress source, destination;
  guint16 source_port, destination_port;
} DqRoute;

typedef struct {
  DqRoute inner, outer;  /* The outer one only for a tunnel. */
  guint16 ethertype;     /* 0: IP and UDP. */
  guint16 tag_type, tag; /* A VLAN tag on the outermost frame, if @tag_type. */
  DqTunnelKind tunnel;
  guint32 tunnel_id;
  gboolean has_key; /* For GRE. */
  guint8 ttl;
} DqHeaderTemplatePlan;

typedef struct {
  guint8 bytes[DQ_MAX_HEADERS];
  guint size;
  guint link_size; /* Of the outermost Ethernet header. */
  /* Offsets, or 0 for what is not there. */
  guint ip, udp, outer_ip, outer_udp;
} DqHeaderTemplate;

void dq_header_template_init(DqHeaderTemplate *header_template, const DqHeaderTemplatePlan *plan);

/* Writes the headers for @size bytes of @payload to @head. If @payload is NULL, the UDP checksum is
 * left for a NIC to complete, which works only without a tunnel. */
void dq_header_template_write(const DqHeaderTemplate *header_template, guint8 *head,
                              const guint8 *payload, guint size);

/* Whether @address is a group's or the broadcast address, and if so its MAC address. */
gboolean dq_address_to_group_mac(const DqAddress *address, guint8 mac[DQ_MAC_SIZE]);

#define DQ_MAX_REPORT 128
/* Writes a frame of IGMPv3 or MLDv2 that joins @group, for @source alone if that is not NULL, and
 * returns its size. */
guint dq_membership_write(guint8 frame[DQ_MAX_REPORT], const guint8 mac[DQ_MAC_SIZE], guint vlan,
                          const DqAddress *group, const DqAddress *source);
