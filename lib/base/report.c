/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/report.h"

#include "base/lock.h"

typedef struct {
  void (*post)(gpointer notice);
  gpointer notice;
} DeferredNotice;

static _Thread_local guint deferrals;
static _Thread_local GQueue deferred_notices;

void dq_report_init(DqReport *report, const char *const *names, DqNoticeFunc notice,
                    gpointer user_data) {
  *report = (DqReport){.names = names, .notice = notice, .user_data = user_data};
  g_mutex_init(&report->lock);
}

void dq_report_clear(DqReport *report) {
  g_clear_pointer(&report->lane_losses, g_tree_unref);
  g_mutex_clear(&report->lock);
}

void dq_report_reset(DqReport *report) {
  DQ_LOCK(&report->lock);
  memset(report->unpublished, 0, sizeof report->unpublished);
  report->warned = 0;
  report->published = (DqSnapshot){0};
  g_clear_pointer(&report->lane_losses, g_tree_unref);
}

void dq_report_publish(DqReport *report) {
  DQ_LOCK(&report->lock);
  for (guint i = 0; i < DQ_MAX_COUNTERS; i++) {
    report->published.counters[i] += report->unpublished[i];
    report->unpublished[i] = 0;
  }
}

void dq_report_set(DqReport *report, guint counter, guint64 value) {
  DQ_LOCK(&report->lock);
  report->published.counters[counter] = value;
}

void dq_report_label(DqReport *report, const char *key, const char *value) {
  DQ_LOCK(&report->lock);
  for (guint i = 0; i < DQ_MAX_LABELS; i++) {
    const char *taken = report->published.labels[i].key;
    if (!taken || g_str_equal(taken, key)) {
      report->published.labels[i].key = key;
      report->published.labels[i].value = value;
      return;
    }
  }
  g_assert_not_reached();
}

void dq_report_notice(DqReport *report, DqNoticeLevel level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  report->notice(level, text, report->user_data);
}

DqSnapshot dq_report_read(DqReport *report) {
  DQ_LOCK(&report->lock);
  return report->published;
}

static gint compare_lanes(gconstpointer a, gconstpointer b, gpointer unused) {
  return (a > b) - (a < b);
}

static void free_lane_loss(gpointer loss) {
  g_free(((DqLaneLoss *)loss)->name);
  g_free(loss);
}

gboolean dq_report_add_lane_loss(DqReport *report, guint lane, char *name, guint64 lost) {
  DQ_LOCK(&report->lock);
  if (!report->lane_losses)
    report->lane_losses = g_tree_new_full(compare_lanes, NULL, NULL, free_lane_loss);
  DqLaneLoss *loss = g_tree_lookup(report->lane_losses, GUINT_TO_POINTER(lane));
  if (name)
    g_tree_insert(report->lane_losses, GUINT_TO_POINTER(lane),
                  g_memdup2(&(DqLaneLoss){.lane = lane, .name = name, .lost = lost}, sizeof *loss));
  else if (loss)
    loss->lost += lost;
  return name || loss;
}

void dq_report_visit_lane_losses(DqReport *report,
                                 void (*visit)(const DqLaneLoss *loss, gpointer data),
                                 gpointer data) {
  DQ_LOCK(&report->lock);
  GTreeNode *node = report->lane_losses ? g_tree_node_first(report->lane_losses) : NULL;
  for (guint count = 0; node && count < DQ_MAX_LANE_LOSSES; node = g_tree_node_next(node)) {
    const DqLaneLoss *loss = g_tree_node_value(node);
    count += loss->lost > 0;
    if (loss->lost)
      visit(loss, data);
  }
}

void dq_report_forward(DqNoticeLevel level, const char *text, gpointer report) {
  dq_report_notice(report, level, "%s", text);
}

guint dq_notices_defer(void) {
  return deferrals++;
}

void dq_notices_resume(const guint *outer_deferrals) {
  deferrals = *outer_deferrals;
  while (deferrals == 0 && deferred_notices.length) {
    g_autofree DeferredNotice *next = g_queue_pop_head(&deferred_notices);
    next->post(next->notice);
  }
}

void dq_notices_post(void (*post)(gpointer notice), gpointer notice) {
  const DeferredNotice deferred = {.post = post, .notice = notice};
  if (deferrals)
    g_queue_push_tail(&deferred_notices, g_memdup2(&deferred, sizeof deferred));
  else
    post(notice);
}
