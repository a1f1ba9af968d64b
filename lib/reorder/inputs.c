/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "reorder/inputs.h"

#include "base/clock.h"

/* An input has stopped once the others have opened so many frames without it, for so long. */
#define FRAMES_BEHIND 2
#define TIME_BEHIND DQ_SECOND
/* Packets that seem to have waited longer than this have the times of another clock. */
#define LONGEST_WAIT (10 * DQ_SECOND)
/* Two clocks differ in their rates by less than one part in so many. */
#define CREEP 5000

static void free_input(gpointer data) {
  DqReorderInput *input = data;
  g_array_unref(input->queue);
  g_array_unref(input->contexts);
  g_free(input);
}

GPtrArray *dq_inputs_new(void) {
  return g_ptr_array_new_with_free_func(free_input);
}

DqReorderInput *dq_inputs_find(const GPtrArray *inputs, guint number) {
  for (guint i = 0; i < inputs->len; i++)
    if (((DqReorderInput *)inputs->pdata[i])->number == number)
      return inputs->pdata[i];
  return NULL;
}

DqReorderInput *dq_inputs_add(GPtrArray *inputs, guint number) {
  DqReorderInput *input = g_new(DqReorderInput, 1);
  guint index = 0;
  *input = (DqReorderInput){.number = number,
                            .queue = dq_held_array_new(),
                            .contexts = g_array_new(FALSE, FALSE, sizeof(DqAnnouncement))};
  while (index < inputs->len && ((DqReorderInput *)inputs->pdata[index])->number < number)
    index++;
  g_ptr_array_insert(inputs, (int)index, input);
  return input;
}

/* A NIC's clock and a capture's may be off by any time. The burst that waited least tells by how
 * much, and the estimate may creep as a clock does. */
void dq_input_measure_clock(DqReorderInput *input, const DqBurst *burst) {
  const gint64 now = dq_wall_time(), offset = now - burst->packets[burst->count - 1].time;
  if (input->can_wait || (!burst->hardware_time && ABS(offset) < LONGEST_WAIT))
    input->clock_offset = 0;
  else
    input->clock_offset = input->measured
                              ? MIN(offset, input->clock_offset + (now - input->measured) / CREEP)
                              : offset;
  input->measured = now;
}

void dq_input_name(DqReorderInput *input, const char *has_done, DqReport *report) {
  if (!input->is_named)
    dq_report_notice(
        report, DQ_NOTICE_WARNING,
        "Input %u %s, so the other inputs go on without it. Check its source and its sender.",
        input->number, has_done);
  input->is_named = TRUE;
}

void dq_inputs_watch(const GPtrArray *inputs, guint64 opened_frames, gint64 now, DqReport *report) {
  for (guint i = 0; inputs->len > 1 && i < inputs->len; i++) {
    DqReorderInput *input = inputs->pdata[i];
    if (opened_frames - input->opened_frames < FRAMES_BEHIND || input->head < input->queue->len)
      continue;
    input->behind_since = input->behind_since ? input->behind_since : now;
    /* Live inputs that are stopped together do not end at the same moment. */
    if (now - input->behind_since >= TIME_BEHIND || (input->has_ended && input->can_wait))
      dq_input_name(input,
                    input->has_ended            ? "has ended early"
                    : input->unmatched.has_data ? "has fallen silent"
                                                : "has given no data",
                    report);
  }
}
