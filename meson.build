project('gst-daqiri', 'c',
  version: '0.1.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

fs = import('fs')
cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DG_LOG_DOMAIN="gst-daqiri"',
  # Every back end must round alike.
  '-ffp-contract=off',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
  '-Wmissing-prototypes',
  '-Wformat=2',
  '-Wvla',
  language: 'c',
)

subdir('lib')
subdir('gst')
subdir('plugins')
if systemd.found()
  subdir('systemd')
endif
install_data('docs/grafana.json', install_dir: get_option('datadir') / 'gst-daqiri')
install_subdir('pipelines', install_dir: get_option('datadir') / 'gst-daqiri')
if get_option('tests') and not meson.is_subproject()
  subdir('tests')
endif

devenv = environment()
devenv.prepend('GST_PLUGIN_PATH', meson.project_build_root() / 'plugins')
devenv.prepend('PYTHONPATH', meson.project_build_root() / 'gst/python')
meson.add_devenv(devenv)

summary({
  'CUDA': nvcc.found(),
  'cuFile': have_cufile,
  'DPDK': 'dpdk' in drivers,
  'RoCE': 'roce' in drivers,
  'Raw verbs': 'verbs' in drivers,
  'AF_XDP': 'xdp' in drivers,
  'HDF5': 'hdf5' in drivers,
  'LZ4': 'lz4' in drivers,
  'S3': curl.found(),
  'Metrics': soup.found(),
  'systemd': systemd.found(),
  'ZeroMQ': have_zmq,
  'Python': have_python,
}, section: 'Features', bool_yn: true)
