zmq_sources = files(
  'receiver.c',
  'sender.c',
  'socket.c',
  'start-files.c',
)
