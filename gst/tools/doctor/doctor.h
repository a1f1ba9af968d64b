/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the checks of a host share. They only read. */
#pragma once

#include "base/sysfs.h"

typedef enum {
  VERDICT_OK,
  VERDICT_ABSENT, /* Not there, which matters only to those who need it. */
  VERDICT_SLOW,   /* It costs speed, or packets at a high rate. */
  VERDICT_BROKEN,
  VERDICT_UNKNOWN,
} Verdict;

/* @remedy is a command, which is shown unless all is well. */
void print_result(Verdict verdict, const char *topic, const char *remedy, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

void examine_gpus(void);
void examine_network(void);
void examine_pci(void);
void examine_system(void);
