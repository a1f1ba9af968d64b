/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Readings of a pipeline's counters: rates, loss, room on the disk and progress. */
#pragma once

#include "tools/run/forecast.h"

#include <gst/gst.h>

/* The reports and the live page each show the rates since their own last update. */
typedef enum { FOR_REPORTS, FOR_PAGE, AUDIENCES } Audience;

typedef struct {
  double bits_per_second, packets_per_second, frames_per_second;
  double seconds;                 /* Of the update. */
  guint64 bytes, packets, frames; /* The counters at that time. */
} Rates;

typedef struct {
  GstElement *element;
  GstStructure *stats; /* Empty for another project's element. */
  Rates rates[AUDIENCES];
  GstStructure *loss;          /* The counters that mean lost data, where they are not 0. */
  GstStructure *other;         /* The same for packets and slots that are left out at no loss. */
  char *location;              /* Of a sink's file, at the last reading. */
  gint64 disk_free, disk_size; /* Or -1. */
  double seconds_until_full;   /* Or infinity. */
  Forecast forecast;
  gboolean has_disk_warning;
} Row;

typedef struct {
  GPtrArray *sources, *recorders; /* Of GstElement. */
  GArray *rows;                   /* From upstream to downstream. */
  gboolean writes_stdout;
  double seconds;  /* Of the last reading. */
  double progress; /* From 0 to 1 through the files that are read, or -1. */
  gboolean has_loss;
} Meter;

void meter_init(Meter *meter, GstElement *pipeline);
void meter_clear(Meter *meter);
void meter_read(Meter *meter, double seconds, gboolean is_final);
/* Gives @audience the rates up to the last reading: since its last update, or with @overall since
 * the start. */
void meter_update_rates(Meter *meter, Audience audience, gboolean overall);
/* A number that changes as long as data moves. */
guint64 meter_activity(const Meter *meter);

/* These work on any thread. */
const char *factory_of(GstElement *element);
gboolean has_property(GstElement *element, const char *name, GType type);
GstStructure *read_stats(GstElement *element);
/* Or -1. */
gint64 find_free_space(const Row *row);
/* 0 where there is none. */
guint64 counter_of(const GstStructure *stats, const char *name);
/* The field that lists the lanes with loss, and one of those, with "lane" and "lost", or NULL. */
#define LANE_LOSS "lane-loss"
const GstStructure *lane_loss_at(const GstStructure *stats, guint index);

/* The body has each as `row`. */
#define EACH_ROW(meter)                                                                            \
  for (Row *row = (Row *)(meter)->rows->data;                                                      \
       row < (Row *)(meter)->rows->data + (meter)->rows->len; row++)
