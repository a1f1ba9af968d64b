core_sources += files(
  'connection-manager.c',
  'connection.c',
  'framed/control-channel.c',
  'framed/receive-window.c',
  'framed/receive.c',
  'framed/records.c',
  'framed/send.c',
  'framed/sensor-part.c',
  'mr-cache.c',
  'packet.c',
  'page-writer.c',
  'plain/receive.c',
  'plain/send.c',
  'post/poster.c',
  'post/proxy.c',
  'post/remote-ring.c',
  'post/rings.c',
  'receive-blocks.c',
  'receiver.c',
  'ring.c',
  'route.c',
  'sender.c',
  'settings.c',
  'socket-queue-pair.c',
)

ibverbs = dependency('libibverbs', version: '>= 1.12', required: get_option('roce'))
rdmacm = dependency('librdmacm', required: get_option('roce'))
if ibverbs.found() and rdmacm.found()
  drivers += {'roce': {
    'sources': files('verbs/connector.c', 'verbs/queue-pair.c', 'verbs/unreliable.c'),
    'dependencies': [ibverbs, rdmacm, dependency('dl')],
  }}
endif
