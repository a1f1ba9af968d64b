core_sources += files(
  'burst.c',
  'frame.c',
  'tensor.c',
  'type.c',
  'uploader.c',
  'validity.c',
)
