/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "record/zmq/start-files.h"

#include <errno.h>
#include <unistd.h>

gboolean dq_start_files_check(const char *prefix, GError **error) {
  g_autofree char *folder = g_path_get_dirname(prefix);
  return access(folder, W_OK | X_OK) == 0 ||
         dq_refuse(error, "Cannot write to the folder of start-location=%s: %s. Choose another.",
                   prefix, g_strerror(errno));
}

static gboolean write_file(const char *path, GBytes *bytes, GError **error) {
  g_autoptr(GError) reason = NULL;
  return g_file_set_contents_full(
             path, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes),
             G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0666, &reason) ||
         dq_fail(error, DQ_ERROR_WRITE, "%s. Check start-location, and the disk.", reason->message);
}

/* A detector counts its series from the beginning again when it is restarted. */
static char *choose_stem(const char *prefix, guint64 series_id) {
  for (guint turn = 1;; turn++) {
    g_autofree char *stem = turn == 1
                                ? g_strdup_printf("%s.series-%lu", prefix, series_id)
                                : g_strdup_printf("%s.series-%lu-%u", prefix, series_id, turn);
    g_autofree char *path = g_strconcat(stem, ".cbor", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
      return g_steal_pointer(&stem);
  }
}

gboolean dq_start_files_write(const char *prefix, const DqStream2Message *start, GBytes *bytes,
                              GBytes *const *tables, GError **error) {
  g_autofree char *stem = choose_stem(prefix, start->series_id);
  g_autofree char *whole = g_strconcat(stem, ".cbor", NULL);
  gboolean is_written = write_file(whole, bytes, error);
  for (guint i = 0; is_written && i < DQ_STREAM2_TABLES; i++) {
    g_autofree char *path = g_strdup_printf("%s.%s.npy", stem, dq_stream2_table_keys[i]);
    is_written = !tables[i] || write_file(path, tables[i], error);
  }
  return is_written;
}
