/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading a virtual stack from its sources, so that a DqDecoder can decompress their chunks. All
 * calls need an open session. */
#pragma once

#include "formats/hdf5/library.h"

typedef struct DqVirtual DqVirtual;

/* It borrows @stack, which may be any dataset whose frames have a DqFrameType. It fails if the file
 * of a source is absent. */
DqVirtual *dq_virtual_new(hid_t stack, GError **error);
void dq_virtual_free(DqVirtual *virtual);

/* FALSE if frame @number is left to the library. That is so if the stack is not virtual, or if it
 * does not take a regular part of one frame of each source. */
gboolean dq_virtual_read(DqVirtual *virtual, DqSession *session, hsize_t number, guint8 *to);
