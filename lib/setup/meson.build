core_sources += files(
  'items.c',
  'reader.c',
  'variables.c',
  'yaml/config.c',
  'yaml/flows.c',
  'yaml/link.c',
  'yaml/plan.c',
  'yaml/reorder.c',
  'yaml/schema.c',
  'yaml/tree.c',
)
