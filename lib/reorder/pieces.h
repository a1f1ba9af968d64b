/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Moves of any length, for back ends that take lists of moves of one length. Each is cut into
 * pieces of a few lengths: the usual packet's, and the powers of two. One thread at a time. */
#pragma once

#include "convert/backend.h"

#define DQ_PIECE_LENGTHS 22

typedef struct {
  /* Lengths are multiples of @group input bytes, each of which gives @out_group bytes. */
  guint group, out_group, usual;

  /* The rest is its own, and starts as zeros. */
  GArray *lists[DQ_PIECE_LENGTHS]; /* Of DqMove. */
  guint count;
} DqPieces;

void dq_pieces_clear(DqPieces *pieces);

/* Adds pieces for the start of a move of @size input bytes, and returns how many bytes those have.
 */
guint64 dq_pieces_add(DqPieces *pieces, DqMove move, guint64 size);
/* Gives all pieces to @run, which is the move or the copy of @backend. With NULL it drops them. */
void dq_pieces_flush(DqPieces *pieces, DqBackend *backend,
                     void (*run)(DqBackend *, const DqMove *, guint, guint));
