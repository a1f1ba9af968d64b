/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The module's calls, and those of them that make a recording. */
#include "base/text.h"
#include "dsp/compress/chunker.h"
#include "formats/hdf5/join.h"
#include "formats/hdf5/nxmx.h"
#include "formats/hdf5/overlay.h"
#include "formats/hdf5/reader.h"
#include "formats/hdf5/stack.h"
#include "formats/hdf5/tables.h"

static gboolean create_entry(hid_t file, const DqRecordSettings *settings, const DqRecord *first,
                             GError **error) {
  g_auto(DqId) entry = dq_hdf5_add_group(file, "entry", "NXentry");
  dq_hdf5_set_text(file, "default", "entry");
  if (!first)
    return TRUE;
  if (dq_text_is_set(settings->description))
    dq_id_clear(&(DqId){dq_hdf5_add_text(entry, "experiment_description", settings->description)});
  dq_stack_create(entry, first->frame.type, settings->compression != DQ_COMPRESSION_NONE);
  dq_tables_create(entry);
  return !settings->metadata || dq_nxmx_create(entry, settings->metadata, first, error);
}

static gboolean create(const DqRecordSettings *settings, const DqRecord *first,
                       DqHdf5Update *update, GError **error) {
  g_auto(DqSession) session;
  DqOverlay overlay = {.update = update};
  dq_session_open(&session);
  DqId file = dq_overlay_open(&overlay);
  const gboolean is_made = create_entry(file, settings, first, error);
  dq_overlay_close(&overlay, &file);
  return is_made && dq_session_check(&session, "write", settings->location, error);
}

/* It makes a file for a made-up frame, so that any fault shows before the first real one comes. */
static gboolean read_metadata(const DqMetadata *metadata, DqRotation *rotation, GError **error) {
  const DqRecordSettings settings = {.location = metadata->path,
                                     .metadata = (DqMetadata *)metadata,
                                     .compression = DQ_COMPRESSION_NONE};
  g_auto(DqHdf5Update) update = {0};
  DqFrameType type;
  dq_frame_type_init(&type, "u8");
  type.shape = (DqShape){.axes = 2, .lengths = {1, 1}};
  return dq_nxmx_read_rotation(metadata, rotation, error) &&
         create(&settings, &(DqRecord){.frame = {.type = &type, .info = &(DqFrameInfo){0}}},
                &update, error);
}

/* The text is a lower-case clause. */
static const char *find_obstacle(hid_t file, const DqRecordSettings *settings, const DqRecord *next,
                                 DqHdf5Contents *contents) {
  if (!dq_hdf5_has(file, DQ_INDEX_PATH))
    return "it has no frames that filesink-gds recorded";
  g_auto(DqId) stack = H5Dopen2(file, DQ_STACK_PATH, H5P_DEFAULT),
               creation = H5Dget_create_plist(stack);
  contents->is_compressed = H5Pget_nfilters(creation) > 0;
  if (H5Pget_layout(creation) != H5D_CHUNKED)
    return "it is a master file";
  if (dq_hdf5_count_rows(stack) != dq_tables_count(file))
    return "its data and its index count different frames";
  if (settings->compression != DQ_COMPRESSION_AUTO &&
      contents->is_compressed != (settings->compression == DQ_COMPRESSION_BSLZ4))
    return "it has another compression";
  if (dq_hdf5_has(file, DQ_ANGLES_PATH) !=
      (dq_node_peek(dq_metadata_get(settings->metadata, "sample"), "rotation") != NULL))
    return "only one of it and the metadata has a rotation of the sample";
  return next && !dq_stack_holds(stack, next->frame.type) ? "its frames have another type or shape"
                                                          : NULL;
}

static gboolean examine(const DqFile *file, const DqRecordSettings *settings, const DqRecord *next,
                        DqHdf5Contents *contents, GError **error) {
  g_auto(DqSession) session;
  g_auto(DqHdf5Update) unused = {0};
  DqOverlay overlay = {.file = file, .end = dq_file_size(file), .update = &unused};
  dq_session_open(&session);
  DqId id = dq_overlay_open(&overlay);
  contents->end = overlay.stated_end;
  const char *obstacle = id > 0 ? find_obstacle(id, settings, next, contents) : NULL;
  dq_overlay_close(&overlay, &id);
  return dq_session_check(&session, "append to", file->path, error) &&
         (!obstacle ||
          dq_fail(error, DQ_ERROR_READ, "Cannot append to \"%s\": %s. Choose another location.",
                  file->path, obstacle));
}

static gboolean add_chunks(DqOverlay *overlay, hid_t file, guint64 first,
                           const DqStoredFrame *frames, guint count) {
  g_auto(DqId) stack = H5Dopen2(file, DQ_STACK_PATH, H5P_DEFAULT);
  dq_hdf5_set_rows(stack, first + count);
  for (guint i = 0; i < count; i++)
    if (!dq_overlay_add_chunk(overlay, stack, first + i, &frames[i]))
      return FALSE;
  return TRUE;
}

static gboolean add_frames(const DqFile *file, guint64 end, const DqStoredFrame *frames,
                           guint count, const char *description, DqHdf5Update *update,
                           GError **error) {
  g_auto(DqSession) session;
  DqOverlay overlay = {.file = file, .end = end, .update = update};
  dq_session_open(&session);
  DqId id = dq_overlay_open(&overlay);
  const guint64 first = dq_tables_count(id);
  dq_tables_add(id, first, frames, count, description);
  dq_nxmx_add_frames(id, first, frames, count);
  H5Fflush(id, H5F_SCOPE_LOCAL);
  overlay.header_stage = DQ_STAGE_STACK;
  const gboolean is_placed = add_chunks(&overlay, id, first, frames, count);
  dq_overlay_close(&overlay, &id);
  return dq_session_check(&session, "write", file->path, error) &&
         (is_placed || dq_fail(error, DQ_ERROR_WRITE,
                               "Cannot append to \"%s\": it lists chunks beyond its last frame. "
                               "Choose another location.",
                               file->path));
}

const DqHdf5 dq_hdf5_calls = {.read_metadata = read_metadata,
                              .create = create,
                              .examine = examine,
                              .add_frames = add_frames,
                              .list_frames = dq_hdf5_list_frames,
                              .join = dq_hdf5_join};
