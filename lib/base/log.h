/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The debug log. The core knows no GStreamer, so it writes through a hook, which gives each message
 * to the debug category of the element that it is about.
 *
 * The log explains decisions to a developer. What a user must know is a notice (base/report.h).
 * Nothing is logged for each packet. */
#pragma once

#include "base/report.h"

/* These have the numbers of GStreamer's levels. */
typedef enum {
  DQ_LOG_INFO = 4,  /* What happens once or seldom: set-up, a connection, a restart. */
  DQ_LOG_DEBUG = 5, /* The details of those. */
} DqLogLevel;

typedef struct {
  const char *file, *function;
  int line;
} DqLogSource;

/* @owner is the element, or NULL. */
typedef void (*DqLogHook)(gpointer owner, DqLogLevel level, DqLogSource source, const char *format,
                          va_list arguments);

/* Thread-safe. Without a hook nothing is logged. */
void dq_log_set_hook(DqLogHook hook);

/* Logs for the element that @report belongs to. With NULL it is about the whole process. */
#define dq_log_info(report, ...) DQ_LOG(report, DQ_LOG_INFO, __VA_ARGS__)
#define dq_log_debug(report, ...) DQ_LOG(report, DQ_LOG_DEBUG, __VA_ARGS__)

#define DQ_LOG(report, level, ...)                                                                 \
  dq_log(report, level, (DqLogSource){__FILE__, G_STRFUNC, __LINE__}, __VA_ARGS__)
void dq_log(const DqReport *report, DqLogLevel level, DqLogSource source, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
