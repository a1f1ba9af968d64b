/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* gst-daqiri: the command line, and the commands that only read a file. */
#include "tools/commands.h"

#include "daqiri/pipeline.h"
#include "private/descriptors.h"
#include "setup/description/description.h"
#include "setup/variables.h"
#include "setup/yaml/config.h"
#include "tools/run/monitor.h"

#include <locale.h>
#include <stdio.h>

#define USAGE                                                                                      \
  "usage: gst-daqiri COMMAND\n\n"                                                                  \
  "  run FILE [NAME=VALUE...]    run a .pipeline file or DAQIRI's .yaml, and watch it\n"           \
  "    --seconds N                 end the stream after N seconds\n"                               \
  "    --fail-on-loss              exit with 1 if any data was lost\n"                             \
  "    --json                      report as one JSON object a line\n"                             \
  "    --interval N                seconds between reports (1)\n"                                  \
  "    --metrics [HOST:]PORT       serve a live page and the metrics, by default on loopback\n"    \
  "    --metrics-host NAME         also answer for this host name; it may be repeated\n"           \
  "    --disk-warning N            warn N seconds before a disk is full (600; 0: never)\n"         \
  "    --control SOCKET            take commands on a Unix socket\n"                               \
  "  control SOCKET COMMAND      send a command to such a run:\n"                                  \
  "    status                      print its counters and locations as JSON\n"                     \
  "    start, stop                 start or stop recording\n"                                      \
  "    next LOCATION               complete the file, and go on in another\n"                      \
  "    set ELEMENT.PROPERTY=VALUE  change a property\n"                                            \
  "    quit                        end the stream, and wait for the files\n"                       \
  "    --element NAME              the recorder that start, stop or next is for\n"                 \
  "  check FILE [NAME=VALUE...]  find what is wrong with it, without opening anything\n"           \
  "  convert FILE.yaml           print the equal .pipeline file\n"                                 \
  "  inspect CAPTURE|URI         show the flows and their counters, and a pipeline for each\n"     \
  "    --seconds N                 how long to listen to a URI (3)\n"                              \
  "  inspect RECORDING           show its frames, runs, holes and times\n"                         \
  "  join MASTER FILE...         make a master file for an HDF5 series, or a cluster's shards\n"   \
  "  mend FILE                   finish the write that a power cut has torn in an HDF5 file\n"     \
  "  doctor                      check this host, and say how to mend it\n"                        \
  "  selftest SEND-URI RECEIVE-URI\n"                                                              \
  "                              send from one port to another, and check every byte\n"            \
  "    --checks NAME,...           run only these checks\n"                                        \
  "    --seconds N                 end within N seconds (55)\n"                                    \
  "    --local-address ADDRESS     the address that roce:// connects from\n"                       \
  "    --eal-args ARGUMENTS        the eal-args of dpdk://\n"                                      \
  "    --json                      report as one JSON object\n\n"                                  \
  "The exit status is 0 for success, 1 for a failure and 2 for a wrong call.\n"                    \
  "The package's manual begins at /usr/share/doc/gst-daqiri/README.md.\n"

static GstElement *load(const char *path, char **variables) {
  g_autofree char *notes = NULL;
  g_autoptr(GError) error = NULL;
  GstElement *pipeline =
      gst_daqiri_pipeline_load(path, (const char *const *)variables, &notes, &error);
  if (notes)
    fprintf(stderr, "%s\n", notes);
  if (error)
    fprintf(stderr, "%s\n", error->message);
  return pipeline;
}

static int run(char **words, const Options *options) {
  g_autoptr(GstElement) pipeline = load(words[0], words + 1);
  if (pipeline && GST_BIN_NUMCHILDREN(pipeline) == 0) {
    fprintf(stderr, "%s: Nothing in it can be run.\n", words[0]);
    return EXIT_FAILURE;
  }
  return pipeline ? run_pipeline(pipeline, options) : EXIT_FAILURE;
}

/* To `run`, a description is only comments. A pipe cannot be read a second time. */
static gboolean check_description(const char *path) {
  g_auto(DqDiagnostics) diagnostics = {0};
  g_auto(DqDescribed) described = {0};
  g_autoptr(GError) error = NULL;
  if (dq_config_is_named_so(path) || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
    return TRUE;
  dq_diagnostics_init(&diagnostics, path);
  g_autofree char *text = dq_diagnostics_read_file(&diagnostics);
  if (text)
    dq_described_init(&described, text, &diagnostics);
  if (!dq_diagnostics_pass(&diagnostics, &error))
    fprintf(stderr, "%s\n", error->message);
  return !error;
}

static int check(char **words, const Options *options) {
  g_autoptr(GstElement) pipeline = load(words[0], words + 1);
  if (!pipeline || !check_description(words[0]))
    return EXIT_FAILURE;
  printf("%s: ok\n", words[0]);
  return EXIT_SUCCESS;
}

static int convert(char **words, const Options *options) {
  g_auto(DqDiagnostics) diagnostics = {0};
  if (!dq_config_is_named_so(words[0])) {
    fprintf(stderr,
            "%s: convert takes DAQIRI's configuration, in a file that ends in .yaml or .yml.\n",
            words[0]);
    return EXIT_FAILURE;
  }
  dq_diagnostics_init(&diagnostics, words[0]);
  g_autoptr(GstElement) checked = load(words[0], NULL);
  g_autofree char *text = checked ? dq_diagnostics_read_file(&diagnostics) : NULL;
  g_autoptr(DqConfig) config = text ? dq_config_read(text, &diagnostics) : NULL;
  if (!config)
    return EXIT_FAILURE;
  g_autoptr(GPtrArray) items = dq_config_to_items(config);
  g_autofree char *pipeline = dq_items_to_text(items);
  fputs(pipeline, stdout);
  return EXIT_SUCCESS;
}

static int inspect(char **words, const Options *options) {
  return inspect_source(words[0], options);
}

static int doctor(char **words, const Options *options) {
  return examine_host();
}

static int selftest(char **words, const Options *options) {
  return (options->child ? selftest_run_child : selftest_run)(words[0], words[1], options);
}

typedef struct {
  const char *name;
  int (*call)(char **words, const Options *options);
  const char *arguments[3];
  gboolean has_variables, has_more_words;
  const char *options[10]; /* Those in read_options() that it takes. */
  gboolean (*check_call)(char **words, const Options *options, GError **error);
} Command;

static const Command commands[] = {
    {.name = "run",
     .call = run,
     .arguments = {"FILE"},
     .has_variables = TRUE,
     .options = {"seconds", "interval", "json", "fail-on-loss", "metrics", "metrics-host",
                 "disk-warning", "control"}},
    {.name = "control",
     .call = control_run,
     .arguments = {"SOCKET", "COMMAND"},
     .has_more_words = TRUE,
     .options = {"element"},
     .check_call = control_check_call},
    {.name = "check", .call = check, .arguments = {"FILE"}, .has_variables = TRUE},
    {.name = "convert", .call = convert, .arguments = {"FILE.yaml"}},
    {.name = "inspect", .call = inspect, .arguments = {"CAPTURE or URI"}, .options = {"seconds"}},
    {.name = "join", .call = join_files, .arguments = {"MASTER", "FILE"}, .has_more_words = TRUE},
    {.name = "mend", .call = mend_file, .arguments = {"FILE"}},
    {.name = "doctor", .call = doctor},
    {.name = "selftest",
     .call = selftest,
     .arguments = {"SEND-URI", "RECEIVE-URI"},
     .options = {"seconds", "json", "checks", "local-address", "eal-args", "child"},
     .check_call = selftest_check_call},
};

static gboolean read_seconds(const char *name, const char *text, double *seconds, GError **error) {
  char *end = NULL;
  if (!text)
    return TRUE;
  *seconds = g_ascii_strtod(text, &end);
  return (!*end && *seconds >= 0.001 && *seconds <= 1e9) ||
         dq_refuse(error, "--%s cannot be \"%s\". Give a number of seconds above 0.", name, text);
}

static gboolean read_address(const char *text, GSocketConnectable **address, GError **error) {
  if (!text)
    return TRUE;
  const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
  g_autofree char *whole =
      colon && colon != text ? g_strdup(text) : g_strconcat("127.0.0.1:", port, NULL);
  if (g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, NULL, NULL) &&
      (*whole == '[' || strchr(whole, ':') == strrchr(whole, ':')))
    *address = g_network_address_parse(whole, 0, NULL);
  return *address || dq_refuse(error,
                               "--metrics cannot be \"%s\". Give PORT, HOST:PORT or [IPV6]:PORT, "
                               "with a port up to 65535.",
                               text);
}

/* Takes them out of @words, which begin with the command. */
static gboolean read_options(const Command *command, GStrv *words, Options *options,
                             GError **error) {
  g_autofree char *seconds = NULL, *interval = NULL, *metrics = NULL, *disk_warning = NULL;
  const GOptionEntry entries[] = {
      {"seconds", .arg = G_OPTION_ARG_FILENAME, &seconds},
      {"interval", .arg = G_OPTION_ARG_FILENAME, &interval},
      {"json", .arg_data = &options->json},
      {"fail-on-loss", .arg_data = &options->fail_on_loss},
      {"metrics", .arg = G_OPTION_ARG_FILENAME, &metrics},
      {.long_name = "metrics-host",
       .arg = G_OPTION_ARG_FILENAME_ARRAY,
       .arg_data = &options->metrics_hosts},
      {.long_name = "disk-warning", .arg = G_OPTION_ARG_FILENAME, .arg_data = &disk_warning},
      {.long_name = "control", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->control},
      {.long_name = "element", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->element},
      {.long_name = "checks", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->checks},
      {.long_name = "local-address",
       .arg = G_OPTION_ARG_FILENAME,
       .arg_data = &options->local_address},
      {.long_name = "eal-args", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->eal_args},
      {.long_name = "child", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->child},
  };
  g_autoptr(GOptionContext) context = g_option_context_new(NULL);
  g_option_context_set_help_enabled(context, FALSE);
  for (guint i = 0; i < G_N_ELEMENTS(entries); i++)
    if (g_strv_contains(command->options, entries[i].long_name))
      g_option_context_add_main_entries(context, (GOptionEntry[]){entries[i], {0}}, NULL);
  return g_option_context_parse_strv(context, words, error) &&
         read_seconds("seconds", seconds, &options->seconds, error) &&
         read_seconds("interval", interval, &options->interval, error) &&
         read_address(metrics, &options->metrics, error) &&
         monitor_read_options(disk_warning, options, error);
}

static gboolean check_words(const Command *command, char **words, GError **error) {
  for (const char *const *argument = command->arguments; *argument; argument++)
    if (!*words++)
      return dq_refuse(error, "%s needs a %s.", command->name, *argument);
  for (; *words && !command->has_more_words; words++)
    if (!command->has_variables)
      return dq_refuse(error, "%s has no use for \"%s\".", command->name, *words);
    else if (!dq_variable_name_length(*words) || (*words)[dq_variable_name_length(*words)] != '=')
      return dq_refuse(error, "\"%s\" sets no variable. Write NAME=VALUE.", *words);
  return TRUE;
}

static int call(const Command *command, char **words, const Options *options) {
  g_autoptr(GError) error = NULL;
  if (!gst_daqiri_descriptors_check(&error)) {
    fprintf(stderr, "gst-daqiri: %s\n", error->message);
    return EXIT_FAILURE;
  }
  gst_init(NULL, NULL);
  const int status = command->call(words, options);
  gst_deinit(); /* Tracers report here. */
  return status;
}

static void clear_options(Options *options) {
  g_clear_object(&options->metrics);
  g_strfreev(options->metrics_hosts);
  g_free(options->control);
  g_free(options->element);
  g_free(options->checks);
  g_free(options->local_address);
  g_free(options->eal_args);
  g_free(options->child);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, clear_options)

static int dispatch(GStrv *words) {
  g_autoptr(GError) error = NULL;
  g_auto(Options) options = {.interval = 1};
  const Command *command = NULL;
  for (guint i = 0; **words && i < G_N_ELEMENTS(commands); i++)
    command = g_str_equal(**words, commands[i].name) ? &commands[i] : command;
  if (!command && **words)
    g_set_error(&error, DQ_ERROR, DQ_ERROR_SETTINGS, "There is no command \"%s\".", **words);
  if (command && read_options(command, words, &options, &error)) {
    char **rest = *words + 1 + (g_strcmp0((*words)[1], "--") == 0);
    if (check_words(command, rest, &error) &&
        (!command->check_call || command->check_call(rest, &options, &error)))
      return call(command, rest, &options);
  }
  if (error)
    fprintf(stderr, "gst-daqiri: %s\n\n", error->message);
  fputs(USAGE, stderr);
  return EXIT_USAGE;
}

int main(int argc, char **argv) {
  const char *const *given = (const char *const *)argv + 1;
  g_auto(GStrv) words = g_strdupv(argv + 1);
  int status = EXIT_SUCCESS;
  setlocale(LC_CTYPE, "");
  if (g_strv_contains(given, "--help") || g_strv_contains(given, "-h") ||
      g_strcmp0(*given, "help") == 0)
    fputs(USAGE, stdout);
  else if (g_strcmp0(*given, "--version") == 0)
    puts("gst-daqiri " VERSION);
  else
    status = dispatch(&words);
  if (fflush(stdout) == 0)
    return status;
  perror("gst-daqiri: Cannot write to standard output");
  return EXIT_FAILURE;
}
