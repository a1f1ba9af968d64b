/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The functions of a description that give one value for many packets. */
#pragma once

#include "setup/description/value.h"

/* @numbers are known DqValues in order of arrival, and may be sorted by the call. @index is that of
 * nth(). Text is kept in @texts. */
DqValue dq_summarize(DqOperation operation, GArray *numbers, DqValue index, GStringChunk *texts);

/* The number with the fewest digits that is within @doubt of @value. */
double dq_simplest_near(double value, double doubt);
