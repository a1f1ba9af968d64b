/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/log.h"

static DqLogHook current_hook;

void dq_log_set_hook(DqLogHook hook) {
  __atomic_store_n(&current_hook, hook, __ATOMIC_RELEASE);
}

void dq_log(const DqReport *report, DqLogLevel level, DqLogSource source, const char *format, ...) {
  const DqLogHook hook = __atomic_load_n(&current_hook, __ATOMIC_ACQUIRE);
  va_list arguments;
  if (!hook)
    return;
  while (report && report->notice == dq_report_forward)
    report = report->user_data;
  va_start(arguments, format);
  hook(report && report->is_element ? report->user_data : NULL, level, source, format, arguments);
  va_end(arguments);
}
