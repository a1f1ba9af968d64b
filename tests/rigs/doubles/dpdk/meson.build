if not dpdk.found()
  subdir_done()
endif

# The driver depends on layouts that DPDK does not install, which abi.h has for one release.
mlx5 = cc.find_library('rte_common_mlx5', required: false)
if not (dpdk.version().startswith('22.11') and host_machine.cpu_family() == 'x86_64' and mlx5.found())
  subdir_done()
endif

shared_module('dpdk-double', 'driver.c', 'flow.c', 'memory.c', 'models.c', 'queues.c',
  c_args: '-DALLOW_EXPERIMENTAL_API',
  dependencies: [library_dependency, dpdk, mlx5, cc.find_library('rte_bus_pci')],
)
shared_module('no-iommu', 'no-iommu.c', dependencies: dpdk.partial_dependency(compile_args: true, includes: true))
executable('controller', 'controller.c', dependencies: gstreamer)
