/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/virtual.h"

#include "formats/hdf5/decoder.h"
#include "formats/hdf5/reader.h"
#include "formats/hdf5/stack.h"

/* A regular selection, as H5Sselect_hyperslab() takes it. */
typedef struct {
  hsize_t start[DQ_MAX_AXES + 1], stride[DQ_MAX_AXES + 1], count[DQ_MAX_AXES + 1],
      block[DQ_MAX_AXES + 1];
} Slab;

typedef struct {
  char *path, *name; /* Of the source's file and dataset. */
  Slab to, from;

  /* These are set while the source is open. */
  DqDecoder *decoder;
  DqId to_space, from_space; /* Each is one frame, with the samples that are mapped. */
  hsize_t frames;
} Mapping;

struct DqVirtual {
  hid_t stack;
  DqId creation, type;
  GArray *mappings;
  gboolean is_regular;
};

/* @space has a selection in @dataset. */
static gboolean read_slab(hid_t space, hid_t dataset, Slab *slab) {
  g_auto(DqId) extent = H5Dget_space(dataset);
  *slab = (Slab){0};
  if (H5Sget_select_type(space) == H5S_SEL_ALL) {
    for (int axis = H5Sget_simple_extent_dims(extent, slab->block, NULL); axis-- > 0;)
      slab->stride[axis] = slab->count[axis] = 1;
    return TRUE;
  }
  return H5Sget_select_type(space) == H5S_SEL_HYPERSLABS &&
         H5Sget_simple_extent_ndims(space) == H5Sget_simple_extent_ndims(extent) &&
         H5Sis_regular_hyperslab(space) > 0 &&
         H5Sget_regular_hyperslab(space, slab->start, slab->stride, slab->count, slab->block) >= 0;
}

/* Finds how many of the frames that @slab selects come before frame @number, if that is one. */
static gboolean find_place(const Slab *slab, hsize_t number, hsize_t *place) {
  const hsize_t stride = *slab->count > 1 ? *slab->stride : *slab->block,
                offset = number - *slab->start;
  if (number < *slab->start || !stride || offset / stride >= *slab->count)
    return FALSE;
  *place = offset / stride * *slab->block + offset % stride;
  return offset % stride < *slab->block;
}

static gboolean has_passed(const Slab *slab, hsize_t number) {
  return *slab->count != H5S_UNLIMITED && number >= *slab->start &&
         number - *slab->start >= (*slab->count - 1) * *slab->stride + *slab->block;
}

static hid_t select_in_frame(hid_t dataset, const Slab *slab) {
  g_auto(DqId) extent = H5Dget_space(dataset);
  hsize_t lengths[H5S_MAX_RANK];
  const int axes = H5Sget_simple_extent_dims(extent, lengths, NULL);
  const hid_t space = H5Screate_simple(axes - 1, lengths + 1, NULL);
  H5Sselect_hyperslab(space, H5S_SELECT_SET, slab->start + 1, slab->stride + 1, slab->count + 1,
                      slab->block + 1);
  return space;
}

static void close_source(Mapping *mapping) {
  g_clear_pointer(&mapping->decoder, dq_decoder_free);
  dq_id_clear(&mapping->to_space);
  dq_id_clear(&mapping->from_space);
}

static void clear_mapping(gpointer data) {
  Mapping *mapping = data;
  close_source(mapping);
  g_free(mapping->path);
  g_free(mapping->name);
}

/* FALSE unless each of its frames gives the samples of one frame of the stack, as they are. */
static gboolean open_source(DqVirtual *self, DqSession *session, guint number) {
  Mapping *mapping = &g_array_index(self->mappings, Mapping, number);
  g_auto(DqId) file =
      mapping->path ? dq_hdf5_open(session, mapping->path, NULL) : H5Iget_file_id(self->stack);
  const hid_t source = H5Dopen2(file, mapping->name, H5P_DEFAULT);
  g_auto(DqId) type = H5Dget_type(source), space = H5Pget_virtual_srcspace(self->creation, number);
  mapping->decoder = dq_decoder_new(source);
  mapping->frames = dq_hdf5_count_rows(source);
  if (session->failure || !dq_stack_read_type(source, &(DqFrameType){0}) ||
      H5Tequal(type, self->type) <= 0 || !read_slab(space, source, &mapping->from))
    return FALSE;
  mapping->to_space = select_in_frame(self->stack, &mapping->to);
  mapping->from_space = select_in_frame(source, &mapping->from);
  return H5Sselect_valid(mapping->to_space) > 0 && H5Sselect_valid(mapping->from_space) > 0 &&
         H5Sget_select_npoints(mapping->to_space) == H5Sget_select_npoints(mapping->from_space);
}

static gboolean is_whole(hid_t space) {
  return H5Sget_select_npoints(space) == H5Sget_simple_extent_npoints(space);
}

static herr_t give_samples(const void **samples, size_t *size, void *array) {
  *samples = g_bytes_get_data(array, size);
  return 0;
}

static void read_part(const DqVirtual *self, DqSession *session, const Mapping *mapping,
                      hsize_t number, guint8 *to) {
  const gsize element = H5Tget_size(self->type),
              size = element * H5Sget_select_npoints(mapping->from_space);
  g_autofree guint8 *frame = g_malloc(element * H5Sget_simple_extent_npoints(mapping->from_space));
  guint8 *selected = g_malloc(size);
  g_autoptr(GBytes) samples = g_bytes_new_take(selected, size);
  dq_decoder_read(mapping->decoder, session, number, frame);
  H5Dgather(mapping->from_space, frame, self->type, size, selected, NULL, NULL);
  H5Dscatter(give_samples, samples, self->type, mapping->to_space, to);
}

static void fill_frame(const DqVirtual *self, guint8 *to) {
  g_auto(DqId) extent = H5Dget_space(self->stack);
  const hsize_t samples = H5Sget_simple_extent_npoints(extent) / dq_hdf5_count_rows(self->stack);
  g_auto(DqId) space = H5Screate_simple(1, &samples, NULL);
  guint64 value[2] = {0};
  H5D_fill_value_t status = H5D_FILL_VALUE_UNDEFINED;
  H5Pfill_value_defined(self->creation, &status);
  if (status == H5D_FILL_VALUE_USER_DEFINED)
    H5Pget_fill_value(self->creation, self->type, value);
  H5Dfill(value, self->type, to, self->type, space);
}

/* A source is open only while its frames are read, since a series may have thousands of files. */
gboolean dq_virtual_read(DqVirtual *self, DqSession *session, hsize_t number, guint8 *to) {
  gboolean is_filled = FALSE;
  for (guint i = 0; i < self->mappings->len && self->is_regular; i++) {
    Mapping *mapping = &g_array_index(self->mappings, Mapping, i);
    const Slab *from = &mapping->from;
    hsize_t place;
    if (number < *mapping->to.start || has_passed(&mapping->to, number))
      close_source(mapping);
    if (!find_place(&mapping->to, number, &place))
      continue;
    if (!mapping->decoder && !(self->is_regular = open_source(self, session, i)))
      break;
    const hsize_t block = MAX(*from->block, 1),
                  source = *from->start + place / block * *from->stride + place % block;
    if (source >= mapping->frames)
      continue;
    if (is_whole(mapping->to_space) && is_whole(mapping->from_space)) {
      dq_decoder_read(mapping->decoder, session, source, to);
    } else {
      if (!is_filled)
        fill_frame(self, to);
      read_part(self, session, mapping, source, to);
    }
    is_filled = TRUE;
  }
  return is_filled && self->is_regular;
}

/* In these names, %% stands for a percent sign. A %b stands for many names, and gives NULL. */
static char *unescape(const char *pattern) {
  g_auto(GStrv) parts = g_strsplit(pattern, "%%", -1);
  for (guint i = 0; parts[i]; i++)
    if (strstr(parts[i], "%b"))
      return NULL;
  return g_strjoinv("%", parts);
}

/* As in the library, an absolute @name is tried first as it is, and any other beside the master. */
static char *find_source(const char *master, const char *name) {
  g_autofree char *folder = g_path_get_dirname(master), *base = g_path_get_basename(name);
  const gboolean is_absolute = g_path_is_absolute(name);
  g_autofree char *beside = g_build_filename(folder, is_absolute ? base : name, NULL);
  const char *first = is_absolute ? name : beside, *second = is_absolute ? beside : name;
  return g_strdup(dq_file_has_data(first) ? first : dq_file_has_data(second) ? second : NULL);
}

/* The library would give the fill value for the frames of a file that is absent. */
static gboolean add_mapping(DqVirtual *self, gsize number, GError **error) {
  char master[PATH_MAX] = "", file_pattern[PATH_MAX] = "", name_pattern[PATH_MAX] = "";
  H5Fget_name(self->stack, master, sizeof master);
  H5Pget_virtual_filename(self->creation, number, file_pattern, sizeof file_pattern);
  H5Pget_virtual_dsetname(self->creation, number, name_pattern, sizeof name_pattern);
  g_autofree char *file = unescape(file_pattern);
  g_auto(DqId) space = H5Pget_virtual_vspace(self->creation, number);
  const gboolean has_own_file = file && !g_str_equal(file, ".");
  Mapping mapping = {.path = has_own_file ? find_source(master, file) : NULL,
                     .name = unescape(name_pattern)};
  self->is_regular &= file && mapping.name && read_slab(space, self->stack, &mapping.to);
  g_array_append_val(self->mappings, mapping);
  return !has_own_file || mapping.path ||
         dq_fail(error, DQ_ERROR_NOT_FOUND,
                 "\"%s\" has its frames in \"%s\", which is not there. Put that file back.", master,
                 file);
}

DqVirtual *dq_virtual_new(hid_t stack, GError **error) {
  DqVirtual *self = g_new(DqVirtual, 1);
  size_t count = 0;
  *self = (DqVirtual){.stack = stack,
                      .creation = H5Dget_create_plist(stack),
                      .type = H5Dget_type(stack),
                      .mappings = g_array_new(FALSE, FALSE, sizeof(Mapping)),
                      .is_regular = TRUE};
  g_array_set_clear_func(self->mappings, clear_mapping);
  if (H5Pget_layout(self->creation) == H5D_VIRTUAL)
    H5Pget_virtual_count(self->creation, &count);
  for (gsize i = 0; self && i < count; i++)
    if (!add_mapping(self, i, error))
      g_clear_pointer(&self, dq_virtual_free);
  return self;
}

void dq_virtual_free(DqVirtual *self) {
  g_array_unref(self->mappings);
  dq_id_clear(&self->type);
  dq_id_clear(&self->creation);
  g_free(self);
}
