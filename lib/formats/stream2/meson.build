stream2_sources = files(
  'bad-pixels.c',
  'cbor-reader.c',
  'cbor-writer.c',
  'experiment.c',
  'holes.c',
  'reader.c',
  'series-tracker.c',
  'table.c',
  'typed-array.c',
  'user-data.c',
  'writer.c',
)
