core_sources += files(
  'dada.c',
  'endings.c',
  'ethernet.c',
  'filterbank.c',
  'fixed-framing.c',
  'format.c',
  'frame-order.c',
  'hdf5.c',
  'index-reader.c',
  'index.c',
  'json.c',
  'metadata.c',
  'names.c',
  'npy.c',
  'pcap.c',
  'pcapng.c',
  'raw.c',
  'record.c',
  'sensor-json.c',
  'sigmf/annotations.c',
  'sigmf/captures.c',
  'sigmf/reader.c',
  'sigmf/writer.c',
  'unbroken.c',
  'units.c',
)
subdir('stream2')

hdf5 = dependency('hdf5-serial', version: '>= 1.10.4', required: false)
if not hdf5.found() or get_option('hdf5').disabled()
  hdf5 = dependency('hdf5', version: '>= 1.10.4', method: 'pkg-config', required: get_option('hdf5'))
endif
if hdf5.found()
  drivers += {'hdf5': {
    'sources': files(
      'hdf5/decoder.c', 'hdf5/join.c', 'hdf5/library.c', 'hdf5/module.c', 'hdf5/nexus-fields.c',
      'hdf5/nxmx.c', 'hdf5/overlay.c', 'hdf5/reader.c', 'hdf5/stack.c', 'hdf5/tables.c',
      'hdf5/virtual.c',
    ),
    'dependencies': hdf5.as_system(),
  }}
endif
