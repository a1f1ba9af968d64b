core_sources += files(
  'burst-allocator.c',
  'burst.c',
  'frame.c',
  'tensor.c',
  'type.c',
  'uploader.c',
  'validity.c',
)
