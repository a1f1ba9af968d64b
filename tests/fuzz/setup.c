/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Pipeline files and DAQIRI's YAML. The input is the file. */
#include "daqiri/pipeline.h"
#include "flow/syntax.h"
#include "fuzz.h"
#include "setup/reader.h"
#include "setup/yaml/config.h"

static void compare_items(const DqItem *item, const DqItem *again) {
  g_assert_cmpint(item->kind, ==, again->kind);
  g_assert_cmpstr(item->text, ==, again->text);
  g_assert_cmpuint(item->settings->len, ==, again->settings->len);
  for (guint i = 0; i < item->settings->len; i++) {
    g_assert_cmpstr(dq_item_setting(item, i)->name, ==, dq_item_setting(again, i)->name);
    g_assert_cmpstr(dq_item_setting(item, i)->value, ==, dq_item_setting(again, i)->value);
  }
}

/* What `gst-daqiri convert` prints must mean what the YAML file does. */
static void check_conversion(const GPtrArray *items) {
  g_autofree char *text = dq_items_to_text(items);
  g_auto(DqDiagnostics) diagnostics = {0};
  g_auto(DqVariables) variables = {0};
  GError *error = NULL;
  dq_diagnostics_init(&diagnostics, "converted");
  dq_variables_init(&variables, NULL);
  g_autoptr(GPtrArray) again = dq_pipeline_read(text, &variables, &diagnostics);
  dq_diagnostics_pass(&diagnostics, &error);
  g_assert_no_error(error);
  g_assert_cmpuint(items->len, ==, again->len);
  for (guint i = 0; i < items->len; i++)
    compare_items(items->pdata[i], again->pdata[i]);
}

/* The user did not write the rules, and could make nothing of an error about them. */
static void check_flows(const DqItem *item) {
  const DqSetting *flows = dq_item_get(item, "flows");
  g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(DqRule));
  GError *error = NULL;
  dq_rules_parse(rules, flows ? flows->value : NULL, 0, 0, &error);
  g_assert_no_error(error);
}

void fuzz_yaml(Input *input) {
  g_autofree char *text = take_text(input);
  g_auto(DqDiagnostics) diagnostics = {0};
  GError *error = NULL;
  if (!g_utf8_validate(text, -1, NULL))
    return;
  dq_diagnostics_init(&diagnostics, "input.yaml");
  g_autoptr(DqConfig) config = dq_config_read(text, &diagnostics);
  g_assert(check_outcome(dq_diagnostics_pass(&diagnostics, &error), &error) == (config != NULL));
  if (!config)
    return;
  for (DqPartKind kind = DQ_PART_SOURCE; kind <= DQ_PART_REORDER; kind++) {
    const DqPart *part = dq_config_find(config, kind, NULL, NULL, &error);
    if (check_outcome(part != NULL, &error))
      check_flows(part->item);
  }
  g_autoptr(GPtrArray) items = dq_config_to_items(config);
  if (check_outcome(dq_diagnostics_pass(&diagnostics, &error), &error) && items->len)
    check_conversion(items);
}

/* Loading starts no element, so nothing that the input names is opened. */
void fuzz_pipeline(Input *input) {
  static const char *const variables[] = {"RANK=a \"b\" ! ${c}\\", "RANKS=2", NULL};
  g_autofree char *notes = NULL;
  GError *error = NULL;
  start_gstreamer();
  take_file(input, "input.pipeline");
  g_autoptr(GstElement) pipeline =
      gst_daqiri_pipeline_load("input.pipeline", variables, &notes, &error);
  g_assert(!error || g_utf8_validate(error->message, -1, NULL));
  check_outcome(pipeline != NULL, &error);
}
