/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/links.h"

typedef struct {
  GstElement *element;
  const char *pads; /* Names with commas between them, or NULL for any pad. */
} End;

typedef struct {
  End source, sink;
  GstCaps *filter;
  gboolean is_open;   /* Its sign has been read, and its sink has not. */
  gboolean takes_all; /* It is a `:`, which links every pad that fits. */
} Link;

/* The source's signal handlers own it, and they run on any thread. */
typedef struct {
  GWeakRef sink;
  char *source_pad, *sink_pad;
  GstCaps *filter;
  gboolean takes_all;
  GRecMutex lock;
  gboolean is_linked;
} DelayedLink;

static void clear_delayed(gpointer data) {
  DelayedLink *link = data;
  g_weak_ref_clear(&link->sink);
  g_free(link->source_pad);
  g_free(link->sink_pad);
  gst_clear_caps(&link->filter);
  g_rec_mutex_clear(&link->lock);
}

static void release_delayed(gpointer link, GClosure *closure) {
  g_atomic_rc_box_release_full(link, clear_delayed);
}

static void link_new_pad(GstElement *source, GstPad *pad, DelayedLink *link) {
  g_autoptr(GstElement) sink = g_weak_ref_get(&link->sink);
  g_rec_mutex_lock(&link->lock);
  if (sink && GST_PAD_IS_SRC(pad) && (link->takes_all || !link->is_linked))
    link->is_linked |= gst_element_link_pads_filtered(source, link->source_pad, sink,
                                                      link->sink_pad, link->filter);
  g_rec_mutex_unlock(&link->lock);
}

static void warn_if_unlinked(GstElement *source, DelayedLink *link) {
  g_autoptr(GstElement) sink = g_weak_ref_get(&link->sink);
  g_rec_mutex_lock(&link->lock);
  const gboolean is_linked = link->is_linked;
  g_rec_mutex_unlock(&link->lock);
  if (sink && !is_linked)
    GST_ELEMENT_WARNING(source, CORE, PAD,
                        ("It has made all its pads, and none of them links to %s. Check the pad's "
                         "name and the caps.",
                         GST_OBJECT_NAME(sink)),
                        (NULL));
}

static void delay(const Link *link, const char *source_pad, const char *sink_pad,
                  gboolean is_linked) {
  DelayedLink *delayed = g_atomic_rc_box_new(DelayedLink);
  *delayed = (DelayedLink){.source_pad = g_strdup(source_pad),
                           .sink_pad = g_strdup(sink_pad),
                           .filter = link->filter ? gst_caps_ref(link->filter) : NULL,
                           .takes_all = link->takes_all,
                           .is_linked = is_linked};
  g_weak_ref_init(&delayed->sink, link->sink.element);
  g_rec_mutex_init(&delayed->lock);
  g_signal_connect_data(link->source.element, "pad-added", G_CALLBACK(link_new_pad), delayed,
                        release_delayed, 0);
  g_signal_connect_data(link->source.element, "no-more-pads", G_CALLBACK(warn_if_unlinked),
                        g_atomic_rc_box_acquire(delayed), release_delayed, 0);
}

gboolean gst_daqiri_has_source_template(GstElement *element, GstPadPresence presence) {
  for (GList *link = gst_element_get_pad_template_list(element); link; link = link->next)
    if (GST_PAD_TEMPLATE_DIRECTION(link->data) == GST_PAD_SRC &&
        GST_PAD_TEMPLATE_PRESENCE(link->data) == presence)
      return TRUE;
  return FALSE;
}

static guint count_unlinked(const GList *pads) {
  guint count = 0;
  for (; pads; pads = pads->next)
    count += !gst_pad_is_linked(pads->data);
  return count;
}

static gboolean link_pads(const Link *link, const char *source_pad, const char *sink_pad) {
  GstElement *source = link->source.element;
  const guint wanted = link->takes_all ? MAX(count_unlinked(source->srcpads), 1) : 1;
  guint made = 0;
  while (made < wanted && gst_element_link_pads_filtered(source, source_pad, link->sink.element,
                                                         sink_pad, link->filter))
    made++;
  const gboolean waits =
      (!made || link->takes_all) && gst_daqiri_has_source_template(source, GST_PAD_SOMETIMES);
  if (waits)
    delay(link, source_pad, sink_pad, made > 0);
  return made || waits;
}

static void make_link(const Link *link, guint line, DqDiagnostics *diagnostics) {
  g_auto(GStrv) from = g_strsplit(link->source.pads ? link->source.pads : "", ",", -1);
  g_auto(GStrv) to = g_strsplit(link->sink.pads ? link->sink.pads : "", ",", -1);
  const guint count = MAX(g_strv_length(from), 1);
  if (count != MAX(g_strv_length(to), 1)) {
    dq_diagnostics_error(diagnostics, line, "This link must name as many pads on each side.");
    return;
  }
  for (guint i = 0; i < count; i++)
    if (!link_pads(link, from[i], to[i]))
      dq_diagnostics_error(diagnostics, line,
                           "GStreamer could not link %s%s%s to %s%s%s. Check that both have a free "
                           "pad, and that their caps agree.",
                           GST_OBJECT_NAME(link->source.element), from[i] ? "." : "",
                           from[i] ? from[i] : "", GST_OBJECT_NAME(link->sink.element),
                           to[i] ? "." : "", to[i] ? to[i] : "");
}

static gboolean is_colon(const GPtrArray *items, guint index) {
  return index < items->len && g_str_equal(((DqItem *)items->pdata[index])->text, ":");
}

gboolean gst_daqiri_is_link_filter(const GPtrArray *items, guint index) {
  return ((DqItem *)items->pdata[index])->is_bare_caps &&
         (is_colon(items, index - 1) || is_colon(items, index + 1));
}

static const char *pads_of(const DqItem *item) {
  const char *pads = item->kind == DQ_ITEM_REFERENCE ? strchr(item->text, '.') + 1 : "";
  return *pads ? pads : NULL;
}

/* The element ends the link that is open, and is the source of the next. */
static void add_element(Link *link, const DqItem *item, GstElement *element,
                        DqDiagnostics *diagnostics) {
  const char *pads = pads_of(item);
  link->sink = (End){.element = element, .pads = pads ? pads : link->sink.pads};
  if (link->is_open && link->source.element)
    make_link(link, item->line, diagnostics);
  else if (link->is_open)
    dq_diagnostics_error(diagnostics, item->line, "The link to %s has no element before it.",
                         item->text);
  gst_clear_caps(&link->filter);
  *link = (Link){.source = {.element = element, .pads = link->is_open ? NULL : pads}};
}

/* Brackets need no work: a link to a bin goes to the first element in it, and one from a bin comes
 * from the last. */
void gst_daqiri_link_items(const GPtrArray *items, const GPtrArray *elements,
                           DqDiagnostics *diagnostics) {
  Link link = {0};
  guint line = 0;
  for (guint i = 0; i < items->len; i++) {
    const DqItem *item = items->pdata[i];
    line = item->line;
    if (item->kind == DQ_ITEM_LINK) {
      link.is_open = TRUE;
      link.takes_all |= is_colon(items, i);
    } else if (gst_daqiri_is_link_filter(items, i)) {
      gst_clear_caps(&link.filter);
      g_object_get(elements->pdata[i], "caps", &link.filter, NULL);
    } else if (item->kind == DQ_ITEM_REFERENCE && !elements->pdata[i]) {
      (link.is_open ? &link.sink : &link.source)->pads = pads_of(item);
    } else if (item->kind != DQ_ITEM_OPEN && item->kind != DQ_ITEM_CLOSE) {
      add_element(&link, item, elements->pdata[i], diagnostics);
    }
  }
  if (link.is_open)
    dq_diagnostics_error(diagnostics, line, "The last link has no element after it.");
  gst_clear_caps(&link.filter);
}
