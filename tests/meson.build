support = static_library('support', 'support/reference.c', 'support/pipeline.c',
  dependencies: library_dependency,
)
test_dependency = declare_dependency(
  link_with: support,
  include_directories: include_directories('.'),
  dependencies: library_dependency,
)

test_environment = environment({'GST_REGISTRY': meson.current_build_dir() / 'registry.bin'})
test_environment.prepend('GST_PLUGIN_PATH', meson.project_build_root() / 'plugins')

foreach path : ['core/convert', 'elements/lifecycle', 'elements/streaming']
  name = 'test-' + path.replace('/', '-')
  test(name, executable(name, path + '.c', dependencies: test_dependency),
    depends: plugin,
    env: test_environment,
    protocol: 'tap',
    timeout: 300,
  )
endforeach

executable('check-engine', 'elements/engine.c', dependencies: test_dependency)
executable('check-roce', 'elements/roce.c', dependencies: test_dependency)
if verbs.found()
  shared_module('verbs-double', 'doubles/verbs.c', 'doubles/verbs-flow.c',
    dependencies: [dependency('glib-2.0'), verbs.partial_dependency(compile_args: true, includes: true)],
  )
endif

executable('bench-kernel', 'bench/kernel.c', dependencies: test_dependency)
executable('bench-cpu', 'bench/cpu.c', dependencies: test_dependency)
executable('run-demo', 'demo/demo.c', dependencies: [test_dependency, dependency('json-glib-1.0')])
