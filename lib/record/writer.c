/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/writer.h"

#include "base/log.h"
#include "io/io.h"

#include <unistd.h>

/* Bytes to write. Their address and their offset in the file lie at the same place within a page.
 * The whole pages in their middle take the direct path. The partial pages at both ends go through
 * the page cache, so no page is ever written both ways. */
typedef struct {
  const guint8 *data;
  gsize size;
  guint64 offset;
  DqMemoryKind kind;
  DqFence *ready;
  gpointer owner; /* It keeps bytes that were not copied into a chunk. */
  GDestroyNotify unref;
  DqIo *io; /* The path that is writing the middle, or NULL. */
  DqWrite middle;
} Job;

typedef struct {
  DqIo *io;
  gboolean tried, usable;
} Path;

struct DqWriter {
  DqOutput *output;
  const DqFile *file;
  DqReport *report;
  gsize align;

  Path host, device;
  DqGpu *gpu;
  DqStream *stream;
  gboolean staged;
  DqRegion *chunks[DQ_MEMORY_DEVICE + 1]; /* Job n has chunk n % DQ_IO_DEPTH of its kind. */

  Job jobs[DQ_IO_DEPTH];
  guint64 retired, submitted; /* The job after these is being filled, if @filling. */
  gboolean filling;
  gboolean is_busy, was_busy; /* Its queue has been full since the last flush, or before that. */
  guint64 appended, written;
};

DqWriter *dq_writer_new(DqOutput *output, guint64 offset) {
  DqWriter *self = g_new(DqWriter, 1);
  *self = (DqWriter){.output = output,
                     .file = &output->file,
                     .report = output->report,
                     .align = getpagesize(),
                     .appended = offset,
                     .written = offset};
  return self;
}

static Job *job_at(DqWriter *self, guint64 number) {
  return &self->jobs[number % DQ_IO_DEPTH];
}

static void clear_job(Job *job) {
  if (job->io)
    job->io->poll(job->io, &job->middle, TRUE);
  if (job->owner)
    job->unref(job->owner);
  dq_fence_unref(job->ready);
  *job = (Job){0};
}

void dq_writer_free(DqWriter *self) {
  for (guint i = 0; i < DQ_IO_DEPTH; i++)
    clear_job(&self->jobs[i]);
  g_clear_pointer(&self->stream, dq_stream_free);
  if (self->host.io)
    self->host.io->free(self->host.io);
  if (self->device.io)
    self->device.io->free(self->device.io);
  for (guint kind = 0; kind < G_N_ELEMENTS(self->chunks); kind++)
    g_clear_pointer(&self->chunks[kind], dq_region_unref);

  g_free(self);
}

guint64 dq_writer_written(const DqWriter *self) {
  return self->written;
}

static void report_path(DqWriter *self) {
  static const char *const names[2][2] = {{"pwrite", "io_uring"},
                                          {"staged-pwrite", "staged-io_uring"}};
  const char *name =
      self->device.usable ? self->device.io->name : names[self->staged][self->host.usable];
  dq_report_label(self->report, "io", name);
  dq_log_info(self->report, "Writing \"%s\" with %s, because its data is in %s memory and %s",
              self->file->path, name, self->gpu ? "device" : "host",
              self->device.usable ? "cuFile takes the file"
              : self->host.usable ? "the file allows direct I/O"
                                  : "no direct path is open");
}

static void fall_back(DqWriter *self, Path *path, const char *reason) {
  path->usable = FALSE;
  dq_report_notice(
      self->report, DQ_NOTICE_INFO, "\"%s\" is written %s, because %s.", self->file->path,
      path == &self->device ? "through host memory" : "through the page cache", reason);
}

static void open_path(DqWriter *self, Path *path) {
  g_autoptr(GError) reason = NULL;
  path->io = path == &self->host
                 ? dq_uring_new(self->file, &reason)
                 : dq_cufile_new(self->file, self->gpu, self->chunks[DQ_MEMORY_DEVICE], &reason);
  path->tried = TRUE;
  path->usable = path->io != NULL;
  if (!path->io)
    fall_back(self, path, reason->message);
  else if (path->io->offload)
    dq_report_label(self->report, "offload", path->io->offload);
  /* Without cuFile, the path is known only once the host's has been tried. */
  if (path->io || self->host.tried)
    report_path(self);
}

/* Writes the job's bytes from dq_writer_written() up to @end. */
static gboolean write_through_cache(DqWriter *self, const Job *job, guint64 end, GError **error) {
  const guint8 *data = job->data + (self->written - job->offset);
  gsize size = end - self->written;
  g_autofree guint8 *copy = job->kind == DQ_MEMORY_DEVICE ? g_malloc(size) : NULL;
  return (!copy || dq_gpu_download(self->gpu, copy, data, size, error)) &&
         dq_file_write(self->file, copy ? copy : data, size, &self->written, error);
}

/* Waits for the oldest job, and writes whatever the direct path has not. */
static gboolean retire(DqWriter *self, GError **error) {
  Job *job = job_at(self, self->retired);
  const DqWrite *middle = &job->middle;
  if (job->io)
    job->io->poll(job->io, &job->middle, TRUE);
  if (!dq_fence_wait(job->ready, error))
    return FALSE;
  if (job->io && !middle->failure) {
    if (!write_through_cache(self, job, middle->offset, error))
      return FALSE;
    self->written += middle->size;
  }
  if (!write_through_cache(self, job, job->offset + job->size, error))
    return FALSE;

  Path *path = job->kind == DQ_MEMORY_DEVICE ? &self->device : &self->host;
  if (middle->failure && path->usable) {
    g_autofree char *reason =
        g_strdup_printf("a write by %s failed (%s)", job->io->name, middle->failure);
    fall_back(self, path, reason);
    report_path(self);
  }
  clear_job(job);
  self->retired++;
  return TRUE;
}

static gboolean submit(DqWriter *self, GError **error) {
  Job *job = job_at(self, self->submitted++);
  Path *path = job->kind == DQ_MEMORY_DEVICE ? &self->device : &self->host;
  guint64 begin = dq_round_up(job->offset, self->align);
  guint64 end = (job->offset + job->size) / self->align * self->align;
  self->filling = FALSE;
  if (!dq_output_prepare(self->output, self->written, job->offset + job->size, error))
    return FALSE;
  if (job->kind != DQ_MEMORY_HOST)
    job->ready = dq_stream_record_event(self->stream);
  if (job->kind == DQ_MEMORY_PINNED && !dq_fence_wait(job->ready, error))
    return FALSE;
  if (path->usable && begin < end) {
    if (self->is_busy || self->was_busy)
      dq_output_extend(self->output, end);
    job->middle = (DqWrite){.data = job->data + (begin - job->offset),
                            .size = end - begin,
                            .offset = begin,
                            .ready = job->ready};
    job->io = path->io;
    job->io->submit(job->io, &job->middle);
  }
  self->is_busy |= self->submitted - self->retired == DQ_IO_DEPTH;
  while (self->retired < self->submitted) {
    Job *oldest = job_at(self, self->retired);
    if (self->submitted - self->retired < DQ_IO_DEPTH && oldest->io &&
        !oldest->io->poll(oldest->io, &oldest->middle, FALSE))
      break;
    if (!retire(self, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean allocate_chunks(DqWriter *self, DqMemoryKind kind, GError **error) {
  if (!self->chunks[kind])
    self->chunks[kind] = dq_region_new((DqMemory){.kind = kind, .node = -1, .gpu = self->gpu},
                                       DQ_IO_DEPTH * DQ_IO_CHUNK, error);
  return self->chunks[kind] != NULL;
}

/* The kind of chunk that the bytes of @frame go into. */
static gboolean choose_kind(DqWriter *self, const DqFrame *frame, DqMemoryKind *kind,
                            GError **error) {
  if (frame->gpu && !self->gpu) {
    self->gpu = frame->gpu;
    self->stream = dq_stream_new(self->gpu, error);
    if (!self->stream || !allocate_chunks(self, DQ_MEMORY_DEVICE, error))
      return FALSE;
    open_path(self, &self->device);
  }
  *kind = !frame->gpu ? DQ_MEMORY_HOST : self->device.usable ? DQ_MEMORY_DEVICE : DQ_MEMORY_PINNED;
  const gboolean begins_staging = *kind == DQ_MEMORY_PINNED && !self->staged;
  self->staged |= begins_staging;
  if (*kind != DQ_MEMORY_DEVICE && !self->host.tried)
    open_path(self, &self->host);
  else if (begins_staging)
    report_path(self);
  return allocate_chunks(self, *kind, error);
}

static gboolean append_in_place(DqWriter *self, const DqFrame *frame, GError **error) {
  if (self->filling && !submit(self, error))
    return FALSE;
  for (gsize done = 0, size; done < frame->size; done += size) {
    size = MIN(frame->size - done, DQ_IO_CHUNK - self->appended % self->align);
    *job_at(self, self->submitted) = (Job){.data = frame->data + done,
                                           .size = size,
                                           .offset = self->appended,
                                           .kind = DQ_MEMORY_HOST,
                                           .owner = frame->owner_ops->ref(frame->owner),
                                           .unref = frame->owner_ops->unref};
    self->appended += size;
    if (!submit(self, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean append_copy(DqWriter *self, const DqFrame *frame, DqMemoryKind kind,
                            GError **error) {
  if (self->filling && job_at(self, self->submitted)->kind != kind && !submit(self, error))
    return FALSE;
  for (gsize done = 0, size; done < frame->size; done += size) {
    Job *job = job_at(self, self->submitted);
    guint8 *chunk = self->chunks[kind]->data + self->submitted % DQ_IO_DEPTH * DQ_IO_CHUNK;
    if (!self->filling)
      *job = (Job){
          .data = chunk + self->appended % self->align, .offset = self->appended, .kind = kind};
    self->filling = TRUE;
    gsize used = job->data - chunk + job->size;
    size = MIN(frame->size - done, DQ_IO_CHUNK - used);
    if (frame->gpu)
      dq_stream_copy(self->stream, chunk + used, frame->data + done, size);
    else
      memcpy(chunk + used, frame->data + done, size);
    job->size += size;
    self->appended += size;
    if (used + size == DQ_IO_CHUNK && !submit(self, error))
      return FALSE;
  }
  return TRUE;
}

gboolean dq_writer_append(DqWriter *self, const DqFrame *frame, GError **error) {
  DqMemoryKind kind;
  if (!choose_kind(self, frame, &kind, error))
    return FALSE;
  if (!frame->gpu)
    return frame->owner && frame->size >= DQ_LEAST_IN_PLACE &&
                   ((guintptr)frame->data - self->appended) % self->align == 0
               ? append_in_place(self, frame, error)
               : append_copy(self, frame, kind, error);
  dq_stream_wait_event(self->stream, frame->ready);
  gboolean appended = append_copy(self, frame, kind, error);
  g_autoptr(DqFence) copied = dq_stream_record_event(self->stream);
  dq_stream_release_after(self->stream, copied, frame->owner_ops->unref,
                          frame->owner_ops->ref(frame->owner));
  return appended;
}

gboolean dq_writer_flush(DqWriter *self, gboolean may_go_on, GError **error) {
  if (self->filling && !submit(self, error))
    return FALSE;
  while (self->retired < self->submitted)
    if (!retire(self, error))
      return FALSE;
  self->was_busy = self->is_busy && may_go_on;
  self->is_busy = FALSE;
  return self->was_busy || dq_output_trim(self->output, self->written, error);
}
