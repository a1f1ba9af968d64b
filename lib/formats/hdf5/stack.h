/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The dataset whose first axis counts the frames. */
#pragma once

#include "formats/hdf5/library.h"

#define DQ_BITSHUFFLE_FILTER 32008
/* Its parameters, and the codec that stands for LZ4. */
enum {
  DQ_BITSHUFFLE_MAJOR_VERSION,
  DQ_BITSHUFFLE_MINOR_VERSION,
  DQ_BITSHUFFLE_ELEMENT_SIZE,
  DQ_BITSHUFFLE_BLOCK_SIZE,
  DQ_BITSHUFFLE_CODEC,
  DQ_BITSHUFFLE_PARAMETERS
};
#define DQ_BITSHUFFLE_LZ4 2

/* Makes /entry/data, with an empty stack for frames of that @type. */
void dq_stack_create(hid_t entry, const DqFrameType *type, gboolean is_compressed);
/* The same with a virtual stack that has the shape of @space, and the mappings of @settings. */
void dq_stack_create_virtual(hid_t entry, const DqFrameType *type, hid_t space, hid_t settings);
/* The shape of so many @frames. */
hid_t dq_stack_space_new(const DqFrameType *type, hsize_t frames, hsize_t most_frames);

/* The type of a frame of any dataset. FALSE if it holds no frames of numbers. */
gboolean dq_stack_read_type(hid_t stack, DqFrameType *type);
gboolean dq_stack_holds(hid_t stack, const DqFrameType *type);
