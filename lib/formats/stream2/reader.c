/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/reader.h"

#include "base/text.h"
#include "data/timing.h"
#include "dsp/compress/bslz4.h"
#include "formats/stream2/user-data.h"

#define LONGEST_DATE 64
#define LARGEST_ELEMENT 16
#define malformed(error, ...) dq_fail(error, DQ_ERROR_READ, __VA_ARGS__)

typedef struct DqStream2Channel Channel;

static DqCbor find_own_data(DqCbor map) {
  return dq_cbor_member(dq_cbor_member(map, "user_data"), DQ_STREAM2_OWN_KEY);
}

static gboolean read_count(DqCbor item, const char *key, guint64 *count, GError **error) {
  return !item.kind || dq_cbor_to_unsigned(item, DQ_STREAM2_MAX_IMAGES, count) ||
         malformed(error, "Its %s is no number up to 2^48.", key);
}

static gboolean read_kind(DqStream2Message *message, GError **error) {
  const DqCbor map = message->map, type = dq_cbor_member(map, "type");
  if (dq_cbor_is_text(type, "start")) {
    message->kind = DQ_STREAM2_START;
    return read_count(dq_cbor_member(map, "number_of_images"), "number_of_images", &message->images,
                      error);
  }
  if (dq_cbor_is_text(type, "end")) {
    message->kind = DQ_STREAM2_END;
    return read_count(dq_cbor_member(find_own_data(map), "images"), "count of images",
                      &message->images, error);
  }
  if (!dq_cbor_is_text(type, "image"))
    return malformed(error, "Its type is not start, image or end.");
  message->kind = DQ_STREAM2_IMAGE;
  return dq_cbor_to_unsigned(dq_cbor_member(map, "image_id"), DQ_STREAM2_MAX_IMAGES - 1,
                             &message->image_id) ||
         malformed(error, "Its image_id is no number below 2^48.");
}

gboolean dq_stream2_read_message(const guint8 *data, gsize size, DqStream2Message *message,
                                 GError **error) {
  DqCbor item;
  if (size && *data == '{')
    return malformed(error, "It is JSON, as Stream V1 has. Set the detector's stream format to "
                            "cbor, and connect to its port 31001.");
  if (!dq_cbor_parse(data, size, &item, error))
    return FALSE;
  *message =
      (DqStream2Message){.map = item.kind == DQ_CBOR_TAG ? dq_cbor_untag(item, DQ_TAG_CBOR) : item,
                         .images = DQ_STREAM2_UNKNOWN};
  if (!read_kind(message, error))
    return FALSE;
  if (!dq_cbor_to_unsigned(dq_cbor_member(message->map, "series_id"), G_MAXUINT64,
                           &message->series_id))
    return malformed(error, "It has no series_id.");
  const DqCbor unique_id = dq_cbor_member(message->map, "series_unique_id");
  g_autofree char *text = dq_cbor_to_text(unique_id, DQ_STREAM2_MAX_NAME);
  g_strlcpy(message->unique_id, text ? text : "", sizeof message->unique_id);
  return text || !unique_id.kind ||
         malformed(error, "Its series_unique_id is no text of up to %d bytes.",
                   DQ_STREAM2_MAX_NAME);
}

static gboolean read_bytes(DqCbor item, Channel *channel, GError **error) {
  DqCbor compressed = dq_cbor_untag(item, DQ_TAG_COMPRESSED);
  guint64 element_size = 0;
  if (dq_cbor_length(compressed) == 3) {
    const DqCbor algorithm = dq_cbor_take(&compressed), modifier = dq_cbor_take(&compressed);
    if (dq_cbor_is_text(algorithm, "lz4"))
      channel->coding = DQ_STREAM2_LZ4;
    else if (!dq_cbor_is_text(algorithm, "bslz4"))
      return malformed(error, "Its compression is neither bslz4 nor lz4.");
    else if (dq_cbor_to_unsigned(modifier, LARGEST_ELEMENT, &element_size) && element_size)
      channel->coding = DQ_STREAM2_BSLZ4;
    else
      return malformed(error, "Its bslz4 elements do not have 1 to %d bytes.", LARGEST_ELEMENT);
    item = dq_cbor_take(&compressed);
  }
  channel->element_size = element_size;
  channel->bytes = item;
  return item.kind == DQ_CBOR_BYTES || malformed(error, "Its pixels are not one byte string.");
}

/* One axis is left for the channels. */
static gboolean read_array(DqCbor item, DqFrameType *type, Channel *channel, GError **error) {
  DqCbor array = dq_cbor_untag(item, DQ_TAG_ARRAY);
  if (dq_cbor_length(array) != 2)
    return malformed(error, "A channel is no array in row-major order, with tag 40.");
  DqCbor lengths = dq_cbor_take(&array), numbers = dq_cbor_take(&array);
  if (numbers.kind != DQ_CBOR_TAG || !dq_stream2_init_type(type, numbers.number))
    return malformed(error,
                     "Its pixels are no typed array of integers or floats of up to 64 bits.");
  const guint64 axes = dq_cbor_length(lengths);
  if (axes < 1 || axes >= DQ_MAX_AXES)
    return malformed(error, "Its array does not have 1 to %d axes.", DQ_MAX_AXES - 1);
  while (type->shape.axes < axes)
    dq_cbor_to_unsigned(dq_cbor_take(&lengths), G_MAXINT64,
                        &type->shape.lengths[type->shape.axes++]);
  const guint64 size = dq_frame_type_size(type);
  if (!size)
    return malformed(error, "The lengths of its axes are 0, too large, or no numbers.");
  return read_bytes(dq_cbor_take(&numbers), channel, error) &&
         (channel->coding != DQ_STREAM2_PLAIN || channel->bytes.number == size ||
          malformed(error, "It has %lu bytes of pixels, where its axes need %lu.",
                    channel->bytes.number, size));
}

static gboolean explain_absence(DqCbor data, const char *wanted, GError **error) {
  g_autoptr(GString) names = g_string_new(NULL);
  DqCbor key;
  for (guint i = 0; i < DQ_STREAM2_MAX_CHANNELS && (key = dq_cbor_take(&data)).kind; i++) {
    g_autofree char *name = dq_cbor_to_text(key, DQ_STREAM2_MAX_NAME);
    g_autofree char *shown = g_strescape(name ? name : "?", NULL);
    g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", shown);
    dq_cbor_take(&data);
  }
  return names->len ? dq_refuse(error, "The images have no channel=%s. Choose among %s.", wanted,
                                names->str)
                    : malformed(error, "It has no channel in its data.");
}

static gboolean read_channels(DqCbor data, const char *wanted, DqFrameType *type,
                              DqStream2Pixels *pixels, GError **error) {
  DqCbor rest = data;
  pixels->count = 0;
  if (data.kind != DQ_CBOR_MAP)
    return malformed(error, "It has no map of channels as its data.");
  for (DqCbor name; (name = dq_cbor_take(&rest)).kind;) {
    const DqCbor array = dq_cbor_take(&rest);
    DqFrameType own;
    if (name.kind != DQ_CBOR_TEXT || name.number > DQ_STREAM2_MAX_NAME)
      return malformed(error, "A channel's name is no text of up to %d bytes.",
                       DQ_STREAM2_MAX_NAME);
    if (wanted && !dq_cbor_is_text(name, wanted))
      continue;
    if (pixels->count == DQ_STREAM2_MAX_CHANNELS)
      return malformed(error, "It has more than %d channels.", DQ_STREAM2_MAX_CHANNELS);
    Channel *channel = &pixels->channels[pixels->count++];
    *channel = (Channel){.name = name};
    if (!read_array(array, &own, channel, error))
      return FALSE;
    if (pixels->count > 1 && !dq_frame_type_equal(type, &own))
      return malformed(error, "Its channels differ in shape or format. Choose one with channel.");
    *type = own;
  }
  return pixels->count || explain_absence(data, wanted, error);
}

/* Each channel is a lane of one slot. */
static void stack_channels(DqFrameType *type, guint channels) {
  DqShape *shape = &type->shape;
  type->slot_size = dq_frame_type_size(type);
  type->slots = type->lanes = channels;
  type->planar = channels > 1;
  if (channels == 1)
    return;
  memmove(shape->lengths + 1, shape->lengths, shape->axes++ * sizeof *shape->lengths);
  shape->lengths[0] = channels;
}

/* From a fraction of seconds. */
static gboolean read_nanoseconds(DqCbor pair, gint64 *nanoseconds) {
  guint64 ticks, rate;
  if (dq_cbor_length(pair) != 2 || !dq_cbor_to_unsigned(dq_cbor_take(&pair), G_MAXUINT64, &ticks) ||
      !dq_cbor_to_unsigned(dq_cbor_take(&pair), G_MAXUINT64, &rate) || !rate)
    return FALSE;
  const guint64 second = DQ_SECOND;
  const unsigned __int128 value = ((unsigned __int128)ticks * second + rate / 2) / rate;
  *nanoseconds = (gint64)value;
  return value <= G_MAXINT64;
}

/* An image whose times cannot be read still has good pixels, so it is kept without them. */
static DqFrameInfo *describe_detector_image(const DqStream2Message *message, guint channels) {
  DqFrameInfo *info = dq_frame_info_new_whole(channels);
  const DqCbor date = dq_cbor_member(message->map, "series_date");
  g_autofree char *text = dq_cbor_to_text(
      date.kind == DQ_CBOR_TAG ? dq_cbor_untag(date, DQ_TAG_DATE) : date, LONGEST_DATE);
  gint64 since_1970, start, exposure;
  info->index = message->image_id;
  if (text && dq_text_to_time(text, &since_1970) && since_1970 >= 0 &&
      read_nanoseconds(dq_cbor_member(message->map, "start_time"), &start))
    info->sensor_time = dq_time_add(since_1970, start);
  dq_frame_info_add_field(&info, DQ_STREAM2_SERIES_FIELD, message->series_id);
  if (read_nanoseconds(dq_cbor_member(message->map, "real_time"), &exposure))
    dq_frame_info_add_field(&info, "exposure", exposure);
  return info;
}

gboolean dq_stream2_read_arrays(DqCbor map, const char *channel, gsize largest, DqFrameType *type,
                                DqStream2Pixels *pixels, GError **error) {
  if (!read_channels(map, channel, type, pixels, error))
    return FALSE;
  if (dq_frame_type_size(type) > largest / pixels->count)
    return malformed(error, "Its pixels take %u x %lu bytes, which is more than max-size=%zu.",
                     pixels->count, dq_frame_type_size(type), largest);
  stack_channels(type, pixels->count);
  return TRUE;
}

gboolean dq_stream2_read_image(const DqStream2Message *message, const char *channel, gsize largest,
                               DqFrame *frame, DqStream2Pixels *pixels, GError **error) {
  const DqCbor own = find_own_data(message->map);
  frame->type = g_atomic_rc_box_new0(DqFrameType);
  if (!dq_stream2_read_arrays(dq_cbor_member(message->map, "data"), channel, largest, frame->type,
                              pixels, error))
    return FALSE;
  frame->size = dq_frame_type_size(frame->type);
  pixels->has_own_mask = own.kind != DQ_CBOR_ABSENT;
  const DqCbor fill = dq_cbor_member(own, "fill");
  pixels->fill = fill.kind == DQ_CBOR_UNSIGNED ? fill.number : 0;
  if (own.kind)
    return dq_user_data_read(own, frame, error);
  frame->info = describe_detector_image(message, pixels->count);
  return TRUE;
}

static gboolean decode_channel(const Channel *channel, guint8 *to, gsize size, GError **error) {
  const DqCbor bytes = channel->bytes;
  if (channel->coding == DQ_STREAM2_BSLZ4)
    return dq_bslz4_decompress(bytes.content, bytes.number, channel->element_size, to, size, error);
  if (channel->coding == DQ_STREAM2_LZ4)
    return dq_lz4_decompress(bytes.content, bytes.number, to, size, error);
  memcpy(to, bytes.content, size);
  return TRUE;
}

gboolean dq_stream2_decode(const DqStream2Pixels *pixels, guint8 *to, gsize size, GError **error) {
  const gsize each = size / pixels->count;
  for (guint i = 0; i < pixels->count; i++)
    if (!decode_channel(&pixels->channels[i], to + i * each, each, error))
      return FALSE;
  return TRUE;
}
