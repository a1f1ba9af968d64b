/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a sensor says of a frame, as JSON: its time, its header values and its retunes. */
#pragma once

#include "data/frame-info.h"
#include "formats/json.h"

/* Appends an object such as {"bunch":[7,null]}. */
void dq_sensor_json_add_fields(GString *text, const DqFrameInfo *info);

/* Appends the members of an index line that @info has values for, each with a comma after it. */
void dq_sensor_json_add(GString *text, const DqFrameInfo *info);
/* Reads them from a @line of dq_json_parse_unsigned(). It may move @info. FALSE if one is damaged.
 */
gboolean dq_sensor_json_read(JsonObject *line, DqFrameInfo **info);
