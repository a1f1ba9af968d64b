/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/stream2/writer.h"

#include "base/text.h"
#include "formats/stream2/cbor-writer.h"
#include "formats/stream2/user-data.h"

#define KEY(name) dq_cbor_add_text(to, name)
/* Those that begin_message() writes. */
#define COMMON_MEMBERS 3

static gboolean check_text(const char *name, const char *text, gsize longest, GError **error) {
  return !text || (g_utf8_validate(text, -1, NULL) && strlen(text) <= longest) ||
         dq_refuse(error, "%s must be UTF-8 text of at most %zu bytes.", name, longest);
}

gboolean dq_stream2_settings_check(const DqStream2Settings *settings, GError **error) {
  return (dq_text_is_set(settings->channel) ||
          dq_refuse(error, "channel is empty. Give a name, such as threshold_1.")) &&
         check_text("channel", settings->channel, DQ_STREAM2_MAX_NAME, error) &&
         check_text("description", settings->description, DQ_STREAM2_MAX_TEXT, error) &&
         check_text("user-data", settings->user_data, DQ_STREAM2_MAX_TEXT, error);
}

void dq_stream2_image_free(DqStream2Image *image) {
  dq_frame_clear(&image->frame);
  g_atomic_rc_box_release(image->series);
  g_free(image);
}

void dq_stream2_numbering_clear(DqStream2Numbering *self) {
  g_clear_pointer(&self->series, g_atomic_rc_box_release);
}

static gint64 find_time(const DqFrameInfo *info) {
  return info->sensor_time != DQ_NO_SENSOR_TIME ? info->sensor_time
         : info->time > 0                       ? info->time
                                                : dq_wall_time();
}

/* Readers keep only the microseconds of a date, so the rest goes into the images' start times. */
static void begin_series(DqStream2Numbering *self, const DqFrame *frame, guint64 image_id) {
  const DqExperiment *experiment = &self->settings->experiment;
  const guint64 origin = experiment->has_first_index ? experiment->first_index : self->first_index;
  const gint64 steps = (gint64)(frame->info->index - image_id - origin);
  const gint64 date = find_time(frame->info) / DQ_MICROSECOND * DQ_MICROSECOND;
  DqStream2Series series = {.settings = self->settings,
                            .id = self->series ? self->series->id + 1 : 1,
                            .date = date,
                            .type = *frame->type,
                            .angle = experiment->start + (double)steps * experiment->increment};
  g_autofree char *unique_id = g_uuid_string_random();
  g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(date / DQ_SECOND);
  g_autofree char *text = g_date_time_format(second, "%Y-%m-%dT%H:%M:%S");
  g_strlcpy(series.unique_id, unique_id, sizeof series.unique_id);
  g_snprintf(series.date_text, sizeof series.date_text, "%s.%06ldZ", text,
             date % DQ_SECOND / DQ_MICROSECOND);
  dq_stream2_numbering_clear(self);
  self->has_ended = FALSE;
  self->series = g_atomic_rc_box_dup(sizeof series, &series);
}

/* A retune changes nothing that the start message says. */
static gboolean fits_series(const DqStream2Series *series, const DqFrameType *type) {
  DqFrameType tuned = *type;
  tuned.frequency = series->type.frequency;
  tuned.rate = series->type.rate;
  return dq_frame_type_equal(&series->type, &tuned);
}

/* By how much the image id grows, or 0 at a new run. Frames that upstream has lost leave a gap,
 * because consumers take a rotation's angle from the id. Those of other shards come with no break,
 * and leave none unless the sample is known to rotate. */
static guint64 find_step(const DqStream2Numbering *self, const DqFrame *frame) {
  const DqFrameInfo *info = frame->info;
  if (!self->series || self->has_ended || !fits_series(self->series, frame->type) ||
      info->index <= self->last_index)
    return 0;
  const guint64 step = info->index - self->last_index;
  if (!info->discont && (step == 1 || !self->settings->experiment.rotates))
    return 1;
  return step > 1 && step <= DQ_STREAM2_MAX_IMAGES - self->series->images ? step : 0;
}

static gboolean check_frame(const DqFrame *frame, GError **error) {
  if (!dq_stream2_find_tag(frame->type))
    return dq_refuse(
        error,
        "Stream V2 has no arrays of %s. Set output-format to an integer of 8, 16 or 32 "
        "bits, or to f16, f32 or f64.",
        frame->type->format);
  return frame->size <= DQ_STREAM2_MAX_FRAME ||
         dq_refuse(error, "A frame of %zu bytes is over the limit of 1 GiB. Make frames smaller.",
                   frame->size);
}

DqStream2Image *dq_stream2_numbering_add(DqStream2Numbering *self, DqFrame *frame, gint64 duration,
                                         GError **error) {
  if (!check_frame(frame, error))
    return NULL;
  const guint64 step = find_step(self, frame), count = self->settings->number_of_images;
  guint64 id = step ? self->series->images - 1 + step : 0;
  const gboolean is_new = !step || (count && id >= count);
  id = count ? id % count : id;
  if (!self->series || frame->info->index <= self->last_index)
    self->first_index = dq_stream2_is_detector_image(frame->info) ? 0 : frame->info->index;
  if (is_new)
    begin_series(self, frame, id);
  self->series->images = id + 1;
  self->last_index = frame->info->index;
  DqStream2Image *image = g_new(DqStream2Image, 1);
  *image = (DqStream2Image){.frame = dq_frame_steal(frame),
                            .series = g_atomic_rc_box_acquire(self->series),
                            .id = id,
                            .duration = duration};
  return image;
}

/* DECTRIS's own reader insists on the tag that announces CBOR, and on `type` as the first key. */
static GByteArray *begin_message(const char *type, const DqStream2Series *series, guint members) {
  GByteArray *to = g_byte_array_sized_new(1024);
  dq_cbor_begin_map(dq_cbor_begin_tag(to, DQ_TAG_CBOR), COMMON_MEMBERS + members);
  dq_cbor_add_text(KEY("type"), type);
  dq_cbor_add_unsigned(KEY("series_id"), series->id);
  dq_cbor_add_text(KEY("series_unique_id"), series->unique_id);
  return to;
}

/* Consumers know only images of two axes. So all axes but the last are rows, and the two parts of a
 * complex sample are two columns. */
static guint64 count_columns(const DqFrameType *type) {
  return type->shape.lengths[type->shape.axes - 1] * (type->is_complex ? 2 : 1);
}

static guint64 count_rows(const DqFrameType *type) {
  return dq_shape_samples(&type->shape) / type->shape.lengths[type->shape.axes - 1];
}

static void add_experiment(GByteArray *to, const DqStream2Series *series) {
  const DqExperiment *experiment = &series->settings->experiment;
  if (experiment->count)
    g_byte_array_append(to, experiment->members->data, experiment->members->len);
  if (!experiment->rotates)
    return;
  dq_cbor_begin_map(KEY("goniometer"), 1);
  dq_cbor_begin_map(KEY("omega"), 2);
  dq_cbor_add_real(KEY("increment"), experiment->increment);
  dq_cbor_add_real(KEY("start"), series->angle);
}

GByteArray *dq_stream2_write_start(const DqStream2Series *series) {
  const DqStream2Settings *settings = series->settings;
  const DqExperiment *experiment = &settings->experiment;
  const char *description =
      dq_text_is_set(settings->description) ? settings->description : experiment->description;
  const DqFrameType *type = &series->type;
  const gboolean is_integer = type->kind != DQ_SAMPLE_FLOAT;
  const gboolean is_signed = type->kind == DQ_SAMPLE_SIGNED;
  const guint64 all_ones = G_MAXUINT64 >> (64 - type->bits);
  const guint64 greatest = !is_integer ? 0 : is_signed ? all_ones / 2 : all_ones - 1;
  const guint64 given = experiment->saturation_value;
  const guint64 saturation = given && (!greatest || given < greatest) ? given : greatest;
  g_autofree char *dtype = g_strdup_printf("%s%u",
                                           !is_integer ? "float"
                                           : is_signed ? "int"
                                                       : "uint",
                                           type->bits);
  GByteArray *to =
      begin_message("start", series,
                    5 + (saturation > 0) + experiment->count + experiment->rotates +
                        (settings->number_of_images > 0) + dq_text_is_set(description) +
                        dq_text_is_set(settings->user_data));
  dq_cbor_add_text(dq_cbor_begin_tag(KEY("arm_date"), DQ_TAG_DATE), series->date_text);
  dq_cbor_add_text(dq_cbor_begin_array(KEY("channels"), 1), settings->channel);
  dq_cbor_add_text(KEY("image_dtype"), dtype);
  dq_cbor_add_unsigned(KEY("image_size_x"), count_columns(type));
  dq_cbor_add_unsigned(KEY("image_size_y"), count_rows(type));
  if (saturation)
    dq_cbor_add_unsigned(KEY("saturation_value"), saturation);
  if (settings->number_of_images)
    dq_cbor_add_unsigned(KEY("number_of_images"), settings->number_of_images);
  if (dq_text_is_set(description))
    dq_cbor_add_text(KEY("detector_description"), description);
  if (dq_text_is_set(settings->user_data))
    dq_cbor_add_text(KEY("user_data"), settings->user_data);
  add_experiment(to, series);
  return to;
}

GByteArray *dq_stream2_write_end(const DqStream2Series *series) {
  GByteArray *to = begin_message("end", series, 1);
  dq_cbor_begin_map(KEY("user_data"), 1);
  dq_cbor_begin_map(KEY(DQ_STREAM2_OWN_KEY), 1);
  return dq_cbor_add_unsigned(KEY("images"), series->images);
}

static void add_seconds(GByteArray *to, guint64 nanoseconds) {
  dq_cbor_add_unsigned(dq_cbor_add_unsigned(dq_cbor_begin_array(to, 2), nanoseconds), DQ_SECOND);
}

GByteArray *dq_stream2_write_image(const DqStream2Image *image, guint64 fill, gsize size,
                                   guint element_size) {
  const DqStream2Series *series = image->series;
  const gint64 time = find_time(image->frame.info);
  const guint64 start = MAX(time - series->date, 0);
  GByteArray *to = begin_message("image", series, 7);
  dq_cbor_add_unsigned(KEY("image_id"), image->id);
  dq_cbor_add_text(dq_cbor_begin_tag(KEY("series_date"), DQ_TAG_DATE), series->date_text);
  add_seconds(KEY("start_time"), start);
  add_seconds(KEY("stop_time"), start + image->duration);
  add_seconds(KEY("real_time"), image->duration);
  dq_cbor_begin_map(KEY("user_data"), 1);
  dq_user_data_write(KEY(DQ_STREAM2_OWN_KEY), &image->frame, fill);

  dq_cbor_begin_map(KEY("data"), 1);
  dq_cbor_begin_array(dq_cbor_begin_tag(KEY(series->settings->channel), DQ_TAG_ARRAY), 2);
  dq_cbor_begin_array(to, 2);
  dq_cbor_add_unsigned(to, count_rows(&series->type));
  dq_cbor_add_unsigned(to, count_columns(&series->type));
  dq_cbor_begin_tag(to, dq_stream2_find_tag(&series->type));
  if (element_size) {
    dq_cbor_begin_array(dq_cbor_begin_tag(to, DQ_TAG_COMPRESSED), 3);
    dq_cbor_add_unsigned(dq_cbor_add_text(to, "bslz4"), element_size);
  }
  dq_cbor_begin_bytes(to, size);
  return g_byte_array_set_size(to, to->len + size);
}
