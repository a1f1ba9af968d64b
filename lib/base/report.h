/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a component tells its user: counters, the paths in use, and notices.
 *
 * The working thread counts without a lock and publishes once a burst, so a reader on any thread
 * sees counters that add up. */
#pragma once

#include <glib.h>

#define DQ_MAX_COUNTERS 24
#define DQ_MAX_LABELS 12
#define DQ_MAX_LANE_LOSSES 1024

typedef enum { DQ_NOTICE_INFO, DQ_NOTICE_WARNING } DqNoticeLevel;
typedef void (*DqNoticeFunc)(DqNoticeLevel level, const char *text, gpointer user_data);

typedef struct {
  guint64 counters[DQ_MAX_COUNTERS];
  struct {
    const char *key, *value;
  } labels[DQ_MAX_LABELS];
} DqSnapshot;

/* The packets that one lane has lost. */
typedef struct {
  guint lane;
  char *name;
  guint64 lost;
} DqLaneLoss;

typedef struct {
  const char *const *names; /* Of the counters, NULL-terminated. */
  DqNoticeFunc notice;
  gpointer user_data;
  gboolean is_element;                  /* @user_data is the element that the debug log names. */
  guint64 unpublished[DQ_MAX_COUNTERS]; /* The working thread's own, like @warned. */
  guint32 warned;

  GMutex lock;
  DqSnapshot published;
  GTree *lane_losses; /* Of DqLaneLoss, by lane. NULL until a lane has lost something. */
} DqReport;

void dq_report_init(DqReport *report, const char *const *names, DqNoticeFunc notice,
                    gpointer user_data);
void dq_report_clear(DqReport *report);

/* On the working thread. */
void dq_report_reset(DqReport *report);
void dq_report_publish(DqReport *report);

static inline void dq_report_add(DqReport *report, guint counter, guint64 amount) {
  report->unpublished[counter] += amount;
}

/* Returns TRUE only the first time for each @counter, so that its warning is given once. */
static inline gboolean dq_report_first(DqReport *report, guint counter) {
  gboolean first = !(report->warned & (1U << counter));
  report->warned |= 1U << counter;
  return first;
}

/* Counts a loss, and warns about the first of its kind. */
#define dq_report_loss(report, counter, amount, ...)                                               \
  do {                                                                                             \
    dq_report_add(report, counter, amount);                                                        \
    if (G_UNLIKELY(dq_report_first(report, counter)))                                              \
      dq_report_notice(report, DQ_NOTICE_WARNING, __VA_ARGS__);                                    \
  } while (0)

/* On any thread. @key and @value are static strings. */
void dq_report_set(DqReport *report, guint counter, guint64 value);
void dq_report_label(DqReport *report, const char *key, const char *value);
void dq_report_notice(DqReport *report, DqNoticeLevel level, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* A DqNoticeFunc that passes notices on to another @report. */
void dq_report_forward(DqNoticeLevel level, const char *text, gpointer report);
DqSnapshot dq_report_read(DqReport *report);

/* Adds @lost, modulo 2^64. It takes @name, which is needed only the first time for a @lane: without
 * it that call adds nothing, and returns FALSE. */
gboolean dq_report_add_lane_loss(DqReport *report, guint lane, char *name, guint64 lost);
/* Calls @visit, under the lock, for the first DQ_MAX_LANE_LOSSES lanes that have lost packets. */
void dq_report_visit_lane_losses(DqReport *report,
                                 void (*visit)(const DqLaneLoss *loss, gpointer data),
                                 gpointer data);

/* A notice runs the application's code, which may read counters or change rules. So a block that
 * can give notices while it holds a lock that those need begins with this, before it takes the
 * lock. This thread's notices then wait for the end of the outermost such block. */
#define DQ_DEFER_NOTICES()                                                                         \
  G_GNUC_UNUSED __attribute__((cleanup(dq_notices_resume))) const guint deferrals =                \
      dq_notices_defer()
guint dq_notices_defer(void);
void dq_notices_resume(const guint *outer_deferrals);

/* For a DqNoticeFunc that runs the application's code. Calls @post now, or once this thread no
 * longer defers notices. By then the report may be gone, so @notice must own what it needs. */
void dq_notices_post(void (*post)(gpointer notice), gpointer notice);
