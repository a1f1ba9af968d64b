core_sources += files(
  'checksum.c',
  'field.c',
  'fragment-history.c',
  'fragments.c',
  'header-template.c',
  'merged.c',
  'parse.c',
)
