# Those that language bindings get.
bound_headers = files('burst.h', 'frame.h', 'frame-writing.h', 'pipeline.h')
header_folder = get_option('includedir') / 'gstreamer-1.0/gst/daqiri'
install_headers(bound_headers, 'daqiri.h', 'pool.h', 'rdma.h', 'transform.h', install_dir: header_folder)
# A copy lies beside the others in the build folder too, for projects that have this one inside.
configure_file(input: '../../lib/rdma/post/rdma-device.h', output: '@PLAINNAME@', command: ['cat', '@INPUT@'], capture: true,
  install_dir: header_folder,
)
