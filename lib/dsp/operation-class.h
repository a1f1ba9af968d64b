/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What each kind of operation builds on. Its struct begins with a DqOperation. */
#pragma once

#include "dsp/filler.h"
#include "dsp/operation.h"

typedef struct {
  gsize size; /* Of its struct. */
  /* Calls dq_operation_add_hole() for where @hole goes. Without this, holes stay in place. */
  void (*move_hole)(DqOperation *operation, DqSpan hole);
  DqLanes (*move_lanes)(const DqOperation *operation, DqLanes lanes); /* Optional. */
  /* Optional. It is called before @job joins the frames. */
  void (*note)(DqOperation *operation, const DqOperationJob *job);
  /* The first takes one frame. The second takes all that are noted, and queues its work. */
  void (*run_on_cpu)(DqOperation *operation, const guint8 *from, guint8 *to);
  gboolean (*run_on_gpu)(DqOperation *operation, GError **error);
  void (*clear)(DqOperation *operation); /* Optional. */
} DqOperationClass;

struct DqOperation {
  const DqOperationClass *klass;
  DqForm output;
  DqHoleRule hole_rule;
  DqDevice device;
  DqFiller filler; /* If the kind initialises it, the output's holes are filled. */
  DqLaunchFrames frames;
  GArray *holes;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqOperation, dq_operation_free)

/* Its other members are zeros. */
DqOperation *dq_operation_new(const DqOperationClass *klass, const DqForm *output,
                              DqWorkplace workplace, GError **error);

/* Returns FALSE once there are so many that the whole output counts as missing instead. */
gboolean dq_operation_add_hole(DqOperation *operation, DqSpan hole);

/* Whether all inputs that are noted begin at multiples of 16 bytes, as outputs do. */
gboolean dq_operation_is_aligned(const DqOperation *operation);
