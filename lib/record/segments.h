/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The kinds of segment that are files. Each borrows @settings, whose format is not auto, and
 * @report, and takes what is in @target.
 *
 * An existing file is not replaced until there is something to write. */
#pragma once

#include "record/output.h"

/* Raw, .npy or SigMF, with the index. After a failure the file ends with a whole frame. */
DqSegment *dq_frame_file_open(DqTarget *target, const DqRecordSettings *settings, DqReport *report,
                              GError **error);
/* pcap or pcapng. After a failure the file ends with a whole packet. */
DqSegment *dq_capture_file_open(DqTarget *target, const DqRecordSettings *settings,
                                DqReport *report, GError **error);
/* A file for each packet. It borrows @series too. */
DqSegment *dq_packet_files_open(DqSeries *series, const DqRecordSettings *settings,
                                DqReport *report, GError **error);
