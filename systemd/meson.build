dropins = get_option('prefix') / get_option('datadir') / 'gst-daqiri/systemd'
configure_file(
  input: 'gst-daqiri@.service.in',
  output: 'gst-daqiri@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir'), 'dropins': dropins},
  install_dir: 'lib/systemd/system',
)
install_data('sysusers.conf', rename: 'gst-daqiri.conf', install_dir: 'lib/sysusers.d')
install_data('dpdk.conf', 'roce.conf', 'verbs.conf', 'xdp.conf', install_dir: dropins)
