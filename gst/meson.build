gstreamer = dependency('gstreamer-1.0', version: '>= 1.22')
public_libraries = [gstreamer, dependency('gstreamer-base-1.0')]
public_headers = declare_dependency(include_directories: include_directories('..'), dependencies: public_libraries)
subdir('daqiri')
gst_dependencies = [
  core_headers,
  public_headers,
  dependency('gstreamer-video-1.0'),
]

library = shared_library('gstdaqiri-1.0',
  files(
    'daqiri/burst.c',
    'daqiri/frame-fields.c',
    'daqiri/frame-writing.c',
    'daqiri/frame.c',
    'daqiri/pipeline.c',
    'daqiri/rdma.c',
    'daqiri/transform.c',
    'private/allocator.c',
    'private/buffer-frame.c',
    'private/buffer.c',
    'private/log.c',
    'private/caps.c',
    'private/config.c',
    'private/cuda-memory.c',
    'private/descriptors.c',
    'private/device.c',
    'private/downstream.c',
    'private/filter-inputs.c',
    'private/filter.c',
    'private/frame-cache.c',
    'private/frame-pool.c',
    'private/leaky-queue.c',
    'private/links.c',
    'private/media.c',
    'private/memory.c',
    'private/output.c',
    'private/properties.c',
    'private/ranges.c',
    'private/rdma-buffer.c',
    'private/recording.c',
    'private/settings.c',
    'private/silence.c',
    'private/sink.c',
    'private/source.c',
    'private/stats.c',
    'private/stream-context.c',
    'private/timer.c',
    'private/transform-batch.c',
    'private/transform-input.c',
    'private/transform-output.c',
    'private/values.c',
    'private/workarounds.c',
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

meson.override_dependency('gstreamer-daqiri-1.0', declare_dependency(link_with: library, dependencies: public_headers))
import('pkgconfig').generate(
  name: 'gstreamer-daqiri-1.0',
  description: 'The application interface of gst-daqiri',
  libraries: library,
  requires: public_libraries,
  subdirs: 'gstreamer-1.0',
  install_dir: get_option('libdir') / 'pkgconfig',
)

soup = dependency('libsoup-3.0', required: get_option('metrics'))
if soup.found()
  drivers += {'metrics': {'sources': files('tools/run/server.c'), 'dependencies': soup}}
endif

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

subdir('python')
subdir('tools')
