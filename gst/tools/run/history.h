/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What has happened since the start of a run, in bounded memory: its loss and its messages. */
#pragma once

#include "tools/run/meter.h"

#include <json-glib/json-glib.h>

typedef struct History History;

History *history_new(void);
void history_free(History *history);
/* Adds what the elements have lost since the last call. */
void history_add_loss(History *history, const Meter *meter);
void history_add_message(History *history, double seconds, const char *text);
/* Sets the members "loss", "bin-seconds" and "messages". */
void history_write(const History *history, JsonObject *state);
