core_sources += files(
  'flows.c',
  'patterns.c',
  'syntax.c',
)
