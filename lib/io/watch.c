/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Holes at the end of a frame are zeros, so a sample is looked for in so many of the last bytes. */
#define SEARCHED 4096

static char *read_name(const DqFile *file) {
  g_autofree char *link = dq_file_descriptor_path(file);
  return g_file_read_link(link, NULL);
}

void dq_watch_init(DqWatch *self, const DqFile *file, DqReport *report) {
  *self = (DqWatch){.file = file,
                    .report = report,
                    .name = read_name(file),
                    .needs_name = !dq_path_is_descriptor(file->path)};
}

void dq_watch_clear(DqWatch *self) {
  g_clear_pointer(&self->name, g_free);
}

void dq_watch_follow(DqWatch *self) {
  g_free(self->name);
  self->name = read_name(self->file);
}

static gboolean report_harm(const DqWatch *self, const char *harm, GError **error) {
  return dq_fail(error, DQ_ERROR_WRITE,
                 "\"%s\" was %s while it was being recorded. Find what did that, and record again.",
                 self->file->path, harm);
}

static gboolean report_truncation(DqWatch *self, GError **error) {
  self->was_truncated = TRUE;
  return report_harm(self, "truncated or written over", error);
}

gboolean dq_watch_check_length(DqWatch *self, guint64 length, GError **error) {
  struct stat status;
  if (fstat(self->file->fd, &status) != 0)
    return dq_file_fail(self->file->path, "go on with", error);
  if (status.st_nlink == 0 && self->needs_name)
    return report_harm(self, "removed or replaced", error);
  return (guint64)status.st_size >= length || report_truncation(self, error);
}

/* NFS and FUSE hide a file that is removed while it is open, and remove it when it is closed. */
static gboolean is_hidden(const char *path) {
  g_autofree char *name = g_path_get_basename(path);
  return g_str_has_prefix(name, ".nfs") || g_str_has_prefix(name, ".fuse_hidden");
}

/* A file that was only moved still gets all the data. */
static gboolean check_name(DqWatch *self, GError **error) {
  g_autofree char *name = self->needs_name && self->name ? read_name(self->file) : NULL;
  if (!name || g_str_equal(name, self->name))
    return TRUE;
  if (is_hidden(name) || g_file_test(self->name, G_FILE_TEST_EXISTS))
    return report_harm(self, "removed or replaced", error);
  dq_report_notice(self->report, DQ_NOTICE_WARNING,
                   "\"%s\" was moved while it was being recorded. The recording goes on in \"%s\".",
                   self->file->path, name);
  g_free(self->name);
  self->name = g_steal_pointer(&name);
  self->was_moved = TRUE;
  return TRUE;
}

static void take_sample(DqWatch *self, int fd, guint64 length) {
  guint8 last[SEARCHED];
  const gsize size = MIN(length, sizeof last);
  if (pread(fd, last, size, (off_t)(length - size)) != (gssize)size)
    return;
  gsize end = size;
  while (end >= DQ_WATCH_SAMPLE && !last[end - 1])
    end--;
  if (end < DQ_WATCH_SAMPLE)
    return;
  memcpy(self->sample, last + end - DQ_WATCH_SAMPLE, DQ_WATCH_SAMPLE);
  self->sample_end = length - size + end;
}

static gboolean check_sample(DqWatch *self, guint64 length, GError **error) {
  char *link = dq_file_descriptor_path(self->file);
  g_auto(DqFile) readable = {.path = link, .fd = open(link, O_RDONLY | O_CLOEXEC)};
  guint8 found[DQ_WATCH_SAMPLE];
  if (readable.fd < 0)
    return TRUE;
  posix_fadvise(readable.fd, 0, 0, POSIX_FADV_RANDOM);
  if (self->sample_end &&
      pread(readable.fd, found, sizeof found, (off_t)(self->sample_end - sizeof found)) ==
          sizeof found &&
      memcmp(found, self->sample, sizeof found) != 0)
    return report_truncation(self, error);
  if (length > self->sample_end)
    take_sample(self, readable.fd, length);
  return TRUE;
}

gboolean dq_watch_check(DqWatch *self, guint64 length, GError **error) {
  return dq_watch_check_length(self, length, error) && check_name(self, error) &&
         check_sample(self, length, error);
}
