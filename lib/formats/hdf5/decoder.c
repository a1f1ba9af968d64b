/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/decoder.h"

#include "dsp/compress/bslz4.h"
#include "formats/hdf5/stack.h"
#include "reorder/layout.h"

#define LZ4_FILTER 32004

struct DqDecoder {
  DqId dataset, type;
  gboolean is_decoded; /* Otherwise the library reads it. */
  guint shuffled_size; /* The bytes that are shuffled as one, or 0 for LZ4 alone. */
  int axes;
  hsize_t lengths[H5S_MAX_RANK], chunk[H5S_MAX_RANK];
  gsize element_size, chunk_size, frame_size;

  /* The frames that were decompressed last, unless each chunk is one frame. */
  guint8 *cache;
  hsize_t cached_first, cached_count;
};

/* The part of one chunk that is wanted, by its place in the dataset. */
typedef struct {
  hsize_t origin[H5S_MAX_RANK]; /* Of the chunk. */
  hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
} Box;

/* Of the axes from @first on. It is 0 if that is more than any frame has. */
static gsize measure(const DqDecoder *self, const hsize_t *lengths, int first) {
  guint64 size = self->element_size;
  for (int axis = first; axis < self->axes; axis++)
    if (!g_uint64_checked_mul(&size, size, lengths[axis]))
      return 0;
  return size <= DQ_MAX_FRAME ? size : 0;
}

static gboolean read_filter(DqDecoder *self, hid_t creation) {
  unsigned parameters[DQ_BITSHUFFLE_PARAMETERS] = {0};
  size_t count = G_N_ELEMENTS(parameters);
  const H5Z_filter_t filter =
      H5Pget_nfilters(creation) == 1
          ? H5Pget_filter2(creation, 0, NULL, &count, parameters, 0, NULL, NULL)
          : H5Z_FILTER_NONE;
  if (filter == DQ_BITSHUFFLE_FILTER && parameters[DQ_BITSHUFFLE_CODEC] == DQ_BITSHUFFLE_LZ4)
    self->shuffled_size = parameters[DQ_BITSHUFFLE_ELEMENT_SIZE];
  return self->shuffled_size || filter == LZ4_FILTER;
}

DqDecoder *dq_decoder_new(hid_t dataset) {
  g_auto(DqId) creation = H5Dget_create_plist(dataset), space = H5Dget_space(dataset);
  DqDecoder *self = g_new(DqDecoder, 1);
  *self = (DqDecoder){.dataset = dataset, .type = H5Dget_type(dataset)};
  self->axes = H5Sget_simple_extent_dims(space, self->lengths, NULL);
  self->element_size = H5Tget_size(self->type);
  self->is_decoded = read_filter(self, creation) &&
                     H5Pget_chunk(creation, H5S_MAX_RANK, self->chunk) == self->axes &&
                     (self->chunk_size = measure(self, self->chunk, 0)) &&
                     (self->frame_size = measure(self, self->lengths, 1));
  return self;
}

void dq_decoder_free(DqDecoder *self) {
  dq_id_clear(&self->type);
  dq_id_clear(&self->dataset);
  g_free(self->cache);
  g_free(self);
}

/* FALSE for a chunk that was never written or is not compressed. The library reads those itself. */
static gboolean read_chunk(const DqDecoder *self, DqSession *session, const hsize_t *origin,
                           guint8 *to) {
  g_autoptr(GError) error = NULL;
  hsize_t size = 0;
  guint32 skipped_filters = 0;
  H5E_BEGIN_TRY {
    H5Dget_chunk_storage_size(self->dataset, origin, &size);
  }
  H5E_END_TRY;
  g_autofree guint8 *stored = g_try_malloc(size);
  if (!stored || H5Dread_chunk(self->dataset, H5P_DEFAULT, origin, &skipped_filters, stored) < 0 ||
      skipped_filters)
    return FALSE;
  if (!(self->shuffled_size
            ? dq_bslz4_decompress(stored, size, self->shuffled_size, to, self->chunk_size, &error)
            : dq_lz4_decompress(stored, size, to, self->chunk_size, &error)) &&
      !session->failure)
    session->failure = g_strndup(error->message, strlen(error->message) - 1);
  return TRUE;
}

/* Copies the rows of @box from its decompressed @chunk into the cache. */
static void copy_box(const DqDecoder *self, const Box *box, const guint8 *chunk) {
  const int last = self->axes - 1;
  hsize_t at[H5S_MAX_RANK] = {0};
  for (int carried = 0; carried >= 0;) {
    hsize_t from = box->start[0] - box->origin[0] + at[0], to = at[0];
    for (int axis = 1; axis <= last; axis++) {
      from = from * self->chunk[axis] + at[axis];
      to = to * self->lengths[axis] + box->start[axis] + at[axis];
    }
    memcpy(self->cache + to * self->element_size, chunk + from * self->element_size,
           box->count[last] * self->element_size);
    for (carried = last - 1; carried >= 0 && ++at[carried] == box->count[carried]; carried--)
      at[carried] = 0;
  }
}

static void read_box_by_library(const DqDecoder *self, const Box *box) {
  hsize_t lengths[H5S_MAX_RANK], start[H5S_MAX_RANK];
  memcpy(lengths, self->lengths, sizeof lengths);
  memcpy(start, box->start, sizeof start);
  lengths[0] = box->count[0];
  start[0] = 0;
  g_auto(DqId) from = H5Dget_space(self->dataset), to = H5Screate_simple(self->axes, lengths, NULL);
  H5Sselect_hyperslab(from, H5S_SELECT_SET, box->start, NULL, box->count, NULL);
  H5Sselect_hyperslab(to, H5S_SELECT_SET, start, NULL, box->count, NULL);
  H5Dread(self->dataset, self->type, to, from, H5P_DEFAULT, self->cache);
}

/* Caches the frames from @first on that share their chunks, as far as they fit. */
static void fill_cache(DqDecoder *self, DqSession *session, hsize_t first) {
  const hsize_t room = CLAMP(DQ_CHUNK_CACHE / self->frame_size, 1, self->chunk[0]);
  Box box = {.origin = {first - first % self->chunk[0]}, .start = {first}};
  box.count[0] = MIN(room, MIN(box.origin[0] + self->chunk[0], self->lengths[0]) - first);
  g_autofree guint8 *chunk = g_try_malloc(self->chunk_size);
  self->cache = self->cache ? self->cache : g_try_malloc(room * self->frame_size);
  if ((!chunk || !self->cache) && !session->failure)
    session->failure = g_strdup("there is not enough memory for its chunks");
  for (int carried = 1; carried > 0 && !session->failure;) {
    for (int axis = 1; axis < self->axes; axis++) {
      box.start[axis] = box.origin[axis];
      box.count[axis] = MIN(self->chunk[axis], self->lengths[axis] - box.origin[axis]);
    }
    if (read_chunk(self, session, box.origin, chunk))
      copy_box(self, &box, chunk);
    else
      read_box_by_library(self, &box);
    for (carried = self->axes - 1;
         carried > 0 && (box.origin[carried] += self->chunk[carried]) >= self->lengths[carried];
         carried--)
      box.origin[carried] = 0;
  }
  self->cached_first = first;
  self->cached_count = session->failure ? 0 : box.count[0];
}

static gboolean has_chunk_per_frame(const DqDecoder *self) {
  return self->chunk[0] == 1 &&
         memcmp(self->chunk + 1, self->lengths + 1, (self->axes - 1) * sizeof(hsize_t)) == 0;
}

void dq_decoder_read(DqDecoder *self, DqSession *session, hsize_t number, guint8 *to) {
  if (self->is_decoded && !has_chunk_per_frame(self)) {
    if (number - self->cached_first >= self->cached_count)
      fill_cache(self, session, number);
    if (self->cached_count)
      memcpy(to, self->cache + (number - self->cached_first) * self->frame_size, self->frame_size);
  } else if (!self->is_decoded || !read_chunk(self, session, (hsize_t[H5S_MAX_RANK]){number}, to)) {
    dq_hdf5_read_rows(self->dataset, number, 1, self->type, to);
  }
}
