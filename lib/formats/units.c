/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "formats/units.h"

static const struct {
  const char *spellings[6];
  DqUnit unit;
} units[] = {
    {{"m"}, {"m", DQ_LENGTH, 1}},
    {{"cm"}, {"cm", DQ_LENGTH, 1e-2}},
    {{"mm"}, {"mm", DQ_LENGTH, 1e-3}},
    {{"um", "\u00B5m", "\u03BCm", "micron"}, {"um", DQ_LENGTH, 1e-6}},
    {{"nm"}, {"nm", DQ_LENGTH, 1e-9}},
    {{"angstrom", "Angstrom", "\u00C5", "\u212B"}, {"angstrom", DQ_LENGTH, 1e-10}},
    {{"deg", "degree", "degrees", "\u00B0"}, {"deg", DQ_ANGLE, 1}},
    {{"rad"}, {"rad", DQ_ANGLE, 180 / G_PI}},
    {{"pixel", "pixels", "px"}, {"pixel", DQ_OTHER_QUANTITY}},
    {{"s"}, {"s", DQ_TIME, 1}},
    {{"ms"}, {"ms", DQ_TIME, 1e-3}},
    {{"us", "\u00B5s", "\u03BCs"}, {"us", DQ_TIME, 1e-6}},
    {{"ns"}, {"ns", DQ_TIME, 1e-9}},
    {{"Hz"}, {"Hz", DQ_OTHER_QUANTITY}},
    {{"eV"}, {"eV", DQ_ENERGY, 1}},
    {{"keV"}, {"keV", DQ_ENERGY, 1e3}},
    {{"GeV"}, {"GeV", DQ_ENERGY, 1e9}},
    {{"K"}, {"K", DQ_OTHER_QUANTITY}},
    {{"V"}, {"V", DQ_OTHER_QUANTITY}},
    {{"mA"}, {"mA", DQ_OTHER_QUANTITY}},
};

const DqUnit *dq_units_read_quantity(const DqNode *node, double *number) {
  const char *rest;
  for (guint i = 0; i < G_N_ELEMENTS(units) && dq_metadata_read_number(node, number, &rest); i++)
    if (g_strv_contains(units[i].spellings, rest))
      return &units[i].unit;
  return NULL;
}
