/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/variables.h"

void dq_variables_init(DqVariables *self, const char *const *given) {
  *self = (DqVariables){.given = given,
                        .mentioned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        .folder = "."};
}

void dq_variables_clear(DqVariables *self) {
  g_clear_pointer(&self->mentioned, g_hash_table_unref);
}

gsize dq_variable_name_length(const char *text) {
  return g_ascii_isdigit(*text) ? 0 : strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
}

/* MPI comes first, because mpirun may run inside a Slurm job. */
static const char *ask_launcher(gboolean for_count) {
  static const char *const launchers[][2] = {
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
      {"SLURM_PROCID", "SLURM_NTASKS"},
  };
  /* Slurm runs a batch script once, but still gives it the number of all the job's tasks. */
  const gboolean is_batch = g_getenv("SLURM_JOB_ID") && !g_getenv("SLURM_STEP_ID");
  for (guint i = 0; i < G_N_ELEMENTS(launchers) - is_batch; i++)
    if (g_getenv(launchers[i][0]) && g_getenv(launchers[i][1]))
      return g_getenv(launchers[i][for_count]);
  return NULL;
}

static gboolean is_the_launchers(const char *name) {
  return g_str_equal(name, "RANK") || g_str_equal(name, "RANKS");
}

const char *dq_variables_get(DqVariables *self, const char *name) {
  const gsize length = strlen(name);
  const char *value = NULL;
  g_hash_table_add(self->mentioned, g_strdup(name));
  for (const char *const *pair = self->given; pair && *pair; pair++)
    if (strncmp(*pair, name, length) == 0 && (*pair)[length] == '=')
      value = *pair + length + 1;
  if (!value && g_str_equal(name, "PIPELINE_FOLDER"))
    value = self->folder;
  if (!value && is_the_launchers(name))
    value = ask_launcher(g_str_equal(name, "RANKS"));
  return value ? value : g_getenv(name);
}

gboolean dq_variables_is_from_environment(DqVariables *self, const char *name) {
  return !is_the_launchers(name) && dq_variables_get(self, name) == g_getenv(name);
}

static int compare_names(const void *one, const void *other) {
  return strcmp(*(const char *const *)one, *(const char *const *)other);
}

void dq_variables_check_all_used(const DqVariables *self, DqDiagnostics *diagnostics) {
  g_autofree const char **names =
      (const char **)g_hash_table_get_keys_as_array(self->mentioned, NULL);
  qsort(names, g_hash_table_size(self->mentioned), sizeof *names, compare_names);
  g_autofree char *known = g_strjoinv(", ", (char **)names);
  for (const char *const *pair = self->given; pair && *pair; pair++) {
    g_autofree char *name = g_strndup(*pair, strcspn(*pair, "="));
    g_autofree char *hint = dq_suggest(name, names);
    const gboolean lists = !*hint && *known;
    if (!g_hash_table_contains(self->mentioned, name) && !is_the_launchers(name))
      dq_diagnostics_error(
          diagnostics, 0, "It has no variable %s, so that would have no effect.%s%s%s%s", name,
          hint, lists ? " Its variables are " : "", lists ? known : "", lists ? "." : "");
  }
}
