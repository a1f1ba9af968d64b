/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Packets as the bytes of a pcap or pcapng file, on Ethernet. */
#pragma once

#include "formats/record.h"
#include "packet/header-template.h"

/* Start with only @format. */
typedef struct {
  DqRecordingFormat format;
  gboolean in_microseconds;         /* As the file that is appended to. */
  DqHeaderTemplate header_template; /* For the last packet that came without headers. */
  DqEnds ends;
} DqPcap;

/* What a file or a section begins with. Only pcapng has a place for @description. */
void dq_pcap_add_header(const DqPcap *pcap, GByteArray *to, const char *description);
gboolean dq_pcap_add_packets(DqPcap *pcap, GByteArray *to, const DqRecord *record, GError **error);
/* The bytes that a packet takes. */
gsize dq_pcap_measure(DqRecordingFormat format, const DqBurst *burst, guint index);

/* Appends a packet with its own headers, or with ones made for it. */
gboolean dq_pcap_add_frame(DqPcap *pcap, GByteArray *to, const DqBurst *burst, guint index,
                           GError **error);

/* The length of a file's whole records, or FALSE if it cannot be appended to. */
gboolean dq_pcap_continue(DqPcap *pcap, const guint8 *file, gsize size, gsize *whole);
/* Where pcap's header says how long a packet can be, which must be at least this. */
#define DQ_PCAP_SNAP_LENGTH_AT 16
#define DQ_PCAP_SNAP_LENGTH 262144
