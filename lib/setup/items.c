/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "setup/items.h"

#define WIDTH 100

static void clear_setting(gpointer setting) {
  g_free(((DqSetting *)setting)->name);
  g_free(((DqSetting *)setting)->value);
}

DqItem *dq_item_new(DqItemKind kind, const char *text, guint line) {
  DqItem *item = g_new(DqItem, 1);
  *item = (DqItem){kind, g_strdup(text), line, g_array_new(FALSE, FALSE, sizeof(DqSetting))};
  g_array_set_clear_func(item->settings, clear_setting);
  return item;
}

void dq_item_free(DqItem *item) {
  g_array_unref(item->settings);
  g_free(item->text);
  g_free(item);
}

const DqSetting *dq_item_get(const DqItem *item, const char *name) {
  for (guint i = 0; i < item->settings->len; i++)
    if (g_str_equal(dq_item_setting(item, i)->name, name))
      return dq_item_setting(item, i);
  return NULL;
}

void dq_item_set(DqItem *item, guint line, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const DqSetting new = {g_strdup(name), g_strdup_vprintf(format, arguments), line};
  va_end(arguments);
  DqSetting *old = (DqSetting *)dq_item_get(item, name);
  if (old) {
    clear_setting(old);
    *old = new;
  } else {
    g_array_append_val(item->settings, new);
  }
}

GPtrArray *dq_items_new(void) {
  return g_ptr_array_new_with_free_func((GDestroyNotify)dq_item_free);
}

DqItem *dq_items_add(GPtrArray *items, DqItemKind kind, const char *text, guint line) {
  g_ptr_array_add(items, dq_item_new(kind, text, line));
  return items->pdata[items->len - 1];
}

static char *write_setting(const DqSetting *setting) {
  const char *value = setting->value;
  const gboolean is_plain = g_regex_match_simple("^[\\w@%+=:,./*-]+\\z", value, G_REGEX_RAW, 0);
  GString *text = g_string_new(setting->name);
  g_string_append(text, is_plain ? "=" : "=\"");
  for (; *value; value++)
    g_string_append_printf(text, "%s%c", strchr("\"\\$", *value) ? "\\" : "", *value);
  return g_string_free(g_string_append(text, is_plain ? "" : "\""), FALSE);
}

char *dq_items_to_text(const GPtrArray *items) {
  GString *text = g_string_new(NULL);
  gboolean is_linked = TRUE;
  for (guint i = 0; i < items->len; i++) {
    const DqItem *item = items->pdata[i];
    const gboolean is_link = item->kind == DQ_ITEM_LINK;
    g_string_append_printf(text, is_link ? "\n  %s " : is_linked ? "%s" : "\n\n%s", item->text);
    is_linked = is_link;
    for (guint j = 0; j < item->settings->len; j++) {
      g_autofree char *word = write_setting(dq_item_setting(item, j));
      const char *line = memrchr(text->str, '\n', text->len);
      const gboolean fits = strlen(line ? line : text->str) + strlen(word) < WIDTH;
      g_string_append_printf(text, "%s%s", fits ? " " : "\n    ", word);
    }
  }
  return g_string_free(g_string_append_c(text, '\n'), FALSE);
}
