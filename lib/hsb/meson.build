core_sources += files(
  'assembly.c',
  'capture.c',
  'frame-numbering.c',
  'pages.c',
  'send.c',
  'socket.c',
  'validator.c',
)
