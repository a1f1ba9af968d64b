/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/selftest/process.h"

#include "tools/selftest/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* A check plans to end after this part of its time. The rest is for starting and for closing. */
#define PLANNED_PART 0.75
/* The kernel frees a killed process's devices before it ends, unless a driver hangs. */
#define KILL_TIMEOUT_MS 3000
#define KEPT_OUTPUT 4096

/* Ctrl-C goes to the whole process group. Only the parent acts on it, so it is never a crash. */
static void ignore_interrupts(gpointer data) {
  signal(SIGINT, SIG_IGN);
}

static GSubprocess *spawn(const char *name, const Link *link, double timeout, int results,
                          int output, GError **error) {
  char seconds[G_ASCII_DTOSTR_BUF_SIZE];
  g_autofree char *program = g_file_read_link("/proc/self/exe", error);
  g_autoptr(GSubprocessLauncher) launcher =
      g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE);
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  if (!program)
    return NULL;
  g_ascii_formatd(seconds, sizeof seconds, "%.3f", MAX(timeout * PLANNED_PART, 0.001));
  g_strv_builder_add_many(builder, program, "selftest", "--child", name, "--seconds", seconds,
                          NULL);
  if (link->local_address)
    g_strv_builder_add_many(builder, "--local-address", link->local_address, NULL);
  if (link->eal_args)
    g_strv_builder_add_many(builder, "--eal-args", link->eal_args, NULL);
  g_strv_builder_add_many(builder, link->send_uri, link->receive_uri, NULL);
  g_auto(GStrv) words = g_strv_builder_end(builder);
  g_subprocess_launcher_take_stdout_fd(launcher, fcntl(output, F_DUPFD_CLOEXEC, 0));
  g_subprocess_launcher_take_fd(launcher, fcntl(results, F_DUPFD_CLOEXEC, 0), CHILD_RESULTS_FD);
  g_subprocess_launcher_set_child_setup(launcher, ignore_interrupts, NULL, NULL);
  return g_subprocess_launcher_spawnv(launcher, (const char *const *)words, error);
}

static void record_exit(GObject *process, GAsyncResult *result, gpointer data) {
  g_object_set_data(process, "ended", process);
}

static gboolean has_ended(GSubprocess *process) {
  return g_object_get_data(G_OBJECT(process), "ended") != NULL;
}

static gboolean set_flag(gpointer flag) {
  *(gboolean *)flag = TRUE;
  return G_SOURCE_CONTINUE;
}

/* Returns whether it has ended. */
static gboolean await_exit(GSubprocess *process, guint milliseconds, GCancellable *stop) {
  gboolean is_late = FALSE;
  const guint timer = g_timeout_add(milliseconds, set_flag, &is_late);
  while (!has_ended(process) && !is_late && !g_cancellable_is_cancelled(stop))
    g_main_context_iteration(NULL, TRUE);
  g_source_remove(timer);
  return has_ended(process);
}

/* Its last @most bytes. To free. */
static char *read_tail(int fd, gsize most) {
  const off_t end = MAX(lseek(fd, 0, SEEK_END), 0), size = (off_t)MIN((gsize)end, most);
  char *text = g_malloc0(size + 1);
  if (pread(fd, text, size, end - size) < 0)
    *text = '\0';
  return text;
}

static void copy_member(JsonObject *from, const char *key, JsonNode *value, gpointer to) {
  json_object_set_member(to, key, json_node_copy(value));
}

static void read_results(int fd, JsonObject *result, JsonObject *versions) {
  g_autofree char *text = read_tail(fd, G_MAXINT);
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  for (GStrv line = lines; *line; line++) {
    g_autoptr(JsonNode) node = json_from_string(*line, NULL);
    JsonObject *object = node && JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
    if (object && json_object_has_member(object, "versions"))
      json_object_foreach_member(json_object_get_object_member(object, "versions"), copy_member,
                                 versions);
    else if (object)
      json_object_foreach_member(object, copy_member, result);
  }
}

/* What is wrong with the way in which it ended, or NULL. To free. */
static char *explain_end(GSubprocess *process, gboolean ended, double timeout, JsonObject *result) {
  const char *step = json_object_get_string_member_with_default(result, "step", "starting");
  if (!ended)
    return g_strdup_printf("It was killed after %.0f s, while %s. On a slow machine, raise "
                           "--seconds. Otherwise report this output, with the end of `dmesg`.",
                           timeout, step);
  if (g_subprocess_get_if_signaled(process))
    return g_strdup_printf("It crashed with signal %d (%s), while %s. Report this output, with the "
                           "end of `dmesg`.",
                           g_subprocess_get_term_sig(process),
                           g_strsignal(g_subprocess_get_term_sig(process)), step);
  if (g_subprocess_get_exit_status(process) || !json_object_has_member(result, "result"))
    return g_strdup_printf("It exited with status %d, while %s. Report this output.",
                           g_subprocess_get_exit_status(process), step);
  return NULL;
}

static void set_failure(JsonObject *result, const char *text) {
  /* A check may have failed already, and then crash as it closes. */
  const char *before = json_object_get_string_member_with_default(result, "detail", "");
  g_autofree char *detail = g_strconcat(text, *before ? " Before that: " : "", before, NULL);
  set_text_member(result, "result", RESULT_FAILED);
  set_text_member(result, "detail", detail);
}

static void supervise(GSubprocess *process, double timeout, GCancellable *stop, int results,
                      JsonObject *result, JsonObject *versions) {
  g_subprocess_wait_async(process, NULL, record_exit, NULL);
  const gboolean ended = await_exit(process, (guint)MIN(timeout * 1000, G_MAXINT), stop);
  if (!ended) {
    g_subprocess_force_exit(process);
    await_exit(process, KILL_TIMEOUT_MS, NULL);
  }
  read_results(results, result, versions);
  g_autofree char *fault = explain_end(process, ended, timeout, result);
  if (fault && g_cancellable_is_cancelled(stop)) {
    set_text_member(result, "result", RESULT_NOT_RUN);
    set_text_member(result, "detail", "It was interrupted.");
  } else if (fault) {
    set_failure(result, fault);
    json_object_remove_member(result, "link");
  }
  json_object_remove_member(result, "step");
}

void process_run_check(const char *name, const Link *link, double timeout, GCancellable *stop,
                       JsonObject *result, JsonObject *versions) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GSubprocess) process = NULL;
  /* Files in memory never block the child, and stay readable after its crash. */
  const int results = memfd_create("results", MFD_CLOEXEC);
  const int output = memfd_create("output", MFD_CLOEXEC);
  if (results >= 0 && output >= 0)
    process = spawn(name, link, timeout, results, output, &error);
  if (process) {
    supervise(process, timeout, stop, results, result, versions);
    g_autofree char *printed = read_tail(output, KEPT_OUTPUT);
    if (*g_strstrip(printed))
      set_text_member(result, "output", printed);
  } else {
    g_autofree char *text =
        g_strdup_printf("Its process cannot start: %s. Check `ulimit -n` and `ulimit -u`.",
                        error ? error->message : g_strerror(errno));
    set_failure(result, text);
  }
  close(results);
  close(output);
}
