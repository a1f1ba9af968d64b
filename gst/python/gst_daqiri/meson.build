python_sources = files(
  '__init__.py', '_arrays.py', '_capsule.pyi', '_data.py', '_library.py', '_pipeline.py', '_source.py',
  'py.typed',
)

# Under /usr/local, Debian's Python does not look where Meson would put it.
python_folder = python.get_install_dir(pure: false) / 'gst_daqiri'
if get_option('prefix') == '/usr/local' and get_option('python.platlibdir') == ''
  ask = 'import sysconfig; print(sysconfig.get_path("platlib"))'
  python_folder = run_command(python, '-c', ask, check: true).stdout().strip() / 'gst_daqiri'
endif

foreach source : python_sources
  fs.copyfile(source, install: true, install_dir: python_folder)
endforeach
shared_module('_capsule', 'capsule.c',
  name_prefix: '',
  name_suffix: 'abi3.so',
  dependencies: python_headers,
  install: true,
  install_dir: python_folder,
)
