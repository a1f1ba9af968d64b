core_sources += files(
  'assembly.c',
  'frame-numbering.c',
  'pages.c',
  'receive.c',
  'send.c',
  'validator.c',
)
