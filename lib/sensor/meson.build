core_sources += files(
  'pattern.c',
  'radio.c',
  'sensor.c',
)
