core_sources += files(
  'backend-cpu.c',
  'backend-cuda.c',
  'convert-portable.c',
  'convert.c',
  'scatter-kernel.c',
)
if host_machine.cpu_family() == 'x86_64'
  core_sources += files('convert-avx2.c', 'convert-avx512.c')
endif
kernels += {'convert': files('kernels.cu')}
