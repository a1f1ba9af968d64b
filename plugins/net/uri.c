/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/uri.h"

#include <gst/base/gstbasesrc.h>

static GstURIType get_uri_type(GType type) {
  return g_type_is_a(type, GST_TYPE_BASE_SRC) ? GST_URI_SRC : GST_URI_SINK;
}

/* udp, tcp and file are left out. gst_element_make_from_uri() also picks elements of no rank, such
 * as udpsrc, and among those daqirisrc may come first. Other people's pipelines would then get
 * bursts where they expect single packets. */
static const char *const *get_protocols(GType type) {
  static const char *const protocols[] = {"xdp", "dpdk", "verbs", "roce", NULL};
  return protocols;
}

/* The property may also hold a path, or a URI of another scheme. */
static char *get_uri(GstURIHandler *handler) {
  g_autofree char *uri = NULL;
  g_object_get(handler, "uri", &uri, NULL);
  g_autofree char *protocol = uri && gst_uri_is_valid(uri) ? gst_uri_get_protocol(uri) : NULL;
  return protocol && g_strv_contains(get_protocols(G_OBJECT_TYPE(handler)), protocol)
             ? g_steal_pointer(&uri)
             : NULL;
}

static gboolean set_uri(GstURIHandler *handler, const char *uri, GError **error) {
  GST_OBJECT_LOCK(handler);
  const gboolean is_running = MAX(GST_STATE(handler), GST_STATE_NEXT(handler)) > GST_STATE_READY;
  GST_OBJECT_UNLOCK(handler);
  if (is_running)
    g_set_error(error, GST_URI_ERROR, GST_URI_ERROR_BAD_STATE,
                "The element is running. Set its URI in the NULL or READY state.");
  else
    g_object_set(handler, "uri", uri, NULL);
  return !is_running;
}

void init_uri_handler(gpointer interface, gpointer data) {
  GstURIHandlerInterface *handler = interface;
  handler->get_type = get_uri_type;
  handler->get_protocols = get_protocols;
  handler->get_uri = get_uri;
  handler->set_uri = set_uri;
}
