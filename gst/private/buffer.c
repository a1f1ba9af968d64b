/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/buffer.h"

#include "base/clock.h"

typedef struct {
  GstMeta meta;
  gsize size;     /* Of the buffer that it describes. */
  guint packets;  /* 0 for a frame. */
  gpointer table; /* An atomic GRcBox: a DqFrameInfo, or a DqPacketTable with useless addresses. */
} Meta;

static void add_meta(GstBuffer *buffer, gsize size, guint packets, gpointer table);

static gboolean init_meta(GstMeta *meta, gpointer parameters, GstBuffer *buffer) {
  return TRUE;
}

static void free_meta(GstMeta *meta, GstBuffer *buffer) {
  const Meta *self = (Meta *)meta;
  if (self->packets)
    dq_packet_table_unref(self->table);
  else
    g_atomic_rc_box_release(self->table);
}

static gboolean transform_meta(GstBuffer *to, GstMeta *meta, GstBuffer *from, GQuark type,
                               gpointer data) {
  const Meta *self = (Meta *)meta;
  if (!GST_META_TRANSFORM_IS_COPY(type))
    return FALSE;
  if (!((GstMetaTransformCopy *)data)->region)
    add_meta(to, self->size, self->packets, self->table);
  return TRUE;
}

static const GstMetaInfo *meta_info(void) {
  static const GstMetaInfo *info;
  if (g_once_init_enter(&info)) {
    /* Stock converters drop a meta whose tag they do not know. That is right for this one, because
     * they may have moved the samples that its mask describes. */
    GType api = gst_meta_api_type_register("GstDaqiriMetaAPI", (const char *[]){"daqiri", NULL});
    const GstMetaInfo *made =
        gst_meta_register(api, "GstDaqiriMeta", sizeof(Meta), init_meta, free_meta, transform_meta);
    g_once_init_leave(&info, made);
  }
  return info;
}

static void add_meta(GstBuffer *buffer, gsize size, guint packets, gpointer table) {
  Meta *meta = (Meta *)gst_buffer_add_meta(buffer, meta_info(), NULL);
  meta->size = size;
  meta->packets = packets;
  meta->table = g_atomic_rc_box_acquire(table);
}

static const Meta *find_meta(GstBuffer *buffer) {
  const Meta *meta = (Meta *)gst_buffer_get_meta(buffer, meta_info()->api);
  return meta && meta->size == gst_buffer_get_size(buffer) ? meta : NULL;
}

void gst_daqiri_buffer_add_unix_time(GstBuffer *buffer, gint64 time) {
  static GstStaticCaps clock = GST_STATIC_CAPS("timestamp/x-unix");
  g_autoptr(GstCaps) caps = gst_static_caps_get(&clock);
  gst_buffer_add_reference_timestamp_meta(buffer, caps, time, GST_CLOCK_TIME_NONE);
}

GstBuffer *gst_daqiri_buffer_new_burst(DqBurst *burst) {
  GstBuffer *buffer = gst_buffer_new();
  add_meta(buffer, burst->bytes, burst->count, burst->table);
  if (burst->discont)
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  if (burst->hardware_time)
    gst_daqiri_buffer_add_unix_time(buffer, burst->packets[0].time);
  gst_buffer_append_memory(buffer, gst_daqiri_memory_new_burst(burst));
  return buffer;
}

static void describe_frame(GstBuffer *buffer, DqFrameInfo *info) {
  add_meta(buffer, gst_buffer_get_size(buffer), 0, info);
  GST_BUFFER_OFFSET(buffer) = info->index;
  GST_BUFFER_OFFSET_END(buffer) = info->index + 1;
  GST_BUFFER_FLAG_SET(buffer, info->discont ? GST_BUFFER_FLAG_DISCONT : 0);
  if (info->sensor_time != DQ_NO_SENSOR_TIME)
    gst_daqiri_buffer_add_unix_time(buffer, info->sensor_time);
}

GstBuffer *gst_daqiri_buffer_new_frame(DqFrame *frame) {
  GstBuffer *buffer = gst_buffer_new();
  DqFrameInfo *info = g_steal_pointer(&frame->info);
  gst_buffer_append_memory(buffer, gst_daqiri_memory_new_frame(frame));
  if (info) {
    describe_frame(buffer, info);
    g_atomic_rc_box_release(info);
  }
  return buffer;
}

const DqFrameInfo *gst_daqiri_buffer_peek_frame_info(GstBuffer *buffer) {
  const Meta *meta = find_meta(buffer);
  return meta && meta->packets == 0 ? meta->table : NULL;
}

gboolean gst_daqiri_buffer_is_burst(GstBuffer *buffer) {
  const Meta *meta = find_meta(buffer);
  return (meta && meta->packets) || gst_daqiri_memory_peek_burst(buffer);
}

gboolean gst_daqiri_buffer_map(GstBuffer *buffer, GstMapInfo *map, GError **error) {
  return gst_buffer_map(buffer, map, GST_MAP_READ) ||
         dq_fail(error, DQ_ERROR_READ,
                 "A buffer of %zu bytes cannot be read. Have upstream deliver it in system memory.",
                 gst_buffer_get_size(buffer));
}

typedef struct {
  GstBuffer *buffer;
  GstMapInfo map;
} Mapping;

static void clear_mapping(gpointer data) {
  Mapping *mapping = data;
  gst_buffer_unmap(mapping->buffer, &mapping->map);
  gst_buffer_unref(mapping->buffer);
}

static void unref_mapping(gpointer mapping) {
  g_atomic_rc_box_release_full(mapping, clear_mapping);
}

static const DqOwnerOps mapping_ops = {.ref = g_atomic_rc_box_acquire, .unref = unref_mapping};
static const DqOwnerOps buffer_ops = {.ref = (gpointer(*)(gpointer))gst_mini_object_ref,
                                      .unref = (GDestroyNotify)gst_mini_object_unref};

/* GStreamer counts the maps of a memory in 8 bits, and one buffer can come any number of times. So
 * system memory, which does not move, is unmapped at once. */
gboolean gst_daqiri_buffer_keep_mapped(GstBuffer *buffer, DqFrame *frame, GError **error) {
  Mapping mapping = {.buffer = buffer};
  if (!gst_daqiri_buffer_map(buffer, &mapping.map, error))
    return FALSE;
  GstMemory *memory = gst_buffer_n_memory(buffer) == 1 ? gst_buffer_peek_memory(buffer, 0) : NULL;
  frame->data = mapping.map.data;
  frame->size = mapping.map.size;
  gst_buffer_ref(buffer);
  if (memory && memory == mapping.map.memory && gst_memory_is_type(memory, GST_ALLOCATOR_SYSMEM)) {
    gst_buffer_unmap(buffer, &mapping.map);
    frame->owner = buffer;
    frame->owner_ops = &buffer_ops;
  } else {
    frame->owner = g_atomic_rc_box_dup(sizeof mapping, &mapping);
    frame->owner_ops = &mapping_ops;
  }
  return TRUE;
}

static gint64 guess_time(GstBuffer *buffer, gint64 *epoch) {
  GstClockTime stamp =
      GST_BUFFER_PTS_IS_VALID(buffer) ? GST_BUFFER_PTS(buffer) : GST_BUFFER_DTS(buffer);
  if (stamp > G_MAXINT64 / 2)
    return dq_wall_time();
  if (!*epoch)
    *epoch = dq_wall_time() - (gint64)stamp;
  return *epoch + (gint64)stamp;
}

gint64 gst_daqiri_buffer_get_time(GstBuffer *buffer, gint64 *epoch) {
  const Meta *meta = find_meta(buffer);
  if (!meta)
    return guess_time(buffer, epoch);
  return meta->packets ? ((DqPacketTable *)meta->table)->packets->time
                       : ((DqFrameInfo *)meta->table)->time;
}

DqBurst *gst_daqiri_buffer_get_burst(GstBuffer *buffer, gint64 *epoch, GError **error) {
  DqBurst *burst = gst_daqiri_memory_peek_burst(buffer);
  if (burst)
    return dq_burst_ref(burst);
  DqFrame mapped = {0};
  if (!gst_daqiri_buffer_keep_mapped(buffer, &mapped, error))
    return NULL;
  const Meta *meta = find_meta(buffer);
  const guint8 *data = mapped.size ? mapped.data : (const guint8 *)"";
  burst = dq_burst_new(meta && meta->packets ? meta->packets : mapped.size / DQ_GIB + 1);
  for (guint i = 0; meta && i < meta->packets; i++) {
    DqPacket packet = ((const DqPacketTable *)meta->table)->packets[i];
    packet.data = data + burst->bytes;
    dq_burst_add(burst, packet);
  }
  /* A packet's length has 32 bits, so a larger buffer becomes several. TCP can send those. */
  while (!dq_burst_is_full(burst))
    dq_burst_add(burst, (DqPacket){.data = data + burst->bytes,
                                   .time = guess_time(buffer, epoch),
                                   .length = MIN(mapped.size - burst->bytes, DQ_GIB),
                                   .header_length = DQ_PLAIN_IPV4_HEADERS});
  dq_burst_set_owner(burst, mapped.owner_ops->unref, mapped.owner);
  return burst;
}
