core_sources += files(
  'spectrum/spectrogram.c',
  'spectrum/spectrum.c',
  'spectrum/transform-cpu.c',
  'spectrum/transform-cuda.c',
)
kernels += {'spectrum': files('spectrum/kernels.cu')}
