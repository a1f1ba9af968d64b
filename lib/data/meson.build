core_sources += files(
  'burst-allocator.c',
  'burst.c',
  'tensor.c',
  'type.c',
  'uploader.c',
)
