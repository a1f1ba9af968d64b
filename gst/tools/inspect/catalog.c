/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/catalog.h"

#include "base/text.h"

#include <stdio.h>

/* The shipped pipelines, from the program's folder. The build tree has a link to them, and an
 * installed tree may have been moved. */
static char *find_shipped(void) {
  static const char *const places[] = {"gst-daqiri-pipelines", "../share/gst-daqiri/pipelines",
                                       INSTALLED_PIPELINES};
  g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
  g_autofree char *folder = g_path_get_dirname(program ? program : "/");
  for (guint i = 0; i < G_N_ELEMENTS(places); i++) {
    g_autofree char *path = g_canonicalize_filename(places[i], folder);
    char *real = realpath(path, NULL);
    if (real)
      return real;
  }
  return NULL;
}

static void free_pipeline(gpointer data) {
  KnownPipeline *pipeline = data;
  g_free(pipeline->path);
  g_free(pipeline->text);
  dq_described_clear(&pipeline->described);
  g_free(pipeline);
}

static void add_file(GPtrArray *catalog, const char *path) {
  g_auto(DqDiagnostics) diagnostics = {0};
  g_autoptr(GError) error = NULL;
  KnownPipeline *pipeline = g_new0(KnownPipeline, 1);
  dq_diagnostics_init(&diagnostics, path);
  pipeline->path = g_strdup(path);
  pipeline->text = dq_diagnostics_read_file(&diagnostics);
  if (pipeline->text)
    dq_described_init(&pipeline->described, pipeline->text, &diagnostics);
  if (dq_diagnostics_pass(&diagnostics, &error)) {
    g_ptr_array_add(catalog, pipeline);
    return;
  }
  fprintf(stderr, "WARNING: This pipeline is left out. %s\n", error->message);
  free_pipeline(pipeline);
}

static int compare_paths(gconstpointer a, gconstpointer b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static void add_folder(GPtrArray *catalog, const char *folder) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GDir) listing = g_dir_open(folder, 0, &error);
  g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
  if (!listing)
    fprintf(stderr, "WARNING: The pipelines of a folder are left out. %s\n", error->message);
  for (const char *name; listing && (name = g_dir_read_name(listing));)
    if (g_str_has_suffix(name, ".pipeline"))
      g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
  g_ptr_array_sort(paths, compare_paths);
  for (guint i = 0; i < paths->len; i++)
    if (g_file_test(paths->pdata[i], G_FILE_TEST_IS_REGULAR))
      add_file(catalog, paths->pdata[i]);
}

GPtrArray *catalog_read(void) {
  GPtrArray *catalog = g_ptr_array_new_with_free_func(free_pipeline);
  const char *own = g_getenv("DAQIRI_PIPELINE_PATH");
  g_auto(GStrv) folders = dq_text_split(own ? own : "", ":");
  g_autofree char *shipped = find_shipped();
  for (GStrv folder = folders; *folder; folder++)
    add_folder(catalog, *folder);
  if (shipped)
    add_folder(catalog, shipped);
  else
    fputs("WARNING: The shipped pipelines are not in " INSTALLED_PIPELINES
          ". Name their folder in DAQIRI_PIPELINE_PATH.\n",
          stderr);
  return catalog;
}
