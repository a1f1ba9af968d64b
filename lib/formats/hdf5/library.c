/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/library.h"

/* A table's chunk is written again whenever it gets rows, so it is small. */
#define TABLE_CHUNK 4096
/* With more, a group would keep its links in trees, which move their nodes as they grow. */
#define MOST_LINKS 1000

/* Not every build of the library has a lock of its own. */
static GRecMutex lock;

static herr_t keep_cause(unsigned depth, const H5E_error2_t *entry, void *session) {
  DqSession *self = session;
  /* A filter that the library lacks is named only above its search for a plugin. */
  if (!self->failure && entry->desc && entry->maj_num != H5E_PLUGIN)
    self->failure = g_utf8_make_valid(entry->desc, -1);
  return 0;
}

static herr_t keep_failure(hid_t stack, void *session) {
  DqSession *self = session;
  H5Ewalk2(stack, H5E_WALK_UPWARD, keep_cause, self);
  self->failure = self->failure ? self->failure : g_strdup("libhdf5 gives no reason");
  return 0;
}

void dq_session_open(DqSession *self) {
  g_rec_mutex_lock(&lock);
  *self = (DqSession){0};
  H5Eget_auto2(H5E_DEFAULT, &self->other_handler, &self->other_data);
  H5Eset_auto2(H5E_DEFAULT, keep_failure, self);
}

void dq_session_close(DqSession *self) {
  H5Eclear2(H5E_DEFAULT);
  H5Eset_auto2(H5E_DEFAULT, self->other_handler, self->other_data);
  g_clear_pointer(&self->failure, g_free);
  g_rec_mutex_unlock(&lock);
}

gboolean dq_session_check(const DqSession *self, const char *action, const char *path,
                          GError **error) {
  const gboolean lacks_filter = self->failure && strstr(self->failure, "is not registered");
  return !self->failure ||
         dq_fail(error, g_str_equal(action, "read") ? DQ_ERROR_READ : DQ_ERROR_WRITE,
                 "Cannot %s \"%s\" as HDF5: %s.%s", action, path, self->failure,
                 lacks_filter ? " Set HDF5_PLUGIN_PATH to the folder of its plugin." : "");
}

gboolean dq_hdf5_has(hid_t group, const char *path) {
  htri_t exists = FALSE;
  H5E_BEGIN_TRY {
    exists = H5Lexists(group, path, H5P_DEFAULT);
  }
  H5E_END_TRY;
  return exists > 0;
}

hid_t dq_hdf5_add_group(hid_t parent, const char *name, const char *nexus_class) {
  g_auto(DqId) settings = H5Pcreate(H5P_GROUP_CREATE);
  H5Pset_link_phase_change(settings, MOST_LINKS, MOST_LINKS);
  const hid_t group = H5Gcreate2(parent, name, H5P_DEFAULT, settings, H5P_DEFAULT);
  dq_hdf5_set_text(group, "NX_class", nexus_class);
  return group;
}

static hid_t make_text_type(void) {
  const hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

static hid_t make_space(hsize_t count) {
  return count ? H5Screate_simple(1, &count, NULL) : H5Screate(H5S_SCALAR);
}

hid_t dq_hdf5_add_numbers(hid_t group, const char *name, hid_t type, const void *numbers,
                          hsize_t count) {
  g_auto(DqId) space = make_space(count);
  const hid_t dataset = H5Dcreate2(group, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers);
  return dataset;
}

hid_t dq_hdf5_add_text(hid_t group, const char *name, const char *text) {
  g_auto(DqId) type = make_text_type();
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  return dq_hdf5_add_numbers(group, name, type, (const void *)&valid, 0);
}

void dq_hdf5_set_numbers(hid_t object, const char *name, hid_t type, const void *numbers,
                         hsize_t count) {
  g_auto(DqId) space = make_space(count);
  g_auto(DqId) attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
  H5Awrite(attribute, type, numbers);
}

void dq_hdf5_set_text(hid_t object, const char *name, const char *text) {
  g_auto(DqId) type = make_text_type();
  dq_hdf5_set_numbers(object, name, type, (const void *)&text, 0);
}

hid_t dq_hdf5_add_table(hid_t group, const char *name, hid_t type, hsize_t width,
                        const void *fill) {
  const int axes = width ? 2 : 1;
  const hsize_t rows =
      MAX(TABLE_CHUNK / MAX(width * H5Tget_size(type), MAX(H5Tget_size(type), 1)), 1);
  g_auto(DqId) space =
      H5Screate_simple(axes, (hsize_t[]){0, width}, (hsize_t[]){H5S_UNLIMITED, width});
  g_auto(DqId) settings = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(settings, axes, (hsize_t[]){rows, width});
  if (fill)
    H5Pset_fill_value(settings, type, fill);
  return H5Dcreate2(group, name, type, space, H5P_DEFAULT, settings, H5P_DEFAULT);
}

/* Returns the number of its axes. */
static int get_shape(hid_t dataset, hsize_t lengths[H5S_MAX_RANK]) {
  g_auto(DqId) space = H5Dget_space(dataset);
  lengths[0] = 0;
  return H5Sget_simple_extent_dims(space, lengths, NULL);
}

hsize_t dq_hdf5_count_rows(hid_t dataset) {
  hsize_t lengths[H5S_MAX_RANK];
  get_shape(dataset, lengths);
  return lengths[0];
}

void dq_hdf5_set_rows(hid_t dataset, hsize_t rows) {
  hsize_t lengths[H5S_MAX_RANK];
  get_shape(dataset, lengths);
  lengths[0] = rows;
  H5Dset_extent(dataset, lengths);
}

/* Returns the rows' place in the file, and gives their shape in @memory. */
static hid_t select_rows(hid_t dataset, hsize_t first, hsize_t count, DqId *memory) {
  hsize_t lengths[H5S_MAX_RANK];
  const int axes = get_shape(dataset, lengths);
  const hid_t space = H5Dget_space(dataset);
  lengths[0] = count;
  H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[H5S_MAX_RANK]){first}, NULL, lengths, NULL);
  *memory = H5Screate_simple(axes, lengths, NULL);
  return space;
}

void dq_hdf5_write_rows(hid_t dataset, hsize_t first, hsize_t count, hid_t type, const void *rows) {
  g_auto(DqId) memory = 0;
  if (!count)
    return;
  dq_hdf5_set_rows(dataset, first + count);
  g_auto(DqId) space = select_rows(dataset, first, count, &memory);
  H5Dwrite(dataset, type, memory, space, H5P_DEFAULT, rows);
}

void dq_hdf5_read_rows(hid_t dataset, hsize_t first, hsize_t count, hid_t type, void *rows) {
  g_auto(DqId) memory = 0;
  g_auto(DqId) space = count ? select_rows(dataset, first, count, &memory) : 0;
  if (count)
    H5Dread(dataset, type, memory, space, H5P_DEFAULT, rows);
}
