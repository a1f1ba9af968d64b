support = static_library('support', 'elements/support/reference.c', 'elements/support/pipeline.c',
  dependencies: library_dependency,
)
test_dependency = declare_dependency(
  link_with: support,
  include_directories: include_directories('.'),
  dependencies: library_dependency,
)

test_environment = environment({'GST_REGISTRY': meson.current_build_dir() / 'registry.bin'})
test_environment.prepend('GST_PLUGIN_PATH', meson.project_build_root() / 'plugins')

test_clock = declare_dependency(
  sources: 'elements/support/test-clock.c',
  dependencies: dependency('gstreamer-check-1.0'),
)
parts = {
  'elements/chaos': declare_dependency(sources: 'elements/chaos-scenes.c'),
  'elements/harness': test_clock,
  'elements/streaming': test_clock,
}
if nvcc.found()
  cuda_runtime = declare_dependency(dependencies: [
    cc.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib']),
    cc.find_library('stdc++'),
  ])
  gst_flags = run_command('pkg-config', '--cflags-only-I', 'gstreamer-1.0', check: true).stdout().split()
  # Warnings 550 and 1217 are about GLib's macros.
  compile_cuda = generator(nvcc,
    output: '@BASENAME@-cuda.o',
    depfile: '@BASENAME@-cuda.d',
    arguments: ['-c', '--diag-suppress=550,1217', '-std=c++17', '-O2', '-arch=sm_80', '-Xcompiler=-fPIC'] + gst_flags + [
      '-I@SOURCE_ROOT@/tests', '-I@SOURCE_ROOT@/gst', '-I@SOURCE_ROOT@', '-I' + meson.project_build_root(),
      '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
    ] + (get_option('werror') ? ['--Werror=all-warnings'] : []),
  )
  parts += {'elements/poster': declare_dependency(
    sources: compile_cuda.process('elements/posting.cu'),
    dependencies: cuda_runtime,
  )}
  executable('bench-poster', compile_cuda.process('bench/poster.cu'),
    dependencies: [test_dependency, cuda_runtime],
    link_language: 'c',
  )
    shared_module('gstexamplepower', compile_cuda.process('../subprojects/power-element/power.cu'),
    dependencies: [library_dependency, cuda_runtime],
    link_language: 'c',
  )
  executable('cuda-consumer', compile_cuda.process('../subprojects/cuda-consumer/cuda-consumer.cu'),
    dependencies: [library_dependency, dependency('gstreamer-app-1.0'), cuda_runtime],
    link_language: 'c',
  )
endif

foreach path : [
  'unit/checksum', 'unit/clocks', 'unit/convert', 'unit/flow-cache', 'unit/records', 'unit/tiles', 'unit/waker',
  'elements/api', 'elements/chaos', 'elements/events', 'elements/frames', 'elements/harness',
  'elements/inputs', 'elements/lifecycle', 'elements/notices', 'elements/poster',
  'elements/properties', 'elements/quiet-pipe', 'elements/recording', 'elements/renegotiation',
  'elements/soak', 'elements/streaming', 'elements/truncation',
] + (have_zmq ? ['elements/zeromq'] : [])
  name = 'test-' + path.replace('/', '-')
  test(name, executable(name, path + '.c', dependencies: [test_dependency, parts.get(path, [])]),
    depends: plugin,
    env: test_environment,
    protocol: 'tap',
    timeout: 300,
  )
endforeach

# Elements on the public base class, which only the tests use.
shared_module('gsttestelements', 'elements/support/test-elements.c', dependencies: library_dependency)
executable('check-engine', 'elements/engine.c', dependencies: test_dependency)
executable('check-roce', 'elements/roce.c', dependencies: test_dependency)
executable('check-roce-frames', 'elements/roce-frames.c', dependencies: test_dependency)
executable('faulty-sender', 'elements/faulty-sender.c', dependencies: test_dependency)
if verbs.found() or 'roce' in drivers
  nic_dependencies = [
    dependency('glib-2.0'),
    dependency('libibverbs').partial_dependency(compile_args: true, includes: true),
  ]
  nic_double = static_library('nic-double',
    'rigs/doubles/verbs.c', 'rigs/doubles/verbs-clock.c', 'rigs/doubles/verbs-cq.c', 'rigs/doubles/verbs-flow.c',
    'rigs/doubles/verbs-memory.c', 'rigs/doubles/verbs-mlx5.c', 'rigs/doubles/verbs-qp.c', 'rigs/doubles/verbs-rc.c',
    'rigs/doubles/verbs-wire.c', 'rigs/doubles/verbs-wq.c',
    dependencies: nic_dependencies,
    pic: true,
  )
  shared_module('verbs-double', 'rigs/doubles/verbs-port.c', link_whole: nic_double, dependencies: nic_dependencies)
endif
if 'roce' in drivers
  shared_module('rdmacm-double', 'rigs/doubles/rdmacm.c', link_whole: nic_double, dependencies: nic_dependencies)
endif
shared_module('gpu-double', 'rigs/doubles/gpu.c', dependencies: core_headers)

shared_module('dq-roce', 'rigs/doubles/roce.c', dependencies: library_dependency)
subdir('rigs/doubles/dpdk')

if get_option('b_sanitize') == 'thread'
  shared_module('glib-order', 'rigs/sanitizers/glib-order.c',
    c_args: '-fno-sanitize=thread',
    dependencies: dependency('gstreamer-1.0'),
  )
endif
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

foreach name : ['compress', 'element', 'latency', 'memcpy', 'tracker', 'udp']
  executable('bench-' + name, 'bench' / name + '.c', dependencies: test_dependency)
endforeach
foreach name : ['chunks', 'layouts']
  executable('bench-' + name, 'bench' / name + '.c', 'bench/feeder.c', 'bench/instrument.c', dependencies: test_dependency)
endforeach
executable('bench-pipeline', 'bench/pipeline.c', 'bench/watch.c', dependencies: test_dependency)
if dpdk.found()
  executable('bench-dpdk', 'bench/dpdk.c', 'bench/watch.c', dependencies: [test_dependency, dpdk])
endif
executable('bench-roce', 'bench/roce.c', dependencies: test_dependency)
executable('bench-kernel', 'bench/kernel.c', dependencies: test_dependency)
executable('bench-cpu', 'bench/cpu.c', dependencies: test_dependency)
executable('run-demo', 'system/demo.c', dependencies: [test_dependency, dependency('json-glib-1.0')])
