/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/meter.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static const char *const losses[] = {
    "dropped-kernel",    "dropped-nic",       "dropped-queue",    "dropped-truncated",
    "dropped-fragments", "dropped-malformed", "dropped-oversize", "dropped-disconnect",
    "dropped-checksum",  "dropped-late",      "lost-frames",      "stray",
    "malformed",         "unmatched",         "unseen",           "discarded",
    "unlisted-bytes",    "malformed-context", "absent-frames",    "incomplete-series",
};
static const char *const others[] = {
    "dropped-protocol", "dropped-unmatched",
    "dropped-rule",     "dropped-foreign",
    "duplicate",        "late",
    "filtered",         "edge",
    "sparse",           "new-runs",
};

guint64 counter_of(const GstStructure *stats, const char *name) {
  guint64 value = 0;
  gst_structure_get_uint64(stats, name, &value);
  return value;
}

const GstStructure *lane_loss_at(const GstStructure *stats, guint index) {
  const GValue *losses = gst_structure_get_value(stats, LANE_LOSS);
  return losses && index < gst_value_array_get_size(losses)
             ? gst_value_get_structure(gst_value_array_get_value(losses, index))
             : NULL;
}

const char *factory_of(GstElement *element) {
  GstElementFactory *factory = gst_element_get_factory(element);
  return factory ? GST_OBJECT_NAME(factory) : "element";
}

gboolean has_property(GstElement *element, const char *name, GType type) {
  const GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  return spec && spec->value_type == type && spec->flags & G_PARAM_READABLE;
}

GstStructure *read_stats(GstElement *element) {
  g_autoptr(GstStructure) stats = NULL;
  if (has_property(element, "stats", GST_TYPE_STRUCTURE))
    g_object_get(element, "stats", &stats, NULL);
  return stats && gst_structure_has_name(stats, "daqiri-stats") ? g_steal_pointer(&stats)
                                                                : gst_structure_new_empty("none");
}

static gboolean is_sink(GstElement *element) {
  return GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SINK);
}

/* A recorder may go on in another location while it runs. */
static char *read_location(GstElement *element) {
  char *location = NULL;
  if (has_property(element, "current-location", G_TYPE_STRING))
    g_object_get(element, "current-location", &location, NULL);
  if (!location && is_sink(element) && has_property(element, "location", G_TYPE_STRING))
    g_object_get(element, "location", &location, NULL);
  return location;
}

static gboolean writes_stdout(const Row *row) {
  struct stat out, own;
  int fd = -1;
  if (is_sink(row->element) && has_property(row->element, "fd", G_TYPE_INT))
    g_object_get(row->element, "fd", &fd, NULL);
  return fd == STDOUT_FILENO ||
         (row->location && !stat(row->location, &own) && !fstat(STDOUT_FILENO, &out) &&
          !S_ISCHR(out.st_mode) && own.st_dev == out.st_dev && own.st_ino == out.st_ino);
}

static void clear_row(gpointer data) {
  Row *row = data;
  gst_structure_free(row->stats);
  gst_structure_free(row->loss);
  gst_structure_free(row->other);
  g_free(row->location);
}

/* A bin gives its sinks first. The pipeline keeps the elements. */
static void add_element(const GValue *value, gpointer data) {
  Meter *self = data;
  GstElement *element = g_value_get_object(value);
  if (GST_IS_BIN(element)) {
    g_autoptr(GstIterator) children = gst_bin_iterate_sorted(GST_BIN(element));
    gst_iterator_foreach(children, add_element, self);
    return;
  }
  Row row = {element, read_stats(element), .loss = gst_structure_new_empty("loss"),
             gst_structure_new_empty("other")};
  if (g_signal_lookup("start-recording", G_OBJECT_TYPE(element)))
    g_ptr_array_add(self->recorders, element);
  if (GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SOURCE))
    g_ptr_array_add(self->sources, element);
  row.location = read_location(element);
  self->writes_stdout |= writes_stdout(&row);
  if (row.location || gst_structure_n_fields(row.stats))
    g_array_prepend_val(self->rows, row);
  else
    clear_row(&row);
}

void meter_init(Meter *self, GstElement *pipeline) {
  g_auto(GValue) value = G_VALUE_INIT;
  *self = (Meter){g_ptr_array_new(), g_ptr_array_new(),
                  g_array_sized_new(FALSE, FALSE, sizeof(Row), 8), .progress = -1};
  g_array_set_clear_func(self->rows, clear_row);
  g_value_set_object(g_value_init(&value, GST_TYPE_ELEMENT), pipeline);
  add_element(&value, self);
}

void meter_clear(Meter *self) {
  g_ptr_array_unref(self->sources);
  g_ptr_array_unref(self->recorders);
  g_array_unref(self->rows);
}

static void note(GstStructure *list, const char *name, guint64 count) {
  if (count)
    gst_structure_set(list, name, G_TYPE_UINT64, count, NULL);
}

static gboolean is_empty_source(const Row *row) {
  return GST_OBJECT_FLAG_IS_SET(row->element, GST_ELEMENT_FLAG_SOURCE) &&
         gst_structure_has_field(row->stats, "bytes") && !counter_of(row->stats, "bytes") &&
         !counter_of(row->stats, "packets") && !counter_of(row->stats, "buffers");
}

static void sort_counters(Row *row, gboolean is_final) {
  const GstStructure *stats = row->stats;
  gst_structure_remove_all_fields(row->loss);
  for (guint i = 0; i < G_N_ELEMENTS(losses); i++)
    note(row->loss, losses[i], counter_of(stats, losses[i]));
  for (guint i = 0; i < G_N_ELEMENTS(others); i++)
    note(row->other, others[i], counter_of(stats, others[i]));
  if (is_final && counter_of(stats, "placed") == 0)
    note(row->loss, "filtered", counter_of(stats, "filtered"));
  if (gst_structure_has_field(row->loss, "filtered"))
    gst_structure_remove_field(row->other, "filtered");
  if (gst_structure_has_field(stats, "edge"))
    note(row->loss, "missing",
         counter_of(stats, "missing") - counter_of(stats, "edge") - counter_of(stats, "sparse"));
  else
    note(row->loss, "incomplete-frames", counter_of(stats, "incomplete-frames"));
  note(row->loss, "resyncs", counter_of(stats, "resyncs") - counter_of(stats, "new-runs"));
  note(row->loss, "no-data", is_final && is_empty_source(row));
  if (is_sink(row->element))
    note(row->loss, "refused", counter_of(stats, "refused"));
}

typedef struct {
  gint64 free, size; /* -1 for what is no file on a disk. */
  guint64 device;
} Disk;

static Disk find_disk(const char *location) {
  const Disk none = {.free = -1, .size = -1};
  if (!location || strstr(location, "://"))
    return none;
  g_autofree char *folder = g_path_get_dirname(location);
  struct statvfs disk;
  struct stat file;
  const gboolean exists = stat(location, &file) == 0;
  if ((exists ? !S_ISREG(file.st_mode) : stat(folder, &file)) ||
      statvfs(exists ? location : folder, &disk))
    return none;
  return (Disk){.free = (gint64)(disk.f_bavail * disk.f_frsize),
                .size = (gint64)(disk.f_blocks * disk.f_frsize),
                .device = file.st_dev};
}

gint64 find_free_space(const Row *row) {
  g_autofree char *location = read_location(row->element);
  return find_disk(location).free;
}

static void read_disk(Row *row, double seconds) {
  g_free(row->location);
  row->location = read_location(row->element);
  const Disk disk = find_disk(row->location);
  row->disk_free = disk.free;
  row->disk_size = disk.size;
  row->seconds_until_full = forecast_update(&row->forecast, seconds, disk.device, disk.free);
}

static void read_progress(Meter *self) {
  gint64 done = 0, all = 0, position, size;
  for (guint i = 0; i < self->sources->len; i++)
    if (gst_element_query_duration(self->sources->pdata[i], GST_FORMAT_BYTES, &size) && size > 0 &&
        gst_element_query_position(self->sources->pdata[i], GST_FORMAT_BYTES, &position)) {
      done += CLAMP(position, 0, size);
      all += size;
    }
  self->progress = all ? (double)done / (double)all : self->progress;
}

void meter_read(Meter *self, double seconds, gboolean is_final) {
  self->seconds = seconds;
  self->has_loss = FALSE;
  EACH_ROW (self) {
    gst_structure_free(row->stats);
    row->stats = read_stats(row->element);
    read_disk(row, seconds);
    sort_counters(row, is_final);
    self->has_loss |= gst_structure_n_fields(row->loss) > 0;
  }
  read_progress(self);
}

static double find_rate(guint64 count, guint64 earlier, double seconds) {
  return seconds > 0 && count > earlier ? (double)(count - earlier) / seconds : 0;
}

void meter_update_rates(Meter *self, Audience audience, gboolean overall) {
  EACH_ROW (self) {
    const Rates before = overall ? (Rates){0} : row->rates[audience];
    const double span = self->seconds - before.seconds;
    Rates *now = &row->rates[audience];
    *now = (Rates){.seconds = self->seconds,
                   .bytes = counter_of(row->stats, "bytes"),
                   .packets = counter_of(row->stats, "packets"),
                   .frames = counter_of(row->stats, "frames")};
    now->bits_per_second = 8 * find_rate(now->bytes, before.bytes, span);
    now->packets_per_second = find_rate(now->packets, before.packets, span);
    now->frames_per_second = find_rate(now->frames, before.frames, span);
  }
}

guint64 meter_activity(const Meter *self) {
  guint64 sum = 0;
  EACH_ROW (self) {
    g_autoptr(GstStructure) stats = read_stats(row->element);
    sum += counter_of(stats, "bytes") + counter_of(stats, "packets") + counter_of(stats, "frames");
  }
  return sum;
}
