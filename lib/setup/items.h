/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A pipeline as a list of items, each with the line that it came from. Values are final: nothing in
 * them is syntax. */
#pragma once

#include <glib.h>

typedef struct {
  char *name, *value;
  guint line;
  gboolean has_variable; /* A part of @value came from a variable. */
} DqSetting;

typedef enum {
  DQ_ITEM_ELEMENT,
  DQ_ITEM_URI, /* It stands for a source or a sink, and has the one setting `uri`. */
  DQ_ITEM_LINK,
  DQ_ITEM_REFERENCE, /* NAME. or NAME.PAD,PAD... or .PAD,PAD... */
  DQ_ITEM_OPEN,      /* ( or TYPE.( */
  DQ_ITEM_CLOSE,
} DqItemKind;

typedef struct {
  DqItemKind kind;
  char *text;
  guint line;
  GArray *settings;      /* Of DqSetting. */
  gboolean is_bare_caps; /* It is the capsfilter for caps between two links. */
} DqItem;

DqItem *dq_item_new(DqItemKind kind, const char *text, guint line);
void dq_item_free(DqItem *item);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DqItem, dq_item_free)

/* Replaces an earlier setting of that name. */
void dq_item_set(DqItem *item, guint line, const char *name, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
/* Or NULL. */
const DqSetting *dq_item_get(const DqItem *item, const char *name);

static inline const DqSetting *dq_item_setting(const DqItem *item, guint index) {
  return &g_array_index(item->settings, DqSetting, index);
}

/* An array of DqItem. */
GPtrArray *dq_items_new(void);
/* Appends a new item, and lends it. */
DqItem *dq_items_add(GPtrArray *items, DqItemKind kind, const char *text, guint line);
/* The text of a .pipeline file from which the same items would be read. */
char *dq_items_to_text(const GPtrArray *items);
