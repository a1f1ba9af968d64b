/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A simulated sensor on a bad network. The same seed gives the same packets. One thread at a time.
 */
#pragma once

#include "base/report.h"
#include "base/waker.h"
#include "data/burst.h"

typedef enum {
  DQ_SENSOR_PACKETS,
  DQ_SENSOR_BYTES,
  DQ_SENSOR_BURSTS,
  DQ_SENSOR_LOST,
  DQ_SENSOR_DUPLICATED,
  DQ_SENSOR_RESTARTS,
  DQ_SENSOR_COUNTERS,
} DqSensorCounter;
extern const char *const dq_sensor_counters[];

/* The sensor's clock advances by this many nanoseconds a packet. */
#define DQ_SENSOR_PERIOD 1000

typedef enum { DQ_PATTERN_NUMBERED, DQ_PATTERN_RADIO } DqSensorPattern;

/* The properties of daqiritestsrc. */
typedef struct {
  guint64 num_packets, restart_after;
  guint payload_size, padding, burst_size, disorder, seed, loop;
  double loss, duplicate;
  DqSensorPattern pattern;
} DqSensorSettings;

typedef struct DqSensor DqSensor;

/* Checks how the settings combine. The element has checked the range of each. */
gboolean dq_sensor_check(const DqSensorSettings *settings, GError **error);
/* @report counts by dq_sensor_counters. It and @waker outlive the sensor. */
DqSensor *dq_sensor_new(const DqSensorSettings *settings, DqMemory memory, DqReport *report,
                        DqWaker *waker, GError **error);
void dq_sensor_free(DqSensor *sensor);
/* Takes checked @settings that differ in loss, duplicate or disorder, for the packets to come. */
void dq_sensor_update(DqSensor *sensor, const DqSensorSettings *settings);

DqStatus dq_sensor_next(DqSensor *sensor, DqBurst **burst, GError **error);
