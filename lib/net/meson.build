core_sources += files(
  'endpoint.c',
  'interfaces.c',
  'memberships.c',
  'pinning.c',
  'socket-options.c',
  'udp-drops.c',
  'udp-listen.c',
  'udp-reader.c',
  'udp-sharing.c',
  'udp-writer.c',
)
