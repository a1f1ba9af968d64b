/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Readings as a table that is redrawn, as plain lines, or as JSON. */
#pragma once

#include "tools/run/meter.h"

#include <json-glib/json-glib.h>
#include <stdio.h>

typedef struct {
  enum { DISPLAY_LINES, DISPLAY_TABLE, DISPLAY_JSON } style;
  FILE *out;
  char *rank;          /* Where there are several. */
  guint drawn;         /* Lines of the table on the screen. */
  GThreadPool *writer; /* A reader that stalls must not hold up the end of a recording. */
  void (*listener)(const char *text, gpointer data); /* Optional: it gets all that is said. */
  gpointer listener_data;
} Display;

void display_init(Display *display, const Meter *meter, gboolean json);
void display_clear(Display *display);
void display_show(Display *display, const Meter *meter, gboolean is_final);
/* The object that --json prints, without the rank. */
JsonObject *display_make_report(const Meter *meter, Audience audience, gboolean is_final);
/* A line on standard error, which the table does not overwrite. */
void display_say(Display *display, const char *format, ...) G_GNUC_PRINTF(2, 3);
