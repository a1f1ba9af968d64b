core_sources += files(
  'allocator.c',
  'pool.c',
  'region.c',
)
