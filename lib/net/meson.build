core_sources += files(
  'endpoint.c',
  'memberships.c',
  'pinning.c',
  'socket-options.c',
  'udp-drops.c',
  'udp-listen.c',
  'udp-sharing.c',
  'udp-sockets.c',
)
