/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/s3/bucket.h"

#include "base/text.h"
#include "formats/array.h"
#include "formats/index.h"
#include "formats/names.h"
#include "formats/pcap.h"
#include "record/s3/operations.h"

/* SigMF's metadata is written whole. Beyond this size, checkpoints renew it at this rate a second,
 * and it says that only the index lists the later holes. */
#define LARGE_META ((gsize)128 * 1024)

typedef struct {
  DqDestination destination;
  const DqRecordSettings *settings;
  DqS3Uploader *uploader;
  DqReport *report;
  DqNames names;
  guint64 next;
} Bucket;

typedef struct {
  DqSegment segment;
  const Bucket *bucket;
  DqUpload *upload; /* NULL after its end. */
  gboolean has_data;
  guint64 index_size;
  guint64 offered_size; /* At the last checkpoint. */
  GBytes *meta;         /* Of that checkpoint. */
  gint64 meta_deadline; /* Until then, later checkpoints use the same. */
  DqIndexRun run;
  DqArray *array;
  DqPcap pcap;
  GByteArray *packets;
} Object;

gboolean dq_bucket_check(const DqRecordSettings *settings, const DqS3Settings *s3, GError **error) {
  const char *key;
  if (!dq_record_settings_check(settings, error))
    return FALSE;
  if (settings->overwrite && dq_names_are_numbered(settings))
    return dq_refuse(error, "overwrite=true could leave objects of an earlier series behind this "
                            "one. Choose another location.");
  g_autofree char *bucket = dq_s3_split(settings->location, &key, error);
  return bucket && dq_endpoint_check(s3->endpoint, error) &&
         dq_check_range("part-size", s3->part_size, DQ_S3_LEAST_PART, DQ_GIB, error) &&
         dq_check_range("parts-in-flight", s3->parts_in_flight, 1, 256, error) &&
         dq_check_range("max-parts", s3->max_parts, 1, DQ_S3_MOST_PARTS, error) &&
         dq_check_range("timeout-ms", s3->timeout_ms, 1, G_MAXINT, error);
}

static void add_line(Object *self, const DqRecord *record) {
  g_autoptr(GString) text = g_string_new(self->index_size ? "" : DQ_INDEX_HEADER);
  dq_index_run_add(&self->run, text, record, self->segment.size);
  dq_upload_add_index(self->upload, text->str, text->len);
  self->index_size += text->len;
  /* With tiny frames the index is the larger of the two. */
  self->segment.is_sealed = self->index_size > self->bucket->destination.largest / 2;
  dq_report_add(self->bucket->report, DQ_RECORD_FRAMES, 1);
}

static gboolean add_record(Object *self, const DqRecord *record, GError **error) {
  DqSegment *segment = &self->segment;
  DqBytes bytes = record->bytes;
  if (record->burst) {
    if (!dq_pcap_add_packets(&self->pcap, g_byte_array_set_size(self->packets, 0), record, error))
      return FALSE;
    bytes = (DqBytes){self->packets->data, self->packets->len};
  }
  if (segment->size + bytes.size > self->bucket->destination.largest)
    return dq_refuse(error,
                     "A buffer of %zu bytes does not fit an object of max-parts parts. Raise "
                     "part-size.",
                     bytes.size);
  if (self->array && !dq_array_add(self->array, record, segment->size, error))
    return FALSE;
  if (record->info)
    add_line(self, record);
  dq_upload_add_data(self->upload, bytes.data, bytes.size);
  dq_report_add(self->bucket->report, DQ_RECORD_PACKETS, record->burst ? record->count : 0);
  segment->size += bytes.size;
  self->has_data |= bytes.size > 0 || record->info;
  return TRUE;
}

static GBytes *make_header(const Object *self) {
  char header[DQ_NPY_HEADER];
  if (!self->array || !self->array->start)
    return NULL;
  dq_array_write_header(self->array, header, self->segment.size);
  return g_bytes_new(header, sizeof header);
}

static GBytes *make_meta(const Object *self, gboolean may_go_on) {
  if (!self->array || !self->array->sigmf)
    return NULL;
  return g_string_free_to_bytes(dq_sigmf_text(self->array->sigmf, self->segment.size, may_go_on));
}

static void renew_meta(Object *self) {
  const gsize last_size = self->meta ? g_bytes_get_size(self->meta) : 0;
  const gboolean is_large = last_size > LARGE_META;
  g_bytes_unref(self->meta);
  self->meta = make_meta(self, is_large);
  self->meta_deadline = is_large ? dq_now() + (gint64)(last_size / LARGE_META) * DQ_SECOND : 0;
}

static void offer_checkpoint(Object *self) {
  if (!self->upload || !self->has_data || self->offered_size == self->segment.size)
    return;
  g_autoptr(GBytes) header = make_header(self);
  if (dq_now() >= self->meta_deadline)
    renew_meta(self);
  dq_upload_offer_checkpoint(self->upload, header, self->meta);
  self->offered_size = self->segment.size;
}

static gboolean flush(DqSegment *segment, DqFlush how, GError **error) {
  Object *self = (Object *)segment;
  if (how == DQ_FLUSH_PAUSE) {
    offer_checkpoint(self);
    return dq_s3_uploader_check(self->bucket->uploader, error);
  }
  if (!self->upload)
    return TRUE;
  const DqUploadEnd end = self->has_data        ? DQ_UPLOAD_COMPLETE
                          : how == DQ_FLUSH_END ? DQ_UPLOAD_EMPTY
                                                : DQ_UPLOAD_DISCARD;
  g_autoptr(GBytes) header = make_header(self), meta = make_meta(self, FALSE);
  segment->is_sealed = TRUE;
  dq_upload_end(g_steal_pointer(&self->upload), end, header, meta);
  return TRUE;
}

static gboolean write_record(DqSegment *segment, const DqRecord *record, GError **error) {
  Object *self = (Object *)segment;
  const guint part_size = self->bucket->uploader->settings->part_size;
  const guint64 parts = segment->size / part_size;
  const gboolean is_added = add_record(self, record, error);
  /* What came before a buffer that is refused still becomes an object. */
  if (!is_added && self->has_data)
    flush(segment, DQ_FLUSH_END, NULL);
  /* Just after a part has filled, a checkpoint has the least to send. */
  if (segment->size / part_size > parts)
    offer_checkpoint(self);
  return is_added;
}

static void free_object(DqSegment *segment) {
  Object *self = (Object *)segment;
  flush(segment, DQ_FLUSH_CUT, NULL);
  g_clear_pointer(&self->array, dq_array_free);
  g_byte_array_unref(self->packets);
  g_bytes_unref(self->meta);
  g_free(self->run.caps);
  g_free(self);
}

static char *name_next(Bucket *self) {
  const guint64 number = self->next++;
  if (!self->destination.is_numbered && number == 0)
    return g_strdup(self->settings->location);
  char *name = dq_names_get(&self->names, number);
  if (!self->destination.is_numbered)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The recording goes on in %s, because the object before is full or has "
                     "ended. A larger part-size makes larger objects.",
                     name);
  return name;
}

static DqSegment *open_next(DqDestination *destination, GError **error) {
  Bucket *bucket = (Bucket *)destination;
  const DqRecordSettings *settings = bucket->settings;
  const gboolean is_npy = settings->format == DQ_RECORDING_NPY;
  g_autofree char *location = name_next(bucket);
  Object *self = g_new(Object, 1);
  *self = (Object){.segment = {.write = write_record, .flush = flush, .free = free_object},
                   .bucket = bucket,
                   .upload = dq_upload_new(bucket->uploader, location, settings->overwrite, is_npy),
                   .run.description = settings->description,
                   .pcap.format = settings->format,
                   .packets = g_byte_array_new()};
  if (dq_recording_is_array(settings->format))
    self->array = dq_array_new(settings, bucket->report);
  if (is_npy)
    dq_upload_add_data(self->upload, (char[DQ_NPY_HEADER]){0}, DQ_NPY_HEADER);
  if (dq_recording_holds_packets(settings->format))
    dq_pcap_add_header(&self->pcap, self->packets, settings->description);
  dq_upload_add_data(self->upload, self->packets->data, self->packets->len);
  self->segment.size = is_npy ? DQ_NPY_HEADER : self->packets->len;
  return &self->segment;
}

static guint64 count_buffered(DqDestination *destination) {
  return dq_s3_uploader_count_buffered(((Bucket *)destination)->uploader);
}

DqDestination *dq_bucket_new(const DqRecordSettings *settings, const DqS3Settings *s3,
                             DqS3Uploader *uploader, DqReport *report) {
  Bucket *self = g_new(Bucket, 1);
  *self = (Bucket){.destination = {.open_next = open_next,
                                   .count_buffered = count_buffered,
                                   .is_numbered = dq_names_are_numbered(settings),
                                   .largest = (guint64)s3->part_size * s3->max_parts},
                   .settings = settings,
                   .uploader = uploader,
                   .report = report};
  if (self->destination.is_numbered)
    dq_names_init(&self->names, settings, NULL);
  else
    dq_names_init_plain(&self->names, settings->location);
  return &self->destination;
}

void dq_bucket_free(DqDestination *destination) {
  dq_names_clear(&((Bucket *)destination)->names);
  g_free(destination);
}
