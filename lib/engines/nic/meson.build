# The drivers of raw Ethernet, each a module.

dpdk = dependency('libdpdk', version: '>= 22.11', required: get_option('dpdk'), include_type: 'system')
if dpdk.found()
  drivers += {'dpdk': {
    'sources': files(
      'dpdk/attach.c', 'dpdk/burst.c', 'dpdk/clock.c', 'dpdk/drops.c', 'dpdk/eal.c', 'dpdk/flow.c',
      'dpdk/flow-rule.c', 'dpdk/memory.c', 'dpdk/port.c',
    ),
    'dependencies': [dpdk, declare_dependency(compile_args: '-DALLOW_EXPERIMENTAL_API')],
  }}
endif

verbs = dependency('libibverbs', version: '>= 1.12', required: get_option('verbs'))
if verbs.found()
  drivers += {'verbs': {
    'sources': files(
      'verbs/clock.c', 'verbs/device.c', 'verbs/drops.c', 'verbs/flow.c', 'verbs/pacing.c',
      'verbs/queues.c', 'verbs/rss.c', 'verbs/rx.c', 'verbs/striding.c', 'verbs/tx.c',
    ),
    'dependencies': [verbs, dependency('dl')],
  }}
endif

libxdp = dependency('libxdp', required: get_option('xdp'))
libbpf = dependency('libbpf', version: '>= 1.0', required: get_option('xdp'))
clang = find_program('clang', required: get_option('xdp'))
if libxdp.found() and libbpf.found() and clang.found()
  multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
  filter = custom_target('xdp-filter',
    input: 'xdp/filter.bpf.c',
    output: 'xdp-filter.o',
    depfile: 'xdp-filter.d',
    command: [
      clang, '-target', 'bpf', '-O2', '-g', '-ffreestanding', '-Wall',
      get_option('werror') ? ['-Werror'] : [],
      '-I', meson.project_source_root() / 'lib', '-idirafter', '/usr/include' / multiarch,
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  drivers += {'xdp': {
    'sources': [
      files('xdp/bound-ports.c', 'xdp/program.c', 'xdp/xdp.c'),
      custom_target('xdp-filter-header', input: filter, output: 'xdp-filter.h', capture: true, command: embed + '#define DQ_EMBEDDED "@INPUT@"'),
    ],
    'dependencies': [libxdp, libbpf],
  }}
endif
