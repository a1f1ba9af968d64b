/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The sink's side of the poster. */
#pragma once

#include "daqiri/rdma.h"
#include "rdma/post/poster.h"

/* Lent. */
DqPoster *gst_daqiri_poster_core(GstDaqiriRdmaPoster *poster);
