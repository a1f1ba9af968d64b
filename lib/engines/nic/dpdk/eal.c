/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* DPDK's environment, which a process can start only once. */
#include "engines/nic/dpdk/dpdk.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/sysfs.h"
#include "base/text.h"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <sched.h>

/* Without huge pages all memory is asked for at the start, though only touched as it is used. */
#define PLAIN_MEMORY_MIB "2048"
#define KEPT_LOG 400

static GMutex log_lock;
static char log_text[KEPT_LOG + 1];

static ssize_t keep_log(void *cookie, const char *text, size_t size) {
  DQ_LOCK(&log_lock);
  g_autofree char *line = g_strchomp(g_strndup(text, size));
  g_log("dpdk", G_LOG_LEVEL_DEBUG, "%s", line);
  if (rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR) {
    g_autofree char *all = g_strconcat(log_text, *log_text ? "; " : "", line, NULL);
    g_strlcpy(log_text, all + MAX(strlen(all), KEPT_LOG) - KEPT_LOG, sizeof log_text);
  }
  return (ssize_t)size;
}

char *dq_eal_take_log(void) {
  DQ_LOCK(&log_lock);
  char *text = g_strdelimit(g_strdup(*log_text ? log_text : "DPDK gives no detail"), "\n", ' ');
  *log_text = '\0';
  return text;
}

static gboolean has_huge_pages(void) {
  g_auto(GStrv) sizes = dq_sysfs_find("/sys/kernel/mm/hugepages/hugepages-*");
  for (GStrv size = sizes; *size; size++)
    if (dq_sysfs_number(*size, "free_hugepages") > 0)
      return TRUE;
  return FALSE;
}

static gboolean mentions(GStrv words, const char *const *options) {
  for (; *words; words++)
    for (const char *const *option = options; *option; option++)
      if (g_str_has_prefix(*words, *option))
        return TRUE;
  return FALSE;
}

/* What the user gives replaces the defaults of the same concern. */
static GStrv build_arguments(const char *pci_device, GStrv given, GError **error) {
  static const char *const cores[] = {"-l", "-c", "--lcores", NULL};
  static const char *const devices[] = {"-a", "-b", "--allow", "--block", "--no-pci", NULL};
  static const char *const memory[] = {
      "--no-huge",     "--in-memory",  "--huge-dir", "--legacy-mem",
      "--file-prefix", "--socket-mem", "-m",         NULL};
  g_autoptr(GStrvBuilder) words = g_strv_builder_new();
  g_autofree char *core = g_strdup_printf("0@%d", sched_getcpu());
  g_strv_builder_add_many(words, "gst-daqiri", "--no-telemetry", NULL);
  if (!mentions(given, cores))
    g_strv_builder_add_many(words, "--lcores", core, NULL);
  /* No real device has this address, and allowing it keeps the others from being probed. */
  if (!mentions(given, devices))
    g_strv_builder_add_many(words, "-a", pci_device ? pci_device : "ffff:ff:1f.7", NULL);
  if (!mentions(given, memory) && !pci_device) {
    g_strv_builder_add_many(words, "--no-huge", "--no-shconf", "-m", PLAIN_MEMORY_MIB, NULL);
  } else if (!mentions(given, memory) && has_huge_pages()) {
    g_strv_builder_add(words, "--in-memory");
  } else if (!mentions(given, memory)) {
    g_set_error(error, DQ_ERROR, DQ_ERROR_NO_SPACE,
                "dpdk://%s needs huge pages, about 256 of 2 MiB, and 0 are free. Run: sysctl -w "
                "vm.nr_hugepages=1024",
                pci_device);
    return NULL;
  }
  g_strv_builder_addv(words, (const char **)given);
  return g_strv_builder_end(words);
}

/* It pins the thread that starts it, overwrites its arguments, and may keep some. */
static gpointer initialise(gpointer words) {
  rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_log}));
  const guint count = g_strv_length(words);
  g_autofree char **copy = g_memdup2(words, (count + 1) * sizeof *copy);
  return GINT_TO_POINTER(rte_eal_init((int)count, copy) < 0 ? MAX(rte_errno, 1) : 0);
}

gboolean dq_eal_start(const char *pci_device, const char *arguments, GError **error) {
  static GMutex lock;
  static GStrv words;
  static char *first_arguments, *failure;
  DQ_LOCK(&lock);
  g_auto(GStrv) given = NULL;
  if (!words) {
    if (!dq_text_is_set(arguments))
      given = g_new0(char *, 1);
    else if (!g_shell_parse_argv(arguments, NULL, &given, NULL))
      return dq_refuse(error, "eal-args=%s cannot be split into words. Check its quotes.",
                       arguments);
    if (!(words = build_arguments(pci_device, given, error)))
      return FALSE;
    first_arguments = g_strdup(arguments ? arguments : "");
    g_autofree char *line = g_strjoinv(" ", words + 1);
    dq_log_info(NULL, "Starting DPDK with `%s`", line);
    int number = GPOINTER_TO_INT(g_thread_join(g_thread_new("daqiri-eal", initialise, words)));
    g_autofree char *log = number ? dq_eal_take_log() : NULL;
    if (number)
      failure = g_strdup_printf("DPDK does not start with `%s`: %s (%s).", line,
                                rte_strerror(number), log);
  }
  if (failure)
    return dq_fail(
        error, DQ_ERROR_FAILED,
        "%s Check eal-args, and run as root. It can only be tried again in a new process.",
        failure);
  return !dq_text_is_set(arguments) || g_str_equal(arguments, first_arguments) ||
         dq_refuse(
             error,
             "eal-args=%s comes too late: DPDK has started with \"%s\". Give every element of "
             "the process the same.",
             arguments, first_arguments);
}
