core_sources = files(
  'base/affinity.c',
  'base/report.c',
  'base/status.c',
  'base/text.c',
  'base/waker.c',
  'cuda/mover.c',
  'cuda/stream.c',
  'engines/addressing.c',
  'engines/capture.c',
  'engines/dissector.c',
  'engines/engine.c',
  'engines/inbox.c',
  'engines/module.c',
  'engines/nic/device.c',
  'engines/nic/driver.c',
  'engines/nic/groups.c',
  'engines/nic/loans.c',
  'engines/nic/rx.c',
  'engines/nic/tx.c',
  'engines/port.c',
  'engines/receiver.c',
  'engines/roce.c',
  'engines/rulebook.c',
  'engines/sender.c',
  'engines/socket/endpoint.c',
  'engines/socket/options.c',
  'engines/socket/tcp-peers.c',
  'engines/socket/tcp-rx.c',
  'engines/socket/tcp-tx.c',
  'engines/socket/udp-listen.c',
  'engines/socket/udp-rx.c',
  'engines/socket/udp-tunnel.c',
  'engines/socket/udp-tx.c',
  'flow/flows.c',
  'flow/patterns.c',
  'flow/syntax.c',
  'memory/arena.c',
  'memory/burst.c',
  'memory/pool.c',
  'memory/region.c',
  'memory/shelf.c',
  'memory/store.c',
  'packet/envelope.c',
  'packet/field.c',
  'packet/fragments.c',
  'packet/parse.c',
  'reorder/backend-cpu.c',
  'reorder/backend-cuda.c',
  'reorder/builder.c',
  'reorder/convert.c',
  'reorder/format.c',
  'reorder/headers.c',
  'reorder/layout.c',
  'reorder/reorder.c',
  'reorder/rules.c',
  'reorder/scanner.c',
  'reorder/tracker.c',
  'sensor/pattern.c',
  'sensor/sensor.c',
  'storage/file.c',
  'storage/index.c',
  'storage/io-uring.c',
  'storage/recorder.c',
  'storage/writer.c',
)
if host_machine.cpu_family() == 'x86_64'
  core_sources += files('reorder/convert-avx2.c', 'reorder/convert-avx512.c')
endif

# The compiler does not report what the assembler includes, so a header stands for such a file.
embed = ['sh', '-c', 'echo "/* $(cksum <"$1") */"; echo "$2"', '-', '@INPUT@', '#define DQ_EMBEDDED "@INPUT@"']

subdir('cuda')
subdir('engines')
subdir('rdma')

have_cufile = get_option('cufile').require(
  nvcc.found() and cc.has_header('cufile.h', args: cuda_includes),
  error_message: 'it needs CUDA and cufile.h (see the cufile_include option)',
).allowed()
core_sources += files(have_cufile ? 'storage/io-cufile.c' : 'storage/io-cufile-absent.c')

core_headers = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [dependency('glib-2.0', version: '>= 2.74'), cc.find_library('m')],
)
core = static_library('core', core_sources,
  c_args: cuda_includes,
  dependencies: [
    core_headers,
    dependency('gmodule-no-export-2.0'),
    dependency('json-glib-1.0'),
    dependency('libdeflate'),
    dependency('libpcap'),
    dependency('liburing'),
    dependency('numa'),
  ],
)
