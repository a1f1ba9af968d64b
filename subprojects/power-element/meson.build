project('power-element', 'cuda', license: 'LGPL-2.1-or-later', meson_version: '>= 1.0')

shared_module('gstexamplepower', 'power.cu',
  # Warnings 550 and 1217 are about GLib's macros.
  cuda_args: ['-arch=sm_80', '--diag-suppress=550,1217'],
  dependencies: dependency('gstreamer-daqiri-1.0'),
)
