/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/module.h"

#include "base/text.h"

#include <dlfcn.h>
#include <gmodule.h>

char *dq_module_path(const char *scheme) {
  static const char anchor;
  Dl_info self = {0};
  dladdr(&anchor, &self);
  g_autofree char *here = g_path_get_dirname(self.dli_fname ? self.dli_fname : ".");
  g_autofree char *name = g_strdup_printf("libdq-%s.so", scheme);
  const char *given = g_getenv("DAQIRI_ENGINE_PATH");
  g_autofree char *search =
      given ? g_strdup(given) : g_strdup_printf("%s/gst-daqiri:%s", here, here);
  g_auto(GStrv) folders = dq_text_split(search, ":");
  for (GStrv folder = folders; *folder; folder++) {
    g_autofree char *path = g_build_filename(*folder, name, NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
      return g_steal_pointer(&path);
  }
  return NULL;
}

gpointer dq_module_load(const char *scheme, const char *user, const char *symbol, GError **error) {
  g_autofree char *path = dq_module_path(scheme);
  GModule *module = path ? g_module_open(path, G_MODULE_BIND_LOCAL) : NULL;
  gpointer address = NULL;
  if (module && g_module_symbol(module, symbol, &address))
    g_module_make_resident(module);
  else if (path)
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "%s needs a module that does not load: %s. Install the library that it names, "
                "or build again.",
                user, g_module_error());
  else
    g_set_error(error, DQ_ERROR, DQ_ERROR_NOT_FOUND,
                "%s needs the module libdq-%s.so, which is not there. Build with -D%s=enabled, "
                "or set DAQIRI_ENGINE_PATH to its folder.",
                user, scheme, scheme);
  return address;
}

gpointer dq_module_find(const char *uri, const char *symbol, GError **error) {
  g_autofree char *user = g_strconcat("uri=", uri, NULL);
  return dq_module_load(g_uri_peek_scheme(uri), user, symbol, error);
}
