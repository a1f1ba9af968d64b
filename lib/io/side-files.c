/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "io/side-files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"
#define OWNER_ONLY (S_IRUSR | S_IWUSR)

void dq_file_copy_permissions(const DqFile *file, const DqFile *like) {
  g_autofree char *list = g_malloc(XATTR_SIZE_MAX);
  struct stat status;
  if (fstat(like->fd, &status) != 0)
    return;
  const gboolean has_group = fchown(file->fd, status.st_uid, status.st_gid) == 0 ||
                             fchown(file->fd, (uid_t)-1, status.st_gid) == 0;
  const gssize size = has_group ? fgetxattr(like->fd, ACCESS_LIST, list, XATTR_SIZE_MAX) : -1;
  if (size < 0 || fsetxattr(file->fd, ACCESS_LIST, list, size, 0) != 0)
    fremovexattr(file->fd, ACCESS_LIST);
  /* If the group could not be copied, the file's own group gets no more rights than others have. */
  const mode_t others = status.st_mode & S_IRWXO;
  const mode_t group = status.st_mode & (has_group ? S_IRWXG : others << 3);
  fchmod(file->fd, (OWNER_ONLY | group | others) & 0666);
}

gboolean dq_file_open_beside(DqFile *file, const char *path, const char *middle, const DqFile *like,
                             GError **error) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  const gsize kept = name - path + MIN(strlen(name), NAME_MAX - strlen(middle) - strlen("XXXXXX"));
  *file =
      (DqFile){.path = g_strdup_printf("%.*s%sXXXXXX", (int)kept, path, middle), .regular = TRUE};
  file->fd =
      g_mkstemp_full(file->path, O_WRONLY | O_CLOEXEC, like && like->fd >= 0 ? OWNER_ONLY : 0666);
  if (file->fd < 0)
    return dq_file_fail(path, "write beside", error);
  if (like && like->fd >= 0)
    dq_file_copy_permissions(file, like);
  return TRUE;
}

/* Makes @file as dq_file_open_beside() does, and waits until the disk has @data in it. After a
 * failure no such file is left. */
static gboolean write_beside(DqFile *file, const char *path, const char *middle, const DqFile *like,
                             const void *data, gsize size, GError **error) {
  if (!dq_file_open_beside(file, path, middle, like, error))
    return FALSE;
  const DqFile named = {.path = (char *)path, .fd = file->fd};
  if (dq_file_write(&named, data, size, &file->size, error) && dq_file_sync(&named, error))
    return TRUE;
  unlink(file->path);
  return FALSE;
}

gboolean dq_file_replace(const char *path, const void *data, gsize size, const DqFile *like,
                         GError **error) {
  g_auto(DqFile) draft = {0};
  if (!write_beside(&draft, path, DQ_DRAFT, like, data, size, error))
    return FALSE;
  if (rename(draft.path, path) != 0) {
    dq_file_fail(path, "replace", error);
    unlink(draft.path);
    return FALSE;
  }
  dq_file_sync_folder(path);
  return TRUE;
}

gboolean dq_file_move_tail(DqFile *file, guint64 end, DqReport *report, GError **error) {
  g_auto(DqFile) tail = {0};
  if (end >= file->size)
    return TRUE;
  g_autoptr(GMappedFile) mapped = g_mapped_file_new(file->path, FALSE, NULL);
  if (!mapped || g_mapped_file_get_length(mapped) != file->size)
    return dq_file_fail(file->path, "read", error);
  if (!write_beside(&tail, file->path, ".tail.", file, g_mapped_file_get_contents(mapped) + end,
                    file->size - end, error))
    return FALSE;
  dq_file_sync_folder(tail.path);
  dq_report_notice(
      report, DQ_NOTICE_WARNING,
      "\"%s\" was cut off when it was recorded. Its last %lu bytes are not known to be "
      "whole, and are now in \"%s\".",
      file->path, tail.size, tail.path);
  file->size = end;
  return dq_file_cut(file, end, error);
}

gboolean dq_file_set_aside(const char *path, DqReport *report, GError **error) {
  g_auto(DqFile) other = {0};
  if (!dq_file_has_data(path))
    return TRUE;
  if (!dq_file_open_beside(&other, path, ".", NULL, error))
    return FALSE;
  if (rename(path, other.path) != 0)
    return dq_file_fail(path, "rename", error);
  dq_report_notice(report, DQ_NOTICE_INFO,
                   "\"%s\" no longer fits its recording, and is now \"%s\".", path, other.path);
  return TRUE;
}

/* Not every file system has RENAME_NOREPLACE. */
gboolean dq_file_name_draft(const char *draft, const char *path, GError **error) {
  if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
    return TRUE;
  if (dq_file_has_data(path))
    return dq_fail(error, DQ_ERROR_BUSY,
                   "Another program has made \"%s\" meanwhile, so this recording's data is in "
                   "\"%s\". Choose another location.",
                   path, draft);
  return rename(draft, path) == 0 || dq_file_fail(path, "create", error);
}

gboolean dq_file_keep_copy(const char *path, const DqFile *like, DqReport *report, GError **error) {
  g_auto(DqFile) copy = {0};
  g_autofree char *text = NULL;
  gsize size;
  if (!g_file_get_contents(path, &text, &size, NULL))
    return dq_file_set_aside(path, report, error);
  if (!write_beside(&copy, path, ".", like, text, size, error))
    return FALSE;
  dq_report_notice(report, DQ_NOTICE_INFO, "\"%s\" is written anew. What it held is now \"%s\".",
                   path, copy.path);
  return TRUE;
}
