/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/file.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

gboolean dq_file_fail(const char *path, const char *action, GError **error) {
  int number = errno;
  DqError code = dq_error_from_errno(number, DQ_ERROR_WRITE);
  const char *remedy =
      code == DQ_ERROR_NO_SPACE    ? "The disk is full: free some space, or record to another"
      : code == DQ_ERROR_NOT_FOUND ? "Create its folder, or correct location"
      : code == DQ_ERROR_DENIED    ? "Choose a location that this user may write to"
      : number == EFBIG            ? "Raise `ulimit -f`, or use a file system for larger files"
      : number == EMFILE           ? "Raise `ulimit -n`"
      : number == EPIPE            ? "Keep its reader running"
                                   : "Check location, and the disk";
  return dq_fail(error, code, "Cannot %s \"%s\": %s. %s.", action, path, g_strerror(number),
                 remedy);
}

static gboolean lock(const DqFile *file, int how, GError **error) {
  return flock(file->fd, how | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
         dq_fail(error, DQ_ERROR_BUSY,
                 "\"%s\" is being recorded by another pipeline, or is locked by a program that "
                 "reads it. Choose another location.",
                 file->path);
}

DqFile dq_file_peek(const char *path) {
  return (DqFile){.path = g_strdup(path),
                  .fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1};
}

gboolean dq_file_check_idle(const char *path, GError **error) {
  g_autofree char *name = g_strconcat(path, DQ_JOURNAL_ENDING, NULL);
  g_auto(DqFile) file = dq_file_peek(path), journal = dq_file_peek(name);
  return (file.fd < 0 || lock(&file, LOCK_SH, error)) &&
         (journal.fd < 0 || lock(&journal, LOCK_SH, error));
}

gboolean dq_file_check_unread(const char *path, GError **error) {
  g_auto(DqFile) file = dq_file_peek(path);
  struct flock other = {.l_type = F_WRLCK};
  return file.fd < 0 || fcntl(file.fd, F_OFD_GETLK, &other) != 0 || other.l_type != F_RDLCK ||
         dq_fail(error, DQ_ERROR_BUSY, "\"%s\" is being replayed. Choose another location.", path);
}

gboolean dq_file_open(DqFile *file, const char *path, gboolean may_exist, GError **error) {
  struct stat status;
  *file = (DqFile){.path = g_strdup(path), .fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)};
  if (file->fd < 0 || fstat(file->fd, &status) != 0)
    return dq_file_fail(file->path, "open", error);
  file->regular = S_ISREG(status.st_mode);
  if (!file->regular)
    return fcntl(file->fd, F_SETFL, O_NONBLOCK) == 0 || dq_file_fail(file->path, "open", error);
  if (!lock(file, LOCK_EX, error))
    return FALSE;
  file->size = lseek(file->fd, 0, SEEK_END);
  return file->size == 0 || may_exist ||
         dq_fail(
             error, DQ_ERROR_EXISTS,
             "\"%s\" exists and holds %lu bytes. Choose another location, remove the file, or set "
             "overwrite=true or append=true on the sink in the pipeline.",
             path, file->size);
}

gboolean dq_file_open_regular(DqFile *file, const char *path, gboolean may_exist, GError **error) {
  return dq_file_open(file, path, may_exist, error) &&
         (file->regular ||
          dq_refuse(error, "\"%s\" is no regular file. Choose another location.", path));
}

gboolean dq_file_open_to_read(DqFile *file, const char *path, GError **error) {
  struct stat status;
  *file = (DqFile){
      .path = g_strdup(path), .fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), .regular = TRUE};
  if (file->fd < 0 || fstat(file->fd, &status) != 0)
    return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_READ),
                   "Cannot open \"%s\": %s. Check the name and the file's permissions.", path,
                   g_strerror(errno));
  file->size = status.st_size;
  /* This lock keeps a sink from overwriting the file. It does not conflict with a recorder's
   * flock(), so a recording that still goes on can be read. */
  fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
  return S_ISREG(status.st_mode) ||
         dq_refuse(error, "\"%s\" is no regular file. Name a recording.", path);
}

gboolean dq_file_read(const DqFile *file, guint8 *to, gsize size, guint64 offset, GError **error) {
  for (gsize done = 0; done < size;) {
    const gssize count = pread(file->fd, to + done, size - done, (off_t)(offset + done));
    if (count == 0 || (count < 0 && errno != EINTR))
      return dq_fail(error, DQ_ERROR_READ, "Cannot read \"%s\" at byte %lu: %s. Check the disk.",
                     file->path, offset + done,
                     count ? g_strerror(errno) : "it has become shorter");
    done += MAX(count, 0);
  }
  return TRUE;
}

void dq_file_close(DqFile *file) {
  if (file->path && file->fd >= 0)
    close(file->fd);
  g_clear_pointer(&file->path, g_free);
}

gboolean dq_file_write(const DqFile *file, const void *data, gsize size, guint64 *offset,
                       GError **error) {
  for (const guint8 *next = data, *end = next + size; next < end;) {
    gssize written = pwrite(file->fd, next, end - next, (off_t)*offset);
    if (written < 0 && errno != EINTR)
      return dq_file_fail(file->path, "write", error);
    next += MAX(written, 0);
    *offset += MAX(written, 0);
  }
  return TRUE;
}

/* SIGPIPE would end the process, and with it every other recording. */
static gssize write_quietly(int fd, const guint8 *data, gsize size) {
  sigset_t pipe, before;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, &before);
  gssize written = write(fd, data, size);
  int number = errno;
  if (written < 0 && number == EPIPE)
    sigtimedwait(&pipe, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = number;
  return written;
}

DqStatus dq_file_stream(const DqFile *file, const guint8 *data, gsize size, gsize *done,
                        DqWaker *waker, GError **error) {
  while (*done < size) {
    gssize written = write_quietly(file->fd, data + *done, size - *done);
    if (written >= 0) {
      *done += written;
    } else if (errno != EAGAIN && errno != EINTR) {
      dq_file_fail(file->path, "write", error);
      return DQ_FAILED;
    } else if (dq_waker_wait(waker, file->fd, POLLOUT, DQ_NEVER) == DQ_INTERRUPTED) {
      return DQ_INTERRUPTED;
    }
  }
  return DQ_OK;
}

gboolean dq_file_cut(const DqFile *file, guint64 size, GError **error) {
  return ftruncate(file->fd, (off_t)size) == 0 || dq_file_fail(file->path, "shorten", error);
}

gboolean dq_file_sync(const DqFile *file, GError **error) {
  return fdatasync(file->fd) == 0 || dq_file_fail(file->path, "sync", error);
}

guint64 dq_file_size(const DqFile *file) {
  struct stat status;
  return fstat(file->fd, &status) == 0 ? status.st_size : 0;
}

gboolean dq_file_has_name(const DqFile *file) {
  struct stat status;
  return fstat(file->fd, &status) == 0 && status.st_nlink > 0;
}

char *dq_file_descriptor_path(const DqFile *file) {
  return g_strdup_printf("/proc/self/fd/%d", file->fd);
}

int dq_file_open_direct(const DqFile *file, int access, GError **error) {
  g_autofree char *same = dq_file_descriptor_path(file);
  const int fd = open(same, access | O_DIRECT | O_CLOEXEC);
  if (fd < 0)
    g_set_error(error, DQ_ERROR, DQ_ERROR_FAILED, "its file system refuses O_DIRECT (%s)",
                g_strerror(errno));
  return fd;
}

guint64 dq_file_free_space(const DqFile *file) {
  struct statvfs status;
  return fstatvfs(file->fd, &status) == 0 ? status.f_bavail * status.f_frsize : 0;
}

gboolean dq_file_reserve(const DqFile *file, guint64 from, guint64 end) {
  struct rlimit limit;
  /* Some file systems answer a reserve beyond `ulimit -f` with a signal that ends the process. */
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && end <= limit.rlim_cur &&
         fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)from, (off_t)(end - from)) == 0;
}

void dq_file_release_reserve(const DqFile *file) {
  struct stat status;
  if (fstat(file->fd, &status) == 0)
    dq_file_cut(file, status.st_size, NULL);
}

gboolean dq_path_is_descriptor(const char *path) {
  return g_regex_match_simple("^/(dev/std[a-z]+|(dev|proc/.+)/fd/[0-9]+)$", path, G_REGEX_RAW, 0);
}

gboolean dq_file_has_data(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && status.st_size > 0;
}

/* Failures are ignored: a writable folder may be unreadable, and some file systems cannot sync one.
 */
void dq_file_sync_folder(const char *path) {
  g_autofree char *name = g_path_get_dirname(path);
  g_auto(DqFile) folder = dq_file_peek(name);
  if (folder.fd >= 0)
    fsync(folder.fd);
}

gboolean dq_file_remove(const char *path, GError **error) {
  return unlink(path) == 0 || errno == ENOENT || dq_file_fail(path, "remove", error);
}
