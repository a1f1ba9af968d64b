/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Frames as DLPack's tensors. */
#pragma once

#include "data/bytes.h"
#include "data/type.h"

/* A DLManagedTensor that holds @bytes' owner. On a GPU, the CUstream @queue waits for them. */
gpointer dq_tensor_export(const DqBytes *bytes, const DqFrameType *type, gpointer queue,
                          GError **error);
