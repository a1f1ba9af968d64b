/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* All of gst-daqiri's application interface. docs/reference/applications.md introduces it. */
#pragma once

#include "burst.h"
#include "frame-writing.h"
#include "frame.h"
#include "pipeline.h"
#include "pool.h"
#include "rdma.h"
#include "transform.h"
