gst_dependencies = [
  core_headers,
  dependency('gstreamer-1.0', version: '>= 1.22'),
  dependency('gstreamer-base-1.0'),
]

library = shared_library('gstdaqiri-1.0',
  files(
    'daqiri-buffer.c',
    'daqiri-caps.c',
    'daqiri-device.c',
    'daqiri-filter.c',
    'daqiri-memory.c',
    'daqiri-properties.c',
    'daqiri-sink.c',
    'daqiri-source.c',
    'daqiri-stats.c',
    'daqiri-timer.c',
  ),
  link_whole: core,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  dependencies: gst_dependencies,
  soversion: 0,
  install: true,
)
library_dependency = declare_dependency(
  link_with: library,
  include_directories: include_directories('.'),
  dependencies: gst_dependencies,
)

modules = []
foreach name, driver : drivers
  modules += shared_module('dq-' + name, driver['sources'],
    link_with: library,
    dependencies: [core_headers, driver['dependencies']],
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: get_option('libdir') / 'gst-daqiri',
    install_rpath: '$ORIGIN/..',
  )
endforeach
