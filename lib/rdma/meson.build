core_sources += files(
  'channel.c',
  'dialer.c',
  'keyring.c',
  'packet.c',
  'post/poster.c',
  'post/proxy.c',
  'post/rings.c',
  'receive/assembly.c',
  'receive/blocks.c',
  'receive/capture.c',
  'receive/framed.c',
  'receive/gate.c',
  'receive/intake.c',
  'receive/landing.c',
  'receive/pages.c',
  'receive/plain.c',
  'receive/socket.c',
  'receive/tally.c',
  'records.c',
  'ring.c',
  'route.c',
  'send/fpga.c',
  'send/framed.c',
  'send/outlet.c',
  'send/plain.c',
  'send/remote.c',
  'send/scribe.c',
  'send/socket.c',
  'settings.c',
  'talk.c',
)

ibverbs = dependency('libibverbs', version: '>= 1.12', required: get_option('roce'))
rdmacm = dependency('librdmacm', required: get_option('roce'))
if ibverbs.found() and rdmacm.found()
  drivers += {'roce': {
    'sources': files('verbs/connector.c', 'verbs/pair.c', 'verbs/unreliable.c'),
    'dependencies': [ibverbs, rdmacm, dependency('dl')],
  }}
endif
