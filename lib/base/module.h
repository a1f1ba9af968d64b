/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The modules that hold what needs a heavy library. They are loaded on first use, and kept. */
#pragma once

#include "base/status.h"

/* In DAQIRI_ENGINE_PATH, or where it is installed or built relative to this library; or NULL. */
char *dq_module_path(const char *scheme);
/* The address of @symbol there, or NULL. @user is the setting that needs it. */
gpointer dq_module_load(const char *scheme, const char *user, const char *symbol, GError **error);
/* The same in the module for @uri's scheme. */
gpointer dq_module_find(const char *uri, const char *symbol, GError **error);
