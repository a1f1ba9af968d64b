/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/buffer-frame.h"

#include "private/buffer.h"
#include "private/caps.h"

#include <gst/video/video.h>

static const DqOwnerOps heap_ops = {.ref = g_atomic_rc_box_acquire,
                                    .unref = g_atomic_rc_box_release};

void gst_daqiri_frame_reader_set_caps(GstDaqiriFrameReader *reader, GstCaps *caps) {
  gst_caps_replace(&reader->caps, caps);
  g_clear_pointer(&reader->type, g_atomic_rc_box_release);
  reader->size = 0;
}

static gboolean map_buffer(GstBuffer *buffer, DqFrame *frame, GError **error) {
  if (!gst_daqiri_buffer_keep_mapped(buffer, frame, error))
    return FALSE;
  frame->region = frame->owner == buffer ? gst_daqiri_memory_peek_region(buffer) : NULL;
  return TRUE;
}

typedef struct {
  gsize offset, stride, row_size, rows;
} Rows;

/* Whether @buffer is grey video with padding around its rows. If so, it gives their layout. */
static gboolean find_padded_rows(GstCaps *caps, GstBuffer *buffer, Rows *rows) {
  const gsize size = gst_buffer_get_size(buffer);
  DqFrameType type;
  if (!caps || !gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw") ||
      !gst_daqiri_caps_read(caps, 0, &type, NULL) || size <= dq_frame_type_size(&type))
    return FALSE;
  const GstVideoMeta *meta = gst_buffer_get_video_meta(buffer);
  const gsize row_size = type.shape.lengths[1] * type.bits / 8;
  *rows = (Rows){.offset = meta ? meta->offset[0] : 0,
                 .stride = meta ? (gsize)MAX(meta->stride[0], 0) : GST_ROUND_UP_4(row_size),
                 .row_size = row_size,
                 .rows = type.shape.lengths[0]};
  /* Without a meta, a buffer that is larger than its padded rows has samples that would be lost. */
  return (meta || size <= rows->rows * rows->stride) && rows->stride >= row_size &&
         rows->offset <= size && (rows->rows - 1) * rows->stride + row_size <= size - rows->offset;
}

static gboolean copy_rows(GstBuffer *buffer, const Rows *rows, DqFrame *frame, GError **error) {
  GstMapInfo map;
  if (!gst_daqiri_buffer_map(buffer, &map, error))
    return FALSE;
  frame->size = rows->rows * rows->row_size;
  frame->owner = frame->data = g_atomic_rc_box_alloc(frame->size);
  frame->owner_ops = &heap_ops;
  for (gsize row = 0; row < rows->rows; row++)
    memcpy(frame->data + row * rows->row_size, map.data + rows->offset + row * rows->stride,
           rows->row_size);
  gst_buffer_unmap(buffer, &map);
  return TRUE;
}

static gboolean find_type(GstDaqiriFrameReader *self, gsize size, GError **error) {
  DqFrameType type;
  if (self->size == size && (self->type || !error))
    return self->type != NULL;
  g_clear_pointer(&self->type, g_atomic_rc_box_release);
  self->size = size;
  /* Given a size of 0, the caps would be believed. */
  if (size ? gst_daqiri_caps_read(self->caps, size, &type, error)
           : dq_refuse(error, "An empty buffer is no frame."))
    self->type = g_atomic_rc_box_dup(sizeof type, &type);
  return self->type != NULL;
}

gboolean gst_daqiri_frame_reader_read(GstDaqiriFrameReader *self, GstBuffer *buffer,
                                      GstDaqiriReadFlags flags, DqFrame *frame, GError **error) {
  const gboolean as_array = (flags & GST_DAQIRI_READ_AS_ARRAY) != 0;
  const DqFrame *device =
      flags & GST_DAQIRI_READ_ON_HOST ? NULL : gst_daqiri_memory_peek_frame(buffer);
  const DqFrameInfo *info = gst_daqiri_buffer_peek_frame_info(buffer);
  const gsize size = gst_buffer_get_size(buffer);
  Rows rows = {0};
  const gboolean is_padded = as_array && !(self->type && self->size == size) &&
                             find_padded_rows(self->caps, buffer, &rows);
  if (!find_type(self, is_padded ? rows.rows * rows.row_size : size, as_array ? error : NULL) &&
      as_array)
    return FALSE;
  if (device && !is_padded)
    *frame = dq_frame_share(device);
  else if (is_padded ? !copy_rows(buffer, &rows, frame, error) : !map_buffer(buffer, frame, error))
    return FALSE;
  frame->type = self->type ? g_atomic_rc_box_acquire(self->type) : NULL;
  frame->info = info ? g_atomic_rc_box_acquire((gpointer)info) : NULL;
  return TRUE;
}
