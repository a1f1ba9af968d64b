/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/hdf5/stack.h"

#include "dsp/compress/chunker.h"
#include "reorder/layout.h"

/* As h5py has NumPy's complex types. Other complex samples get a last axis of 2. */
static gboolean is_compound(const DqFrameType *type) {
  return dq_chunk_element_size(type) > type->bits / 8;
}

static hid_t make_number_type(const DqFrameType *type) {
  const hid_t number =
      H5Tcopy(type->kind == DQ_SAMPLE_FLOAT ? (type->bits == 64 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE)
              : type->kind == DQ_SAMPLE_SIGNED ? H5T_STD_I64LE
                                               : H5T_STD_U64LE);
  if (type->kind == DQ_SAMPLE_FLOAT && type->bits == 16) {
    H5Tset_fields(number, 15, 10, 5, 0, 10);
    H5Tset_ebias(number, 15);
  }
  H5Tset_size(number, type->bits / 8);
  H5Tset_order(number, type->big_endian ? H5T_ORDER_BE : H5T_ORDER_LE);
  return number;
}

static hid_t make_element_type(const DqFrameType *type) {
  if (!is_compound(type))
    return make_number_type(type);
  g_auto(DqId) number = make_number_type(type);
  const hid_t pair = H5Tcreate(H5T_COMPOUND, type->bits / 4);
  H5Tinsert(pair, "r", 0, number);
  H5Tinsert(pair, "i", type->bits / 8, number);
  return pair;
}

static int list_lengths(const DqFrameType *type, hsize_t frames, hsize_t *lengths) {
  int axes = 0;
  lengths[axes++] = frames;
  for (guint i = 0; i < type->shape.axes; i++)
    lengths[axes++] = type->shape.lengths[i];
  if (type->is_complex && !is_compound(type))
    lengths[axes++] = 2;
  return axes;
}

hid_t dq_stack_space_new(const DqFrameType *type, hsize_t frames, hsize_t most_frames) {
  hsize_t lengths[H5S_MAX_RANK], most[H5S_MAX_RANK];
  list_lengths(type, most_frames, most);
  return H5Screate_simple(list_lengths(type, frames, lengths), lengths, most);
}

static hid_t create_dataset(hid_t group, const DqFrameType *type, hid_t space, hid_t settings) {
  g_auto(DqId) element = make_element_type(type);
  const guint64 number = dq_chunk_fill(type);
  guint8 fill[2 * sizeof number];
  memcpy(mempcpy(fill, &number, type->bits / 8), &number, type->bits / 8);
  H5Pset_fill_value(settings, element, fill);
  const hid_t stack = H5Dcreate_anon(group, element, space, settings, H5P_DEFAULT);
  dq_hdf5_set_numbers(stack, "missing_value", element, fill, 0);
  return stack;
}

static void link_stack(hid_t entry, hid_t stack) {
  g_auto(DqId) group = dq_hdf5_add_group(entry, "data", "NXdata");
  dq_hdf5_set_text(entry, "default", "data");
  dq_hdf5_set_text(group, "signal", "data");
  H5Olink(stack, group, "data", H5P_DEFAULT, H5P_DEFAULT);
}

void dq_stack_create_virtual(hid_t entry, const DqFrameType *type, hid_t space, hid_t settings) {
  g_auto(DqId) stack = create_dataset(entry, type, space, settings);
  link_stack(entry, stack);
}

/* The filter gets its parameters from number @first on, and without any there is no filter. It is
 * optional, so the library need not have it. */
static hid_t create_chunked(hid_t entry, const DqFrameType *type, guint first) {
  const unsigned parameters[DQ_BITSHUFFLE_PARAMETERS] = {[DQ_BITSHUFFLE_MINOR_VERSION] = 4,
                                                         [DQ_BITSHUFFLE_ELEMENT_SIZE] =
                                                             dq_chunk_element_size(type),
                                                         [DQ_BITSHUFFLE_CODEC] = DQ_BITSHUFFLE_LZ4};
  g_auto(DqId) space = dq_stack_space_new(type, 0, H5S_UNLIMITED),
               settings = H5Pcreate(H5P_DATASET_CREATE);
  hsize_t chunk[H5S_MAX_RANK];
  H5Pset_chunk(settings, list_lengths(type, 1, chunk), chunk);
  if (first < DQ_BITSHUFFLE_PARAMETERS)
    H5Pset_filter(settings, DQ_BITSHUFFLE_FILTER, H5Z_FLAG_OPTIONAL,
                  DQ_BITSHUFFLE_PARAMETERS - first, parameters + first);
  return create_dataset(entry, type, space, settings);
}

/* Where bitshuffle's own plugin is loaded, that puts the first parameters before those it is given.
 */
void dq_stack_create(hid_t entry, const DqFrameType *type, gboolean is_compressed) {
  size_t count = 0;
  g_auto(DqId) stack = create_chunked(entry, type, is_compressed ? 0 : DQ_BITSHUFFLE_PARAMETERS),
               settings = H5Dget_create_plist(stack);
  if (is_compressed)
    H5Pget_filter2(settings, 0, NULL, &count, NULL, 0, NULL, NULL);
  if (count > DQ_BITSHUFFLE_PARAMETERS) {
    dq_id_clear(&stack);
    stack = create_chunked(entry, type, DQ_BITSHUFFLE_BLOCK_SIZE);
  }
  link_stack(entry, stack);
}

gboolean dq_stack_read_type(hid_t stack, DqFrameType *type) {
  g_auto(DqId) element = H5Dget_type(stack), space = H5Dget_space(stack);
  const gboolean is_pair = H5Tget_class(element) == H5T_COMPOUND && H5Tget_nmembers(element) == 2;
  g_auto(DqId) number = is_pair ? H5Tget_member_type(element, 0) : H5Tcopy(element);
  const H5T_class_t kind = H5Tget_class(number);
  hsize_t lengths[H5S_MAX_RANK];
  const int axes = H5Sget_simple_extent_dims(space, lengths, NULL);
  if ((kind != H5T_INTEGER && kind != H5T_FLOAT) || axes < 2 || axes > DQ_MAX_AXES + 1 ||
      !dq_frame_type_init_as(type,
                             kind == H5T_FLOAT                     ? DQ_SAMPLE_FLOAT
                             : H5Tget_sign(number) == H5T_SGN_NONE ? DQ_SAMPLE_UNSIGNED
                                                                   : DQ_SAMPLE_SIGNED,
                             8 * H5Tget_size(number),
                             H5Tget_order(number) == H5T_ORDER_BE && H5Tget_size(number) > 1))
    return FALSE;
  type->is_complex = is_pair;
  for (type->shape.axes = 0; (int)type->shape.axes + 1 < axes; type->shape.axes++)
    type->shape.lengths[type->shape.axes] = lengths[type->shape.axes + 1];
  return dq_frame_type_size(type) && dq_frame_type_size(type) <= DQ_MAX_FRAME &&
         dq_stack_holds(stack, type);
}

gboolean dq_stack_holds(hid_t stack, const DqFrameType *type) {
  g_auto(DqId) wanted = make_element_type(type), found = H5Dget_type(stack),
               space = H5Dget_space(stack);
  hsize_t own[H5S_MAX_RANK], lengths[H5S_MAX_RANK];
  const int axes = H5Sget_simple_extent_dims(space, lengths, NULL);
  if (H5Tget_size(found) == 1 && H5Tget_class(found) == H5T_INTEGER)
    H5Tset_order(wanted, H5Tget_order(found));
  return H5Tequal(wanted, found) > 0 && axes > 0 && list_lengths(type, lengths[0], own) == axes &&
         memcmp(own, lengths, axes * sizeof *own) == 0;
}
