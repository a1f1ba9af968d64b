/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/history.h"

#include "record/record-copy.h"

typedef struct {
  DqRecord record; /* It owns all that it points to. */
  gsize cost;
} Entry;

struct DqHistory {
  const DqRecordSettings *settings;
  DqReport *report;
  GQueue entries;
  guint64 cost;
  DqRecordCopier copier;
};

DqHistory *dq_history_new(const DqRecordSettings *settings, DqReport *report) {
  DqHistory *self = g_new(DqHistory, 1);
  *self = (DqHistory){settings, report};
  return self;
}

void dq_history_free(DqHistory *self) {
  dq_record_copier_clear(&self->copier);
  while (dq_history_peek(self))
    dq_history_drop(self);
  g_free(self);
}

const DqRecord *dq_history_peek(DqHistory *self) {
  return g_queue_peek_head(&self->entries);
}

void dq_history_drop(DqHistory *self) {
  g_autofree Entry *entry = g_queue_pop_head(&self->entries);
  self->cost -= entry->cost;
  dq_record_release(&entry->record);
}

/* Makes room for @cost bytes at @time. */
static void forget(DqHistory *self, gint64 time, gsize cost) {
  const DqRecordSettings *settings = self->settings;
  for (const DqRecord *oldest; (oldest = dq_history_peek(self)); dq_history_drop(self)) {
    const DqRecord *next = g_queue_peek_nth(&self->entries, 1);
    /* The oldest is needed until the next alone reaches back far enough. */
    const gint64 span = time - (next ? next->time : time);
    if (ABS(span) < settings->pre_trigger_ms * DQ_MILLISECOND) {
      if (self->cost + cost <= settings->pre_trigger_size)
        return;
      if (dq_report_first(self->report, DQ_RECORD_SKIPPED))
        dq_report_notice(self->report, DQ_NOTICE_WARNING,
                         "pre-trigger-size=%lu holds only %ld ms of pre-trigger-ms=%u. Raise it.",
                         settings->pre_trigger_size, (time - oldest->time) / DQ_MILLISECOND,
                         settings->pre_trigger_ms);
    }
    dq_report_add(self->report, DQ_RECORD_SKIPPED, 1);
  }
}

gboolean dq_history_add(DqHistory *self, const DqRecord *record, GError **error) {
  Entry entry = {.cost = dq_record_cost(record)};
  forget(self, record->time, entry.cost);
  if (!dq_record_copy(&self->copier, record, &entry.record, error))
    return FALSE;
  self->cost += entry.cost;
  g_queue_push_tail(&self->entries, g_memdup2(&entry, sizeof entry));
  return TRUE;
}
