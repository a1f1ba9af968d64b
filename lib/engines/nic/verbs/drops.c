/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counting the frames that were lost before they reached a queue. A frame is lost if its queue has
 * no buffer, or earlier, at the port, if the bus or the GPU takes frames too slowly. */
#include "engines/nic/verbs/verbs.h"

#include "base/ethtool.h"

#include <stdatomic.h>

#define DISCARDS_INTERVAL_US 100000
/* The kernel writes all of an interface's counters, whatever room it is offered, and their number
 * grows with `ethtool -L`. A ConnectX with 256 channels has fewer than 100,000. */
#define MOST_COUNTERS (1 << 18)

struct DqVerbsDiscards {
  char interface[IF_NAMESIZE];
  struct ethtool_stats *counters;
  guint position; /* In @counters. mlx5 lists those of the channels later, so it does not move. */
  guint64 first;
  _Atomic guint64 count;
  GAsyncQueue *stop;
  GThread *reader;
};

static gboolean find_counter(DqVerbsDiscards *self) {
  g_autofree struct ethtool_gstrings *names =
      g_malloc0(sizeof *names + (gsize)MOST_COUNTERS * ETH_GSTRING_LEN);
  names->cmd = ETHTOOL_GSTRINGS;
  names->string_set = ETH_SS_STATS;
  if (!dq_ethtool_ask(self->interface, names))
    return FALSE;
  for (self->position = 0; self->position < names->len; self->position++)
    if (strncmp((const char *)names->data + (gsize)self->position * ETH_GSTRING_LEN,
                "rx_discards_phy", ETH_GSTRING_LEN) == 0)
      return TRUE;
  return FALSE;
}

static gboolean read_counter(DqVerbsDiscards *self, guint64 *count) {
  self->counters->cmd = ETHTOOL_GSTATS;
  self->counters->n_stats = 0;
  if (!dq_ethtool_ask(self->interface, self->counters) || self->counters->n_stats <= self->position)
    return FALSE;
  *count = self->counters->data[self->position];
  return TRUE;
}

/* The driver asks the firmware for all of its counters, which is too slow for a thread that
 * polls. */
static gpointer follow_counter(gpointer data) {
  DqVerbsDiscards *self = data;
  guint64 count;
  while (!g_async_queue_timeout_pop(self->stop, DISCARDS_INTERVAL_US))
    if (read_counter(self, &count) && count > self->first + self->count)
      self->count = count - self->first;
  return NULL;
}

static void free_discards(DqVerbsDiscards *self) {
  if (self->reader) {
    g_async_queue_push(self->stop, self);
    g_thread_join(self->reader);
    g_async_queue_unref(self->stop);
  }
  g_free(self->counters);
  g_free(self);
}

/* Returns NULL for a port that has no such counter. */
static DqVerbsDiscards *watch_discards(guint ifindex) {
  DqVerbsDiscards *self = g_new0(DqVerbsDiscards, 1);
  self->counters = g_malloc0(sizeof *self->counters + MOST_COUNTERS * sizeof(guint64));
  if (!if_indextoname(ifindex, self->interface) || !find_counter(self) ||
      !read_counter(self, &self->first)) {
    free_discards(self);
    return NULL;
  }
  self->stop = g_async_queue_new();
  self->reader = g_thread_new("daqiri-discards", follow_counter, self);
  return self;
}

static guint64 read_out_of_buffer(const DqVerbs *self) {
  g_autofree char *text = NULL;
  return g_file_get_contents(self->drops_path, &text, NULL, NULL) ? g_ascii_strtoull(text, NULL, 10)
                                                                  : 0;
}

void dq_verbs_watch_drops(DqVerbs *self) {
  self->first_drops = read_out_of_buffer(self);
  self->discards = watch_discards(self->nic.ifindex);
}

void dq_verbs_unwatch_drops(DqVerbs *self) {
  g_clear_pointer(&self->discards, free_discards);
}

guint64 dq_verbs_count_drops(DqNic *nic) {
  const DqVerbs *self = (DqVerbs *)nic;
  const guint64 drops = read_out_of_buffer(self);
  return drops - MIN(drops, self->first_drops) + (self->discards ? self->discards->count : 0);
}
