/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The properties of cudareorder. */
#pragma once

#include <glib.h>

/* The element has its DqReorderSettings at the offset @settings. */
void add_reorder_properties(gpointer klass, guint settings);
