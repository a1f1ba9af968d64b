# Only the kernels need the toolkit's compiler. The driver is loaded at run time.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
cuda_includes = []
core_sources += files('stream.c')
if not nvcc.found()
  core_sources += files('absent.c')
  subdir_done()
endif

fs = import('fs')
toolkit = fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
foreach folder : [toolkit / 'include', get_option('cufile_include')]
  if folder not in ['', '/usr/include']
    cuda_includes += '-isystem' + folder
  endif
endforeach

# Code for X.0 runs on every X.Y, and PTX on whatever comes later.
targets = []
newest = 0
chosen = get_option('gpu_architectures')
foreach name : run_command(nvcc, '--list-gpu-arch', check: true).stdout().split()
  number = name.split('_')[1].to_int()
  if chosen == [] ? number >= 80 and number % 10 == 0 : number.to_string() in chosen
    targets += '-gencode=arch=compute_@0@,code=sm_@0@'.format(number)
    newest = number > newest ? number : newest
  endif
endforeach
assert(chosen == [] or targets.length() == chosen.length(), 'gpu_architectures takes numbers that nvcc --list-gpu-arch lists, such as 90.')
targets += '-gencode=arch=compute_@0@,code=compute_@0@'.format(newest)

compile_kernels = [
  nvcc, '--fatbin', '-std=c++17', '-O3', '--fmad=false', '--threads=0', targets,
  get_option('werror') ? ['--Werror=all-warnings'] : [],
  '-I', meson.project_source_root() / 'lib', '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
]
core_sources += files('driver.c')
