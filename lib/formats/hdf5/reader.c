/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/reader.h"

#include "base/text.h"
#include "data/validity.h"
#include "formats/fixed-framing.h"
#include "formats/hdf5/decoder.h"
#include "formats/hdf5/stack.h"
#include "formats/hdf5/tables.h"
#include "formats/hdf5/virtual.h"

#define LONGEST_INDEX (16 * DQ_GIB)
#define MOST_NAMED 8

typedef struct {
  DqDecoder *decoder;
  DqVirtual *virtual;
  guint64 end; /* The number of the frame after its last. */
} Stack;

/* The frames of its stacks, as if they lay end to end in a file. */
typedef struct {
  DqFrameIndex frame_index;
  DqFrameIndex *listed;
  char *path;
  DqId file;
  GArray *stacks;
  DqFrameType type;
  gboolean keeps_fill; /* The frame that was got last had no zeros in its holes. */
} Frames;

static gboolean get(DqFrameIndex *frame_index, guint64 number, DqRecord *record, guint64 *offset,
                    GError **error) {
  Frames *self = (Frames *)frame_index;
  if (!self->listed->get(self->listed, number, record, offset, error))
    return FALSE;
  self->keeps_fill = record->has_filled_holes;
  return TRUE;
}

static gint64 find_pts(DqFrameIndex *frame_index, guint64 number) {
  DqFrameIndex *listed = ((Frames *)frame_index)->listed;
  return listed->find_pts(listed, number);
}

/* The file has its fill value in the holes, which would pass for a strong signal in a format that
 * cannot mark them. */
static void clear_holes(const DqFrame *frame, guint8 *samples) {
  g_autoptr(GArray) holes =
      frame->type && frame->info->missing ? dq_validity_get_holes(frame) : NULL;
  for (guint i = 0; holes && i < holes->len; i++)
    memset(samples + g_array_index(holes, DqHole, i).offset, 0,
           g_array_index(holes, DqHole, i).size);
}

static gboolean read_samples(gpointer frame_index, guint64 offset, const DqFrame *frame, guint8 *to,
                             GError **error) {
  const Frames *self = frame_index;
  const gsize size = frame->size;
  const Stack *first = (const Stack *)self->stacks->data, *stack = first;
  g_auto(DqSession) session;
  dq_session_open(&session);
  if (size != dq_frame_type_size(&self->type) || offset % size)
    return dq_fail(error, DQ_ERROR_READ,
                   "The index in \"%s\" does not fit its data. Set dataset=" DQ_STACK_PATH
                   " to read that without it.",
                   self->path);
  while (stack->end <= offset / size)
    stack++;
  const hsize_t number = offset / size - (stack > first ? stack[-1].end : 0);
  if (!dq_virtual_read(stack->virtual, &session, number, to) && !session.failure)
    dq_decoder_read(stack->decoder, &session, number, to);
  if (!self->keeps_fill)
    clear_holes(frame, to);
  return dq_session_check(&session, "read", self->path, error);
}

static void clear_stack(gpointer data) {
  Stack *stack = data;
  g_clear_pointer(&stack->virtual, dq_virtual_free);
  dq_decoder_free(stack->decoder);
}

static void free_frames(DqFrameIndex *frame_index) {
  Frames *self = (Frames *)frame_index;
  g_auto(DqSession) session;
  dq_session_open(&session);
  if (self->listed) {
    g_clear_error(&self->listed->failure);
    self->listed->free(self->listed);
  }
  g_array_unref(self->stacks);
  dq_id_clear(&self->file);
  g_free(self->path);
  g_free(self);
}

/* Another program's file that is being written opens only in the mode for SWMR. */
hid_t dq_hdf5_open(DqSession *session, const char *path, GError **error) {
  if (dq_journal_finds_tear(path)) {
    g_autofree char *quoted = g_shell_quote(path);
    g_set_error(
        error, DQ_ERROR, DQ_ERROR_READ,
        "A power cut has left a write to \"%s\" half done. Mend it with: gst-daqiri mend %s", path,
        quoted);
    return H5I_INVALID_HID;
  }
  hid_t file = H5I_INVALID_HID;
  H5E_BEGIN_TRY {
    file = H5Fopen(path, H5F_ACC_RDONLY | (dq_file_check_idle(path, NULL) ? 0 : H5F_ACC_SWMR_READ),
                   H5P_DEFAULT);
  }
  H5E_END_TRY;
  file = file > 0 ? file : H5Fopen(path, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, H5P_DEFAULT);
  dq_session_check(session, "read", path, error);
  return file;
}

static gboolean add_stack(Frames *self, const DqSession *session, const char *name,
                          GError **error) {
  g_auto(DqId) access = H5Pcreate(H5P_DATASET_ACCESS);
  const gboolean is_first = self->stacks->len == 0;
  if (!dq_hdf5_has(self->file, name))
    return dq_fail(error, DQ_ERROR_NOT_FOUND,
                   "\"%s\" has no dataset %s. h5ls -r lists those that it has.", self->path, name);
  if (!dq_hdf5_has(self->file, DQ_INDEX_PATH))
    H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT,
                       is_first ? DQ_CHUNK_CACHE : H5D_CHUNK_CACHE_NBYTES_DEFAULT, 1);
  const hid_t dataset = H5Dopen2(self->file, name, access);
  Stack stack = {.decoder = dq_decoder_new(dataset), .end = dq_hdf5_count_rows(dataset)};
  stack.end += is_first ? 0 : g_array_index(self->stacks, Stack, self->stacks->len - 1).end;
  g_array_append_val(self->stacks, stack);
  if (!dq_session_check(session, "read", self->path, error))
    return FALSE;
  if (!(is_first ? dq_stack_read_type(dataset, &self->type)
                 : dq_stack_holds(dataset, &self->type)) ||
      stack.end > G_MAXINT64 / dq_frame_type_size(&self->type))
    return dq_fail(error, DQ_ERROR_READ,
                   "%s in \"%s\" is no stack of equal frames. It needs 2 to 9 axes of integers or "
                   "floats, with up to 16 GiB a frame.",
                   name, self->path);
  Stack *added = &g_array_index(self->stacks, Stack, self->stacks->len - 1);
  added->virtual = dq_virtual_new(dataset, error);
  return added->virtual != NULL;
}

static herr_t note_stack(hid_t group, const char *name, const H5L_info_t *link, void *names) {
  g_auto(DqId) object = link->type == H5L_TYPE_HARD ? H5Oopen(group, name, H5P_DEFAULT) : 0;
  DqFrameType type;
  if (object > 0 && H5Iget_type(object) == H5I_DATASET && dq_stack_read_type(object, &type) &&
      type.shape.axes >= 2)
    g_ptr_array_add(names, g_strconcat("/", name, NULL));
  return 0;
}

static gboolean add_only_stack(Frames *self, const DqSession *session, GError **error) {
  g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, g_free, TRUE);
  H5Lvisit(self->file, H5_INDEX_NAME, H5_ITER_INC, note_stack, names);
  if (names->len == 1)
    return add_stack(self, session, names->pdata[0], error);
  const guint count = names->len;
  g_ptr_array_set_size(names, (int)MIN(count, MOST_NAMED));
  g_autofree char *list = count ? g_strjoinv(", ", (GStrv)names->pdata) : NULL;
  return dq_refuse(error,
                   "\"%s\" has %u stacks of images%s%s. Set dataset to the one whose first axis "
                   "counts the frames.",
                   self->path, count, count ? ", such as " : "", count ? list : "");
}

/* DECTRIS's master files link to their data files by numbers. */
static gboolean add_stacks(Frames *self, const DqSession *session, const char *dataset,
                           GError **error) {
  if (dq_text_is_set(dataset) || dq_hdf5_has(self->file, DQ_STACK_PATH))
    return add_stack(self, session, dq_text_is_set(dataset) ? dataset : DQ_STACK_PATH, error);
  for (guint number = 1;; number++) {
    g_autofree char *name = g_strdup_printf(DQ_STACK_PATH "_%06u", number);
    if (!dq_hdf5_has(self->file, name))
      return number > 1 || add_only_stack(self, session, error);
    if (!add_stack(self, session, name, error))
      return FALSE;
  }
}

/* After a crash the index may list a few frames more than the stack counts yet. */
static DqFrameIndex *read_index(Frames *self, const DqSession *session, const DqReplayInput *input,
                                guint64 frames, GError **error) {
  g_auto(DqId) table = H5Dopen2(self->file, DQ_INDEX_PATH, H5P_DEFAULT),
               space = H5Dget_space(table);
  const guint64 length = dq_hdf5_count_rows(table), size = dq_frame_type_size(&self->type);
  guint8 *bytes =
      H5Sget_simple_extent_ndims(space) == 1 && length <= MIN(LONGEST_INDEX, input->file->size)
          ? g_try_malloc(length)
          : NULL;
  g_autoptr(GBytes) text = g_bytes_new_take(bytes, bytes ? length : 0);
  g_autofree char *name = g_strconcat(self->path, ":" DQ_INDEX_PATH, NULL);
  dq_hdf5_read_rows(table, 0, g_bytes_get_size(text), H5T_NATIVE_UINT8, bytes);
  if (!dq_session_check(session, "read", self->path, error))
    return NULL;
  DqFrameIndex *listed = dq_frame_index_parse(input, name, text, frames * size, error);
  if (listed && listed->count == frames)
    g_clear_error(&listed->failure);
  else if (listed && !listed->failure)
    dq_report_loss(input->report, DQ_REPLAY_UNLISTED, (frames - listed->count) * size,
                   "%lu frames of \"%s\" are left out, because its index does not list them. Set "
                   "dataset=" DQ_STACK_PATH " to read all.",
                   frames - listed->count, self->path);
  return listed;
}

static DqFrameIndex *list_frames(Frames *self, const DqSession *session, const DqReplayInput *input,
                                 GError **error) {
  const guint64 frames = g_array_index(self->stacks, Stack, self->stacks->len - 1).end;
  const gboolean is_own = dq_hdf5_has(self->file, DQ_INDEX_PATH);
  if (is_own && !dq_text_is_set(input->settings->dataset))
    return read_index(self, session, input, frames, error);
  const DqRun run = {.size = frames * dq_frame_type_size(&self->type)};
  GArray *runs = g_array_new(FALSE, FALSE, sizeof run),
         *holes = g_array_new(FALSE, FALSE, sizeof(DqFileHole));
  g_array_append_vals(holes, &(DqFileHole){.end = run.size, .is_unknown = TRUE}, is_own);
  dq_report_notice(input->report, DQ_NOTICE_INFO,
                   "\"%s\" is read without an index, so its times are not known and %s.",
                   self->path, is_own ? "neither are its holes" : "its masks show no holes");
  return dq_fixed_framing_new(&self->type, g_array_append_val(runs, run), holes);
}

DqFrameIndex *dq_hdf5_list_frames(const DqReplayInput *input, GError **error) {
  g_auto(DqSession) session;
  dq_session_open(&session);
  Frames *self = g_new(Frames, 1);
  *self = (Frames){.frame_index = {.get = get,
                                   .find_pts = find_pts,
                                   .read_samples = read_samples,
                                   .free = free_frames},
                   .path = g_strdup(input->file->path),
                   .file = dq_hdf5_open(&session, input->file->path, error),
                   .stacks = g_array_new(FALSE, FALSE, sizeof(Stack))};
  g_array_set_clear_func(self->stacks, clear_stack);
  if (self->file < 0 || !add_stacks(self, &session, input->settings->dataset, error) ||
      !(self->listed = list_frames(self, &session, input, error))) {
    free_frames(&self->frame_index);
    return NULL;
  }
  self->frame_index.count = self->listed->count;
  self->frame_index.is_recorded = self->listed->is_recorded;
  self->frame_index.end_pts = self->listed->end_pts;
  self->frame_index.failure = g_steal_pointer(&self->listed->failure);
  return &self->frame_index;
}
