/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Recording to files. These functions borrow @settings and @report, and take what is in @target. An
 * existing file is not replaced until there is something to write. */
#pragma once

#include "record/output.h"

/* The destination that is a folder. Its segments are of the three kinds below. */
DqDestination *dq_folder_new(const DqRecordSettings *settings, DqReport *report, GError **error);

/* A file of frames or bytes, with its index. After a failure it ends with a whole frame. */
DqSegment *dq_frame_file_open(DqTarget *target, const DqRecordSettings *settings, DqReport *report,
                              GError **error);
/* A file of packets. After a failure it ends with a whole packet. */
DqSegment *dq_capture_file_open(DqTarget *target, const DqRecordSettings *settings,
                                DqReport *report, GError **error);
/* A file for each packet. It borrows @series too. */
DqSegment *dq_packet_files_open(DqSeries *series, const DqRecordSettings *settings,
                                DqReport *report, GError **error);
