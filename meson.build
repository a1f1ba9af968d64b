project('gst-daqiri', 'c',
  version: '0.1.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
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
install_subdir('pipelines', install_dir: get_option('datadir') / 'gst-daqiri')
if get_option('tests')
  subdir('tests')
endif

summary({
  'CUDA': nvcc.found(),
  'cuFile': have_cufile,
  'DPDK': 'dpdk' in drivers,
  'RoCE': 'roce' in drivers,
  'Raw verbs': 'verbs' in drivers,
  'AF_XDP': 'xdp' in drivers,
}, section: 'Features', bool_yn: true)
