/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reading the frames of a dataset, which are the entries of its first axis.
 *
 * libhdf5 has one table of filters for the whole process, and a filter of ours in it would keep
 * other users from loading their own. So chunks of bitshuffle and LZ4 are read as they are stored,
 * and decompressed here. All calls need an open session, which gets their failures. */
#pragma once

#include "formats/hdf5/library.h"

/* A stack that has several frames in each chunk keeps up to so many bytes of them. */
#define DQ_CHUNK_CACHE (256 * DQ_MIB)

typedef struct DqDecoder DqDecoder;

/* It takes @dataset. */
DqDecoder *dq_decoder_new(hid_t dataset);
void dq_decoder_free(DqDecoder *decoder);

/* Gives frame @number in the dataset's own type. */
void dq_decoder_read(DqDecoder *decoder, DqSession *session, hsize_t number, guint8 *to);
