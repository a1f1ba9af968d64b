/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The user's metadata as NeXus groups and fields. */
#pragma once

#include "formats/hdf5/library.h"
#include "formats/units.h"

/* Writes all of @metadata below @entry, but for the sample's rotation. */
gboolean dq_nexus_add_fields(hid_t entry, const DqMetadata *metadata, GError **error);
