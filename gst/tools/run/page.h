/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the live page loads: its files from the folder page, and the state that it shows. */
#pragma once

#include "tools/run/history.h"

/* The file at @path and its media @type, or NULL. */
GBytes *page_find_file(const char *path, const char **type);
/* JSON, to free. */
char *page_write_state(const Meter *meter, const History *history, double disk_warning);
