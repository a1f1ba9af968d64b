/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What every kernel has in common. The host and the kernels both compile this. */
#pragma once

#define DQ_BLOCK_THREADS 256

#ifdef __CUDACC__
/* Defines a kernel. Its one argument, `launch`, is the struct that the host passes. */
#define DQ_KERNEL(name, Launch)                                                                    \
  extern "C" __global__ __launch_bounds__(DQ_BLOCK_THREADS) void name(                             \
      const __grid_constant__ Launch launch)
#endif
