/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/join.h"

#include "formats/frame-order.h"
#include "formats/hdf5/nxmx.h"
#include "formats/hdf5/overlay.h"
#include "formats/hdf5/reader.h"
#include "formats/hdf5/stack.h"
#include "formats/hdf5/tables.h"
#include "io/side-files.h"

#include <stdlib.h>

typedef struct {
  char *path; /* Absolute. */
  GArray *frames;
} Part;

/* Frames of one part that follow one another there, and lie evenly spaced in the master. */
typedef struct {
  const Part *part;
  hsize_t from, to, stride, count;
} Mapping;

static void clear_part(gpointer part) {
  free(((Part *)part)->path);
  g_array_unref(((Part *)part)->frames);
}

static const DqRecord *get_record(const Part *part, guint number) {
  return &g_array_index(part->frames, DqStoredFrame, number).record;
}

static gboolean read_frames(Part *part, hid_t file, DqFrameIndex *listed, GError **error) {
  g_auto(DqId) table = dq_hdf5_has(file, DQ_ANGLES_PATH)
                           ? H5Dopen2(file, DQ_ANGLES_PATH, H5P_DEFAULT)
                           : 0,
               space = table ? H5Dget_space(table) : 0;
  g_autofree double *angles = g_new0(double, listed->count);
  if (table && H5Sget_simple_extent_ndims(space) == 1)
    dq_hdf5_read_rows(table, 0, listed->count, H5T_NATIVE_DOUBLE, angles);
  for (guint64 number = 0, offset; number < listed->count; number++) {
    DqRecord record;
    if (!listed->get(listed, number, &record, &offset, error))
      return FALSE;
    g_auto(DqFrame) frame = record.frame;
    if (!frame.type || offset != number * frame.size)
      return dq_fail(error, DQ_ERROR_READ, "The index in \"%s\" does not fit its data.",
                     part->path);
    dq_stored_frames_add(part->frames, &record, 0, 0, angles[number]);
  }
  if (listed->failure)
    g_propagate_error(error, g_error_copy(listed->failure));
  return !listed->failure;
}

static gboolean add_part(GArray *parts, DqSession *session, const char *path,
                         DqTypeReader read_type, GError **error) {
  g_auto(DqFile) file = {0};
  g_auto(DqId) id =
      dq_file_open_to_read(&file, path, error) ? dq_hdf5_open(session, path, error) : -1;
  if (id < 0)
    return FALSE;
  if (!dq_hdf5_has(id, DQ_INDEX_PATH))
    return dq_fail(error, DQ_ERROR_READ,
                   "\"%s\" has no frames that filesink-gds recorded. Leave it out.", path);
  Part part = {.path = realpath(path, NULL), .frames = dq_stored_frames_new()};
  DqReport report;
  dq_report_init(&report, dq_replay_counters, NULL, NULL);
  DqFrameIndex *listed =
      dq_hdf5_list_frames(&(DqReplayInput){.settings = &(DqReplaySettings){.read_type = read_type},
                                           .file = &file,
                                           .report = &report},
                          error);
  const gboolean is_read = listed && read_frames(&part, id, listed, error);
  if (listed) {
    g_clear_error(&listed->failure);
    listed->free(listed);
  }
  dq_report_clear(&report);
  if (!is_read || !part.frames->len) {
    clear_part(&part);
    return is_read;
  }
  g_array_append_val(parts, part);
  g_auto(DqId) stack = H5Dopen2(id, DQ_STACK_PATH, H5P_DEFAULT);
  return dq_stack_holds(stack, get_record((Part *)parts->data, 0)->frame.type) ||
         dq_fail(error, DQ_ERROR_READ,
                 "The frames of \"%s\" have another type or shape than those of \"%s\".", path,
                 ((Part *)parts->data)->path);
}

static void add_mapping(GArray *mappings, guint *open, const Part *part, hsize_t from, hsize_t to) {
  Mapping *last = *open ? &g_array_index(mappings, Mapping, *open - 1) : NULL;
  if (last && last->count == 1)
    last->stride = to - last->to;
  if (last && to == last->to + last->count * last->stride)
    last->count++;
  else
    *open =
        g_array_append_vals(
            mappings, &(Mapping){.part = part, .from = from, .to = to, .stride = 1, .count = 1}, 1)
            ->len;
}

static gboolean merge(const GArray *parts, GArray *frames, GArray *mappings, GError **error) {
  g_autofree guint *open = g_new0(guint, parts->len);
  g_autofree const char **names = g_new0(const char *, parts->len + 1);
  g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(DqFramePlace));
  for (guint file = 0; file < parts->len; file++) {
    const Part *part = &g_array_index(parts, Part, file);
    names[file] = part->path;
    for (guint number = 0; number < part->frames->len; number++)
      dq_frame_order_add(places, file, get_record(part, number));
  }
  if (!dq_frame_order_sort(places, names, error))
    return FALSE;
  for (guint i = 0; i < places->len; i++) {
    const DqFramePlace *place = &g_array_index(places, DqFramePlace, i);
    const Part *part = &g_array_index(parts, Part, place->file);
    const DqStoredFrame *stored = &g_array_index(part->frames, DqStoredFrame, place->number);
    DqRecord record = stored->record;
    record.discont = place->discont;
    record.pts = place->pts;
    add_mapping(mappings, &open[place->file], part, place->number, i);
    dq_stored_frames_add(frames, &record, 0, 0, stored->angle);
  }
  return TRUE;
}

/* A file in the master's @folder or below it is named from there, so that they can be moved
 * together. */
static char *name_source(const char *path, const char *folder) {
  const gboolean is_below = g_str_has_prefix(path, folder) && path[strlen(folder)] == '/';
  GString *name = g_string_new(path + (is_below ? strlen(folder) + 1 : 0));
  g_string_replace(name, "%", "%%", 0);
  return g_string_free(name, FALSE);
}

static hid_t select_frames(const DqFrameType *type, hsize_t all, hsize_t first, hsize_t stride,
                           hsize_t count) {
  const hid_t space = dq_stack_space_new(type, all, all);
  hsize_t strides[H5S_MAX_RANK], counts[H5S_MAX_RANK], block[H5S_MAX_RANK];
  H5Sget_simple_extent_dims(space, block, NULL);
  for (guint i = 0; i < H5S_MAX_RANK; i++)
    strides[i] = counts[i] = 1;
  strides[0] = stride;
  counts[0] = stride > 1 ? count : 1;
  block[0] = stride > 1 ? 1 : count;
  H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[H5S_MAX_RANK]){first}, strides, counts,
                      block);
  return space;
}

static void add_virtual_stack(hid_t entry, const GArray *mappings, hsize_t frames,
                              const char *folder) {
  const Mapping *first = (const Mapping *)mappings->data;
  const DqFrameType *type = get_record(first->part, 0)->frame.type;
  g_auto(DqId) settings = H5Pcreate(H5P_DATASET_CREATE),
               space = dq_stack_space_new(type, frames, frames);
  for (const Mapping *each = first; each < first + mappings->len; each++) {
    g_autofree char *name = name_source(each->part->path, folder);
    g_auto(DqId) to = select_frames(type, frames, each->to, each->stride, each->count);
    g_auto(DqId) from = select_frames(type, each->part->frames->len, each->from, 1, each->count);
    H5Pset_virtual(settings, to, name, DQ_STACK_PATH, from);
  }
  dq_stack_create_virtual(entry, type, space, settings);
}

static herr_t copy_member(hid_t from, const char *name, const H5L_info_t *link, void *entry) {
  return dq_hdf5_has(*(hid_t *)entry, name)
             ? 0
             : H5Ocopy(from, name, *(hid_t *)entry, name, H5P_DEFAULT, H5P_DEFAULT);
}

/* All that is not about single frames comes from the first part. */
static void write_master(const char *path, const char *folder, const GArray *mappings,
                         const GArray *frames) {
  g_auto(DqId) access = dq_hdf5_file_access_new(),
               file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
  g_auto(DqId) entry = dq_hdf5_add_group(file, "entry", "NXentry");
  g_auto(DqId) model = H5Fopen(((const Mapping *)mappings->data)->part->path, H5F_ACC_RDONLY,
                               H5P_DEFAULT),
               members = H5Gopen2(model, "entry", H5P_DEFAULT);
  dq_hdf5_set_text(file, "default", "entry");
  add_virtual_stack(entry, mappings, frames->len, folder);
  dq_tables_create(entry);
  H5Literate(members, H5_INDEX_NAME, H5_ITER_INC, NULL, copy_member, &entry);
  dq_tables_add(file, 0, (const DqStoredFrame *)frames->data, frames->len, NULL);
  dq_nxmx_add_frames(file, 0, (const DqStoredFrame *)frames->data, frames->len);
}

static gboolean publish_master(const DqSession *session, const char *path, const Part *model,
                               const GArray *mappings, const GArray *frames, GError **error) {
  g_autofree char *given = g_path_get_dirname(path), *folder = realpath(given, NULL);
  g_auto(DqFile) like = dq_file_peek(model->path), draft = {0};
  if (!dq_file_open_beside(&draft, path, DQ_DRAFT, &like, error))
    return FALSE;
  write_master(draft.path, folder, mappings, frames);
  if (dq_session_check(session, "write", path, error) && dq_file_sync(&draft, error) &&
      dq_file_name_draft(draft.path, path, error))
    return TRUE;
  dq_file_remove(draft.path, NULL);
  return FALSE;
}

gboolean dq_hdf5_join(const char *path, const char *const *inputs, DqTypeReader read_type,
                      guint64 *count, GError **error) {
  g_auto(DqSession) session;
  g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(Part)),
                    frames = dq_stored_frames_new();
  g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(Mapping));
  g_array_set_clear_func(parts, clear_part);
  dq_session_open(&session);
  if (dq_file_has_data(path))
    return dq_refuse(error, "\"%s\" exists. The first name is that of the new master file.", path);
  for (; *inputs; inputs++)
    if (!add_part(parts, &session, *inputs, read_type, error))
      return FALSE;
  if (!parts->len)
    return dq_refuse(error, "These files have no frames.");
  if (!merge(parts, frames, mappings, error))
    return FALSE;
  *count = frames->len;
  return publish_master(&session, path, ((const Mapping *)mappings->data)->part, mappings, frames,
                        error);
}
