/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The keys of DAQIRI's configuration, and the values that each can have. */
#pragma once

#include "setup/yaml/tree.h"

/* Checks each key by itself, and notes those without effect. Returns the configuration's node, of
 * which nothing is certain if there were errors. */
const DqNode *dq_schema_check(const DqNode *root, DqDiagnostics *diagnostics);
/* For the keys that the mapping has not asked for. */
void dq_schema_note_unused(const DqNode *config, DqDiagnostics *diagnostics);
