/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The commands of gst-daqiri. Each returns the exit status. */
#pragma once

#include <gio/gio.h>
#include <gst/gst.h>

#define EXIT_USAGE 2

typedef struct {
  double seconds; /* 0: not given. */
  double interval;
  double disk_warning; /* 0: none. */
  gboolean json, fail_on_loss;
  GSocketConnectable *metrics;             /* Or NULL. */
  GStrv metrics_hosts;                     /* Or NULL. */
  char *checks, *local_address, *eal_args; /* Or NULL. */
  char *control, *element;                 /* Or NULL. */
  char *child; /* The check that selftest has started this process for, or NULL. */
} Options;

int run_pipeline(GstElement *pipeline, const Options *options);
int inspect_source(const char *source, const Options *options);
int examine_host(void);
/* The first path is the master file, and the others are its parts. */
int join_files(char **paths, const Options *options);
int mend_file(char **paths, const Options *options);

/* The first word is the socket, and the second the command. The check refuses a wrong call. */
gboolean control_check_call(char **words, const Options *options, GError **error);
int control_run(char **words, const Options *options);

/* Refuses what is a wrong call, before anything is opened. */
gboolean selftest_check_call(char **uris, const Options *options, GError **error);
int selftest_run(const char *send_uri, const char *receive_uri, const Options *options);
int selftest_run_child(const char *send_uri, const char *receive_uri, const Options *options);
