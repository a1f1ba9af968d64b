project('classifier', license: 'LGPL-2.1-or-later', meson_version: '>= 1.0')

# Its help needs gst_daqiri, and neither PyTorch nor the weights.
python = import('python').find_installation(modules: 'gst_daqiri')
custom_target('help',
  input: 'classify.py',
  output: 'help.txt',
  command: [python, '@INPUT@', '--help'],
  capture: true,
  build_by_default: true,
)
