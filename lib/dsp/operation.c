/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dsp/operation-class.h"

#define MOST_HOLES (1 << 22)

DqOperation *dq_operation_new(const DqOperationClass *klass, const DqForm *output,
                              DqWorkplace workplace, GError **error) {
  g_autoptr(DqOperation) self = g_malloc0(klass->size);
  self->klass = klass;
  self->output = *output;
  self->hole_rule = klass->move_hole ? DQ_HOLES_MOVE : DQ_HOLES_STAY;
  self->holes = g_array_new(FALSE, FALSE, sizeof(DqSpan));
  return dq_device_open(&self->device, workplace, error) ? g_steal_pointer(&self) : NULL;
}

void dq_operation_free(DqOperation *self) {
  dq_device_close(&self->device);
  if (self->klass->clear)
    self->klass->clear(self);
  dq_filler_clear(&self->filler);
  g_array_unref(self->holes);
  g_free(self);
}

const DqForm *dq_operation_output(const DqOperation *self) {
  return &self->output;
}

DqHoleRule dq_operation_hole_rule(const DqOperation *self) {
  return self->hole_rule;
}

DqLanes dq_operation_move_lanes(const DqOperation *self, DqLanes lanes) {
  return self->klass->move_lanes ? self->klass->move_lanes(self, lanes) : (DqLanes){0};
}

gboolean dq_operation_add_hole(DqOperation *self, DqSpan hole) {
  DqSpan *last =
      self->holes->len ? &g_array_index(self->holes, DqSpan, self->holes->len - 1) : NULL;
  if (last && last->first + last->count == hole.first)
    last->count += hole.count;
  else if (self->holes->len < MOST_HOLES)
    g_array_append_val(self->holes, hole);
  return self->holes->len < MOST_HOLES;
}

static void find_holes(DqOperation *self, const DqOperationJob *job) {
  g_array_set_size(self->holes, 0);
  if (self->hole_rule == DQ_HOLES_STAY) {
    g_array_append_vals(self->holes, job->holes, job->n_holes);
    return;
  }
  for (gsize i = 0; i < job->n_holes && self->holes->len < MOST_HOLES; i++)
    self->klass->move_hole(self, job->holes[i]);
  if (self->holes->len < MOST_HOLES)
    return;
  g_array_set_size(self->holes, 0);
  dq_operation_add_hole(self, (DqSpan){.count = dq_form_samples(&self->output)});
}

const GArray *dq_operation_add(DqOperation *self, const DqOperationJob *job, GError **error) {
  DqLaunchFrames *frames = &self->frames;
  if (frames->count == DQ_LAUNCH_FRAMES && !dq_operation_launch(self, error))
    return NULL;
  find_holes(self, job);
  for (guint i = 0; self->filler.ranges && i < self->holes->len; i++)
    dq_filler_note(&self->filler, job->to, g_array_index(self->holes, DqSpan, i));
  if (self->klass->note)
    self->klass->note(self, job);
  frames->from[frames->count] = job->from;
  frames->to[frames->count++] = job->to;
  return self->device.gpu || dq_operation_launch(self, error) ? self->holes : NULL;
}

gboolean dq_operation_launch(DqOperation *self, GError **error) {
  if (!self->frames.count)
    return TRUE;
  if (!self->device.gpu)
    self->klass->run_on_cpu(self, *self->frames.from, *self->frames.to);
  const gboolean is_queued = !self->device.gpu || self->klass->run_on_gpu(self, error);
  self->frames.count = 0;
  if (self->filler.ranges)
    dq_filler_run(&self->filler);
  return is_queued && dq_device_check(&self->device, error);
}

gboolean dq_operation_is_aligned(const DqOperation *self) {
  guintptr addresses = 0;
  for (guint i = 0; i < self->frames.count; i++)
    addresses |= (guintptr)self->frames.from[i];
  return addresses % 16 == 0;
}
