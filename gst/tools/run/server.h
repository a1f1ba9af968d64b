/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The HTTP server of --metrics. It needs libsoup, and so is the module libdq-metrics.so. */
#pragma once

#include <gio/gio.h>

#define METRICS_PATH "/metrics"

typedef struct Server Server;

typedef struct {
  GSocketConnectable *address; /* A GNetworkAddress. */
  char **hosts;                /* Further names to answer for, or NULL. */
  /* Gives the body for a GET of @path and sets its media @type, or gives NULL if there is none. The
   * server calls it on a thread of its own. @query may be NULL. */
  GBytes *(*answer)(const char *path, GHashTable *query, const char **type, gpointer data);
  gpointer data;
} ServerSettings;

typedef struct {
  /* It borrows what @settings points to. Sets @urls to where it listens, without a path. */
  Server *(*start)(const ServerSettings *settings, GStrv *urls, GError **error);
  void (*stop)(Server *server);
} ServerCalls;

#define SERVER_CALLS dq_server_calls
