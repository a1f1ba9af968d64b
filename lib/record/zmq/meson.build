zmq_sources = files(
  'monitor.c', 'receiver.c',
  'sender.c',
  'socket.c',
  'start-files.c',
)
