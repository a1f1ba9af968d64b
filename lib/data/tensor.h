/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames as DLPack's tensors, and tensors as frames. */
#pragma once

#include "data/frame.h"

/* A DLManagedTensor that shares the frame. On a GPU, the CUstream @queue waits for its fence. */
gpointer dq_tensor_export(const DqFrame *frame, gpointer queue, GError **error);

/* Gives the empty @frame the type and the memory of a DLManagedTensor, which it takes even if it
 * fails. A tensor on the host whose samples do not lie in order is copied, and @was_strided says
 * so. */
gboolean dq_tensor_import(gpointer tensor, DqFrame *frame, gboolean *was_strided, GError **error);
