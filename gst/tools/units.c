/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/units.h"

Quantity quantity(double value, const char *unit) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
  Quantity result;
  guint prefix = 0;
  for (; value >= 999.5 && prefix + 1 < G_N_ELEMENTS(prefixes); prefix++)
    value /= 1000;
  g_snprintf(result.text, sizeof result.text, "%.3g %s%s", value, prefixes[prefix], unit);
  return result;
}
